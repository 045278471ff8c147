// Work that is kept from running, whatever the schedule: for `prove`, and to act out a hang.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>

#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

// Names the file that tracer/launch/holds.py writes.
constexpr char kPlanVariable[] = "HAZARD_TRACE_HOLDS";

// Counted in each process as the recorder counts them, which may begin before `machine` exists.
std::atomic<std::size_t> calls{0};
std::atomic<std::size_t> submissions{0};
std::atomic<std::size_t> process_number{0};

__attribute__((constructor)) void count_anew_in_children() {
    pthread_atfork(nullptr, nullptr, [] { calls = submissions = 0; });
}

// Some programs exit without waiting for the thread that prints their results, which `prove` reads.
__attribute__((destructor)) void linger() {
    constexpr useconds_t kLingerMicroseconds = 100'000;
    if (machine != nullptr && std::getenv(kPlanVariable) != nullptr) {
        usleep(kLingerMicroseconds);
    }
}

// Processes are numbered as they make their first call, by each adding a byte to one file.
void take_a_number(const std::string& plan) {
    const int file = open((plan + ".processes").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (write(file, ".", 1) == 1) {
        process_number = static_cast<std::size_t>(lseek(file, 0, SEEK_CUR));
    }
    close(file);
}

struct Holds {
    std::recursive_mutex mutex;
    std::size_t planned_process = 0;
    std::map<std::size_t, std::size_t> release_calls; // By submission.
    std::map<std::size_t, std::size_t> held_from;     // By device, the first submission.
    std::multimap<std::size_t, Mark> held;            // By the call that releases them.
    std::size_t hanging_device = 0;
    std::size_t graphs_until_hang = 0;

    Holds() {
        const char* hang = setting("HAZARD_TRACE_SIMULATE_HANG");
        std::sscanf(hang, "%zu:%zu", &hanging_device, &graphs_until_hang);
        if (std::FILE* plan = std::fopen(setting(kPlanVariable), "re")) {
            read_plan(plan);
            std::fclose(plan);
        }
    }

    void read_plan(std::FILE* plan) {
        char kind[16];
        std::size_t submission = 0;
        std::size_t value = 0;
        while (std::fscanf(plan, "%15s %zu %zu", kind, &submission, &value) == 3) {
            if (std::string_view(kind) == "process") {
                planned_process = value;
            } else if (std::string_view(kind) == "device") {
                held_from[value] = submission;
            } else {
                release_calls[submission] = value;
            }
        }
    }

    Hold hold_for(std::size_t submission, std::size_t device, bool is_graph) {
        if (is_graph && device == hanging_device && graphs_until_hang > 0 &&
            --graphs_until_hang == 0) {
            return Hold::Forever;
        }
        const bool is_held = release_calls.count(submission) != 0 ||
                             (held_from.count(device) != 0 && submission >= held_from[device]);
        return is_held && process_number == planned_process ? Hold::UntilReleased : Hold::None;
    }
};

// Never destroyed: the program may submit work from its exit handlers.
Holds& the_holds() {
    static Holds& holds = *new Holds;
    return holds;
}

} // namespace

void submit_with_holds(const std::shared_ptr<Queue>& queue, const Gpu& gpu, bool is_graph,
                       std::function<void()> work) {
    Holds& holds = the_holds();
    const std::lock_guard lock(holds.mutex);
    const std::size_t submission = ++submissions;
    const Hold hold = holds.hold_for(submission, gpu.index, is_graph);
    const Mark task = machine->scheduler.submit(queue, {{}, std::move(work), hold});
    if (holds.release_calls.count(submission) != 0) {
        holds.held.emplace(holds.release_calls[submission], task);
    }
}

// The recorder calls this before each call that it counts.
HAZARD_EXPORT void hazard_simulator_count_call() {
    const std::size_t call = ++calls;
    if (const char* plan = call == 1 ? std::getenv(kPlanVariable) : nullptr) {
        take_a_number(plan);
    }
    Holds& holds = the_holds();
    const std::lock_guard lock(holds.mutex);
    while (!holds.held.empty() && holds.held.begin()->first <= call) {
        machine->scheduler.release(holds.held.extract(holds.held.begin()).mapped());
    }
}

// The recorder counts the next submission as the last one again.
HAZARD_EXPORT void hazard_simulator_repeat_submission() {
    if (machine != nullptr) {
        --submissions;
    }
}

} // namespace hazard::simulator
