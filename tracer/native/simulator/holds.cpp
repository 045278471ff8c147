#include "simulator/holds.h"

#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "simulator/machine.h"

namespace hazard::simulator {

Holds::Holds(Scheduler& scheduler) : scheduler_(scheduler) {
    if (const char* path = std::getenv("HAZARD_TRACE_HOLDS")) {
        read_plan(path);
    }
    if (const char* hang = std::getenv("HAZARD_TRACE_SIMULATE_HANG")) {
        std::sscanf(hang, "%zu:%" SCNu64, &hanging_device_, &graphs_until_hang_);
    }
}

void Holds::read_plan(const char* path) {
    std::FILE* file = std::fopen(path, "re");
    if (file == nullptr) {
        return;
    }
    char kind[16];
    std::uint64_t submission = 0;
    std::uint64_t value = 0;
    while (std::fscanf(file, "%15s %" SCNu64 " %" SCNu64, kind, &submission, &value) == 3) {
        if (std::string_view(kind) == "device") {
            held_from_[value] = submission;
        } else {
            release_calls_[submission] = value;
        }
    }
    std::fclose(file);
}

Hold Holds::hold_for(std::uint64_t submission, std::size_t device, bool is_graph) {
    if (is_graph && device == hanging_device_ && graphs_until_hang_ > 0 &&
        --graphs_until_hang_ == 0) {
        return Hold::Forever;
    }
    const auto from = held_from_.find(device);
    const bool device_is_held = from != held_from_.end() && submission >= from->second;
    return device_is_held || release_calls_.count(submission) != 0 ? Hold::UntilReleased
                                                                   : Hold::None;
}

void Holds::submit(const std::shared_ptr<Stream>& stream, std::size_t device, bool is_graph,
                   std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    const std::uint64_t submission = ++submissions_;
    const Mark task =
        scheduler_.submit(stream, {{}, std::move(work), hold_for(submission, device, is_graph)});
    if (const auto release = release_calls_.find(submission); release != release_calls_.end()) {
        held_.emplace(release->second, task);
    }
}

void Holds::reach_call(std::uint64_t call) {
    const std::lock_guard lock(mutex_);
    while (!held_.empty() && held_.begin()->first <= call) {
        const Mark task = held_.begin()->second;
        held_.erase(held_.begin());
        scheduler_.release(task);
    }
}

// Some programs exit without waiting for the thread that prints their results, which `prove` reads.
__attribute__((destructor)) static void linger() {
    constexpr useconds_t kLingerMicroseconds = 100'000;
    if (machine != nullptr && std::getenv("HAZARD_TRACE_HOLDS") != nullptr) {
        usleep(kLingerMicroseconds);
    }
}

// The recorder may start before the simulator does.
HAZARD_EXPORT void hazard_simulator_count_call() {
    static std::atomic<std::uint64_t> calls{0};
    const std::uint64_t call = ++calls;
    if (machine != nullptr) {
        machine->holds.reach_call(call);
    }
}

} // namespace hazard::simulator
