#include "sim/runtime/core/runtime.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "common/threads.h"
#include "sim/ggml/notes.h"

namespace hazard::standin {
namespace {

constexpr std::uintptr_t kLegacyHandle = 1;
constexpr std::uintptr_t kPerThreadHandle = 2;

std::string_view variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

simulator::Schedule read_schedule() {
    const std::string_view name = variable("HAZARD_TRACE_SCHEDULE");
    if (name == "late") {
        return simulator::Schedule::Late;
    }
    return name == "random" ? simulator::Schedule::Random : simulator::Schedule::Eager;
}

bool means_per_thread(std::uintptr_t handle) {
    if (handle == kLegacyHandle) {
        return this_thread.per_thread == PerThread::NullAndLegacy;
    }
    return handle == kPerThreadHandle || this_thread.per_thread != PerThread::Explicit;
}

// Another thread, such as a helper, may be running work.
void before_fork() {
    the_runtime().mutex.lock();
    await_starting_threads();
}

void after_fork() {
    the_runtime().mutex.unlock();
}

// The lock knows its owner by a thread id, which has changed.
void after_fork_in_child() {
    new (&the_runtime().mutex) std::recursive_mutex;
    the_runtime().streams.restart_in_child();
}

} // namespace

thread_local ThreadState this_thread{};

Runtime::Runtime()
    : devices(std::clamp(std::atoi(variable("HAZARD_TRACE_DEVICES").data()), 1, kMaxDevices)),
      integrated(variable("HAZARD_TRACE_SIMULATE") == "hip-apu"),
      hip(variable("HAZARD_TRACE_SIMULATE").substr(0, 3) == "hip"), contexts(devices),
      streams(devices, hip, mutex, read_schedule(),
              std::strtoull(variable("HAZARD_TRACE_SEED").data(), nullptr, 10)) {
    simulator::note("installed");
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

Stream& Runtime::stream(Handle handle) {
    const auto number = reinterpret_cast<std::uintptr_t>(handle);
    if (number > kPerThreadHandle) {
        return streams.named(handle);
    }
    const int device = current_context().device;
    if (!means_per_thread(number)) {
        return streams.legacy(device);
    }
    Stream*& own = this_thread.streams[device];
    if (own == nullptr) {
        own = &streams.open(device, true);
    }
    return *own;
}

void Runtime::check_device(int device) const {
    require(0 <= device && device < devices, Status::InvalidDevice);
}

void* Runtime::allocate_on_device(MemoryKind kind, std::size_t size) {
    const std::size_t used = std::min(memory.bytes_on(this_thread.device), kDeviceMemory);
    require(size <= kDeviceMemory - used, Status::OutOfMemory);
    return memory.allocate(kind, this_thread.device, size);
}

void Runtime::synchronize(int device) {
    streams.synchronize_device(device);
    memory.release_pool(device);
}

void Runtime::enable_peer(int peer) {
    check_device(peer);
    require(peer != current_context().device, Status::InvalidDevice);
    require(peers.emplace(this_thread.device, peer).second, Status::PeerAccessAlreadyEnabled);
}

void Runtime::disable_peer(int peer) {
    require(peers.erase({current_context().device, peer}) == 1, Status::PeerAccessNotEnabled);
}

void Runtime::prepare(Layer layer) {
    started |= layer == Layer::Runtime || layer == Layer::RuntimeQuery;
    require(started || layer == Layer::EarlyDriver, Status::NotInitialized);
    if (layer == Layer::Runtime) {
        if (Context* context = top_context()) {
            context->held_by_runtime |= context->primary;
        } else {
            adopt_context(contexts.primary(this_thread.device));
        }
    }
}

// The driver has no numbers for some of the runtime's errors.
Status report(Layer layer, Status failure) {
    if (layer == Layer::Runtime || layer == Layer::RuntimeQuery) {
        return this_thread.last_error = failure;
    }
    switch (failure) {
    case Status::InvalidConfiguration:
    case Status::InvalidPitchValue:
    case Status::InvalidMemcpyDirection:
        return Status::InvalidValue;
    case Status::InvalidDeviceFunction:
        return Status::InvalidResourceHandle;
    default:
        return failure;
    }
}

Runtime& the_runtime() {
    static Runtime* const runtime = new Runtime;
    return *runtime;
}

} // namespace hazard::standin
