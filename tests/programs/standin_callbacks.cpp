// When and where a stand-in runs host callbacks. Usage: standin_callbacks CHECK...
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#include "gpu.h"

#define EXPECT(condition) expect(condition, #condition, __LINE__)

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

void expect(bool holds, const char* text, int line) {
    if (!holds) {
        std::fprintf(stderr, "line %d: %s\n", line, text);
        std::exit(1);
    }
}

void await(const std::atomic<int>& counter, int value) {
    while (counter < value) {
        std::this_thread::sleep_for(100us);
    }
}

// Each instance is another function.
template <int> void count(void* counter) {
    ++*static_cast<std::atomic<int>*>(counter);
}

// What a callback saw of the thread that ran it.
struct Visit {
    Clock::time_point submitted = Clock::now();
    Clock::duration held{};
    std::thread::id thread;
    sigset_t blocked;
    std::atomic<int> done{0};

    template <int> static void note(void* data) {
        Visit& visit = *static_cast<Visit*>(data);
        visit.held = Clock::now() - visit.submitted;
        visit.thread = std::this_thread::get_id();
        pthread_sigmask(SIG_BLOCK, nullptr, &visit.blocked);
        ++visit.done;
    }
};

// On a machine that stalls for a second, the helper may come first.
template <int kind, class Wait> void expect_run_by(Wait wait) {
    const Stream stream = blocking_stream();
    Visit visit;
    MUST(cudaLaunchHostFunc(stream, Visit::note<kind>, &visit));
    fill(device_memory(), stream);
    EXPECT(visit.done == 0 || visit.held >= 1s);
    wait(stream);
    EXPECT(visit.done == 1 && (visit.thread == std::this_thread::get_id() || visit.held >= 1s));
}

void waits() {
    expect_run_by<0>(wait_for);
    expect_run_by<1>([](Stream) { MUST(cudaDeviceSynchronize()); });
    expect_run_by<2>([](Stream) { copy(pinned_memory(), device_memory()); });
    expect_run_by<3>([](Stream) { MUST(cudaFree(device_memory())); });
    expect_run_by<4>([](Stream stream) {
        while (cudaStreamQuery(stream) == cudaErrorNotReady) {
        }
    });
    expect_run_by<5>([](Stream stream) {
        const Stream dependent = new_stream();
        order(stream, dependent);
        wait_for(dependent);
    });
    expect_run_by<6>([](Stream stream) {
        MUST(cudaStreamDestroy(stream));
        MUST(cudaDeviceSynchronize());
    });
}

// A thousand holds of a second each would outlast the test.
void awaited() {
    const Stream stream = new_stream();
    std::atomic<int> calls{0};
    for (int step = 1; step <= 1000; ++step) {
        MUST(cudaLaunchHostFunc(stream, count<0>, &calls));
        await(calls, step);
    }

    Visit other;
    MUST(cudaLaunchHostFunc(stream, Visit::note<7>, &other));
    await(other.done, 1);
    EXPECT(other.held >= 1s && other.thread != std::this_thread::get_id());
    EXPECT(sigismember(&other.blocked, SIGINT) && sigismember(&other.blocked, SIGALRM));
}

struct Gate {
    std::atomic<int> reached{0}, opened{0};

    static void block(void* data) {
        ++static_cast<Gate*>(data)->reached;
        await(static_cast<Gate*>(data)->opened, 1);
    }
};

void gate() {
    const Stream gated = new_stream(), other = new_stream();
    char *device = device_memory(), *result = pinned_memory();
    const Event end = new_event();
    Gate gate;
    std::atomic<int> calls{0};
    MUST(cudaLaunchHostFunc(gated, Gate::block, &gate));
    fill(device, gated);
    copy(result, device, gated);
    MUST(cudaEventRecord(end, gated));
    MUST(cudaLaunchHostFunc(other, count<1>, &calls));
    await(gate.reached, 1);
    await(calls, 1);

    fill(device_memory(), other);
    wait_for(other);
    for (int attempt = 0; attempt < 4; ++attempt) {
        EXPECT(cudaStreamQuery(gated) == cudaErrorNotReady);
    }
    MUST(cudaStreamDestroy(gated));
    ++gate.opened;
    MUST(cudaEventSynchronize(end));
    EXPECT(result[0] == 1);
}

// The gate runs inside one thread's wait, and another thread opens it.
void gate_in_a_wait() {
    const Stream stream = new_stream();
    Gate gate;
    MUST(cudaLaunchHostFunc(stream, Gate::block, &gate));
    std::thread waiter(wait_for, stream);
    await(gate.reached, 1);
    wait_for(new_stream());
    ++gate.opened;
    wait_for(stream);
    waiter.join();
}

void wait_for_itself() {
    static const Stream stream = new_stream();
    cudaError_t status = cudaSuccess;
    const auto wait = [](void* result) {
        *static_cast<cudaError_t*>(result) = cudaStreamSynchronize(stream);
    };
    MUST(cudaLaunchHostFunc(stream, wait, &status));
    wait_for(stream);
    EXPECT(status == cudaErrorNotPermitted);
}

void forks() {
    const Stream stream = new_stream();
    std::atomic<int> calls{0};
    MUST(cudaLaunchHostFunc(stream, count<2>, &calls));
    const pid_t child = fork();
    if (child == 0) {
        const int inherited = calls;
        std::atomic<int> own{0};
        MUST(cudaLaunchHostFunc(stream, count<2>, &own));
        await(own, 1);
        _exit(calls - inherited);
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    wait_for(stream);
    EXPECT(calls == 1);
}

// Neither a callback that is held, nor one that never returns, keeps the process.
void exits() {
    static Gate gate;
    MUST(cudaLaunchHostFunc(new_stream(), Gate::block, &gate));
    await(gate.reached, 1);
    MUST(cudaLaunchHostFunc(new_stream(), [](void*) { pause(); }, nullptr));
}

// The helper runs these transfers while --watch-reads protects their pages.
void transfers_on_the_helper() {
    const Rig rig;
    std::atomic<int> calls{0};
    std::memset(rig.pinned, 7, kSize);
    MUST(cudaLaunchHostFunc(rig.one, count<3>, &calls));
    rig.upload(rig.one);
    fill(rig.other_pinned, rig.one);
    copy(rig.pinned, rig.device, rig.one);
    MUST(cudaLaunchHostFunc(rig.one, count<3>, &calls));
    await(calls, 2);
    wait_for(rig.one);
    EXPECT(rig.pinned[kSize - 1] == 7 && rig.other_pinned[kSize - 1] == 1);
}

// A race: the source of a batch is gone when the callback lets the copy run.
void unmapped_source() {
    const Stream stream = new_stream();
    std::atomic<int> calls{0};
    void* device = device_memory();
    void* source = mmap(nullptr, kSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    size_t first = 0;
    MUST(cudaLaunchHostFunc(stream, count<4>, &calls));
    MUST(cudaMemcpyBatchAsync(&device, &source, &kSize, 1, &attributes, &first, 1, stream));
    munmap(source, kSize);
    wait_for(stream);
    EXPECT(calls == 1);
}

// A callback hands the staging buffer back. Only the fixed program waits for it.
template <bool fixed> void recycle() {
    const Rig rig;
    std::atomic<int> released{0};
    for (int step = 0; step < 3; ++step) {
        await(released, fixed ? step : 0);
        rig.store();
        rig.upload(rig.one);
        MUST(cudaLaunchHostFunc(rig.one, count<5>, &released));
    }
    wait_for(rig.one);
}

} // namespace

int main(int count, char** arguments) {
    const std::map<std::string, void (*)()> checks = {
        {"waits", waits},
        {"awaited", awaited},
        {"gate", gate},
        {"gate_in_a_wait", gate_in_a_wait},
        {"wait_for_itself", wait_for_itself},
        {"forks", forks},
        {"exits", exits},
        {"transfers_on_the_helper", transfers_on_the_helper},
        {"unmapped_source", unmapped_source},
        {"racy_recycle", recycle<false>},
        {"fixed_recycle", recycle<true>},
    };
    for (int index = 1; index < count; ++index) {
        checks.at(arguments[index])();
    }
    std::puts("done");
}
