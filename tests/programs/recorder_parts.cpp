// Checks the recorder's own containers and its hash against plain ones. Prints what fails.
#include <cstdio>
#include <map>
#include <random>
#include <unordered_set>
#include <vector>

#include "recorder/core/clock.h"
#include "recorder/ggml/known_graphs.h"
#include "recorder/support/hash.cpp"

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

} // namespace

int main() {
    every_bit_counts();
    every_placing_of_two_values_counts();
    small_vectors_are_vectors();
    clocks_keep_the_newest_of_each_queue();
    tensor_sets_are_sets();
    std::puts("checked");
}
