#include "sim/ggml/holds.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "sim/ggml/machine.h"

namespace hazard::simulator {

namespace {

// The recorder may start before the simulator does, so these are not the machine's.
std::atomic<std::uint64_t> calls{0};
std::atomic<long> process_number{0};

// Processes are numbered as they make their first call, by each adding a byte to one file.
void take_a_number(const char* plan) {
    const int file =
        open((std::string(plan) + ".processes").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (write(file, ".", 1) == 1) {
        process_number = lseek(file, 0, SEEK_CUR);
    }
    close(file);
}

__attribute__((constructor)) void count_anew_in_children() {
    pthread_atfork(nullptr, nullptr, [] {
        calls = 0;
        if (machine != nullptr) {
            machine->holds.restart_in_child();
        }
    });
}

} // namespace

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
        if (std::string_view(kind) == "process") {
            planned_process_ = static_cast<long>(value);
        } else if (std::string_view(kind) == "device") {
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
    if (process_number != planned_process_) {
        return Hold::None;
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

void Holds::repeat_submission() {
    const std::lock_guard lock(mutex_);
    --submissions_;
}

void Holds::restart_in_child() {
    submissions_ = 0;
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

HAZARD_EXPORT void hazard_simulator_count_call() {
    const std::uint64_t call = ++calls;
    if (const char* plan = call == 1 ? std::getenv("HAZARD_TRACE_HOLDS") : nullptr) {
        take_a_number(plan);
    }
    if (machine != nullptr) {
        machine->holds.reach_call(call);
    }
}

HAZARD_EXPORT void hazard_simulator_repeat_submission() {
    if (machine != nullptr) {
        machine->holds.repeat_submission();
    }
}

} // namespace hazard::simulator
