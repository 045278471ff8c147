// Checks the recorder's own containers, hash, clock and lock against plain ones. Prints what fails.
#include <cstdio>
#include <map>
#include <random>
#include <thread>
#include <unordered_set>
#include <vector>

#include "recorder/core/clock.h"
#include "recorder/ggml/known_graphs.h"
#include "recorder/support/event_clock.h"
#include "recorder/support/hash.cpp"
#include "recorder/support/light_mutex.h"

#define EXPECT(condition)                                                                          \
    if (!(condition)) {                                                                            \
        std::printf("line %d: %s\n", __LINE__, #condition);                                        \
        return;                                                                                    \
    }

namespace {

using namespace hazard;

std::mt19937 choose(0);

Fingerprint print_of(const std::vector<char>& bytes) {
    Fingerprint print;
    print.add_bytes(bytes.data(), bytes.size());
    return print;
}

void every_bit_counts() {
    std::unordered_set<Fingerprint, Fingerprint::Hash> seen;
    for (const std::size_t size : {0, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 319, 320, 321, 1000}) {
        std::vector<char> bytes(size);
        EXPECT(seen.insert(print_of(bytes)).second)
        for (std::size_t bit = 0; bit < 8 * size; ++bit) {
            bytes[bit / 8] = static_cast<char>(1 << bit % 8);
            EXPECT(seen.insert(print_of(bytes)).second)
            bytes[bit / 8] = 0;
        }
    }
}

// Masks and positions are mostly alike, and change by moving a few equal values about.
void every_placing_of_two_values_counts() {
    constexpr std::size_t kWords = 240;
    std::unordered_set<Fingerprint, Fingerprint::Hash> seen;
    for (const std::uint32_t value : {1u, 0x80000000u, 0xff800000u}) {
        for (std::size_t first = 0; first < kWords; ++first) {
            for (std::size_t second = 0; second < first; ++second) {
                std::vector<char> bytes(kWords * sizeof(value));
                std::memcpy(&bytes[first * sizeof(value)], &value, sizeof(value));
                std::memcpy(&bytes[second * sizeof(value)], &value, sizeof(value));
                EXPECT(seen.insert(print_of(bytes)).second)
            }
        }
    }
}

void small_vectors_are_vectors() {
    SmallVector<unsigned long, 2> small[2];
    std::vector<unsigned long> plain[2];
    for (unsigned long step = 0; step < 5000; ++step) {
        const std::size_t one = choose() % 2, other = 1 - one, action = choose() % 8;
        if (action == 0) {
            small[one] = small[other];
            plain[one] = plain[other];
        } else if (action == 1) {
            small[one] = SmallVector<unsigned long, 2>(std::move(small[other]));
            plain[one] = std::exchange(plain[other], {});
        } else if (action == 2 && !plain[one].empty()) {
            small[one].erase(small[one].begin(), small[one].begin() + 1);
            plain[one].erase(plain[one].begin());
        } else {
            small[one].push_back(step);
            plain[one].push_back(step);
        }
        EXPECT(std::equal(small[0].begin(), small[0].end(), plain[0].begin(), plain[0].end()))
        EXPECT(std::equal(small[1].begin(), small[1].end(), plain[1].begin(), plain[1].end()))
    }
}

void clocks_keep_the_newest_of_each_queue() {
    Clock joined;
    std::map<QueueId, EventNumber> newest;
    for (int step = 0; step < 300; ++step) {
        const Submission added{static_cast<QueueId>(choose() % 40), 1 + choose() % 100};
        Clock clock;
        clock.advance(added);
        joined.join(clock);
        newest[added.queue] = std::max(newest[added.queue], added.number);
        for (QueueId queue = 0; queue < 40; ++queue) {
            EXPECT(newest[queue] == 0 || joined.covers({queue, newest[queue]}))
            EXPECT(!joined.covers({queue, newest[queue] + 1}))
        }
    }
}

void tensor_sets_are_sets() {
    const std::vector<ggml::Tensor> tensors(500);
    TensorSet set(1);
    std::unordered_set<const ggml::Tensor*> plain;
    for (int step = 0; step < 1000; ++step) {
        const ggml::Tensor* tensor = &tensors[choose() % tensors.size()];
        EXPECT(set.find(tensor) != plain.insert(tensor).second)
        EXPECT(set.insert(tensor, true) && set.find(tensor))
    }
}

template <class Index> void progressions_keep_every_index() {
    for (int round = 0; round < 300; ++round) {
        std::vector<Index> plain;
        while (plain.size() < 100) {
            const auto first = static_cast<Index>(choose() % 100) - 5;
            const auto step = static_cast<Index>(choose() % 5) - 1;
            for (Index index = 0, count = static_cast<Index>(choose() % 50); index < count;
                 ++index) {
                plain.push_back(first + index * step);
            }
        }
        const auto* bytes = reinterpret_cast<const char*>(plain.data());
        const auto all = read_indices(bytes, plain.size() * sizeof(Index), sizeof(Index));
        const std::size_t skipped = choose() % 50;
        const std::size_t count = choose() % (plain.size() - skipped + 1);
        std::size_t position = skipped;
        for (const Progression& one : part_of(*all, skipped, count)) {
            bool is_negative = false;
            for (std::uint64_t index = 0; index < one.count; ++index) {
                is_negative |= plain[position] < 0;
                EXPECT(static_cast<Index>(one.first + index * one.step) == plain[position++])
            }
            EXPECT(one.has_negative_index() == is_negative)
        }
        EXPECT(position == skipped + count)
    }
}

void event_times_rise_and_follow_the_system() {
    constexpr std::uint64_t kTolerance = 100'000;
    EventClock clock;
    std::uint64_t last = 0;
    for (const std::uint64_t end = monotonic_time() + 50'000'000; last < end;) {
        const std::uint64_t before = monotonic_time();
        const std::uint64_t time = clock.now();
        EXPECT(time > last && time + kTolerance > before && time < monotonic_time() + kTolerance)
        last = time;
    }
}

void the_mutex_admits_one_thread() {
    constexpr int kTurns = 20'000;
    LightMutex mutex;
    int count = 0;
    std::vector<std::thread> threads(4);
    for (std::thread& thread : threads) {
        thread = std::thread([&] {
            for (int turn = 0; turn < kTurns; ++turn) {
                const std::lock_guard lock(mutex);
                const int seen = count;
                if (turn % 1000 == 0) {
                    std::this_thread::sleep_for(std::chrono::microseconds(10));
                }
                count = seen + 1;
            }
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
    EXPECT(count == 4 * kTurns)
}

} // namespace

int main() {
    every_bit_counts();
    every_placing_of_two_values_counts();
    small_vectors_are_vectors();
    clocks_keep_the_newest_of_each_queue();
    tensor_sets_are_sets();
    progressions_keep_every_index<std::int32_t>();
    progressions_keep_every_index<std::int64_t>();
    event_times_rise_and_follow_the_system();
    the_mutex_admits_one_thread();
    std::puts("checked");
}
