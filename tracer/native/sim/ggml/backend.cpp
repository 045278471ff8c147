// A simulated GPU's queue.
#include <atomic>

#include "sim/ggml/graph_job.h"
#include "sim/ggml/machine.h"
#include "sim/ggml/notes.h"

namespace hazard::simulator {
namespace {

using ggml::Direction;
using ggml::Slot;

constexpr int kSuccess = 0;
constexpr char kGuid[16] = "hazard-trace.sm";

void note_first_use() {
    static std::atomic_flag noted = ATOMIC_FLAG_INIT;
    if (!noted.test_and_set()) {
        note("used");
    }
}

struct Backend {
    Object object;
    Gpu* gpu;
    ggml::Backend* cpu;
    std::shared_ptr<Stream> stream;
    Mark last = {}; // Behind its own newest task. Other backends may have more in the stream.

    void submit(std::function<void()> work, bool is_graph = false) {
        note_first_use();
        machine->holds.submit(stream, gpu->index, is_graph, std::move(work));
        last = end();
    }
    void follow(const Mark& mark) { last = machine->scheduler.submit(stream, {mark, nullptr}); }
    Mark end() const { return machine->scheduler.end_of(stream); }
};

struct Event {
    ggml::Event event;
    Mark mark;
};

const char* name_of(Backend* backend) {
    return backend->gpu->name.c_str();
}

void synchronize(Backend* backend) {
    machine->scheduler.wait(Mark(backend->last));
}

void free_backend(Backend* backend) {
    machine->mappings.forgive();
    synchronize(backend);
    if (!machine->profile.has_one_queue) {
        machine->scheduler.close_stream(backend->stream);
    }
    machine->api.layout.call(backend->cpu, Slot::BackendFree, {{to_word(backend->cpu)}});
    delete backend;
}

Pageable treatment_of(const char* host, Direction direction) {
    if (machine->pinned.holds(host)) {
        return Pageable::Pending;
    }
    return direction == Direction::ToTensor ? machine->profile.uploads : machine->profile.downloads;
}

template <Direction direction, bool strided> Word transfer(HAZARD_ANY_PARAMETERS) {
    auto rows = ggml::TransferArguments::from(HAZARD_ANY_ARGUMENTS, strided);
    auto* backend = static_cast<Backend*>(rows.self);
    const Pageable treatment = treatment_of(rows.host, direction);
    std::shared_ptr<std::vector<char>> staging;
    if (treatment == Pageable::Staged) {
        const std::size_t span = (rows.rows - 1) * rows.host_stride + rows.size;
        staging = std::make_shared<std::vector<char>>(rows.host, rows.host + span);
        rows.host = staging->data();
    }
    backend->submit(
        [rows, staging, data = address_of(*rows.tensor)] { move_rows(direction, data, rows); });
    if (treatment == Pageable::Finished) {
        synchronize(backend);
    }
    return 0;
}

// `from` may be any backend.
bool accepts_copy(Backend* from, Backend* to, const ggml::Tensor& source,
                  const ggml::Tensor& destination) {
    if (gpu_holding(destination) != to->gpu) {
        return false;
    }
    if (machine->profile.copies == CopyOrder::OnDestination) {
        const Gpu* holder = gpu_holding(source);
        return holder != nullptr ? holder == to->gpu : machine->pinned.holds(source.data);
    }
    const bool simulated = machine->api.layout.get(from, Slot::BackendName) == to_word(name_of);
    return simulated && gpu_holding(source) == from->gpu;
}

bool copy(Backend* from, Backend* to, const ggml::Tensor* source, ggml::Tensor* destination) {
    if (!accepts_copy(from, to, *source, *destination)) {
        return false;
    }
    const CopyOrder order = machine->profile.copies;
    Backend* runner = order == CopyOrder::OnDestination ? to : from;
    if (order == CopyOrder::OnSourceBetweenBoth) {
        runner->follow(to->end());
    }
    runner->submit(
        [target = address_of(*destination), origin = address_of(*source),
         size = machine->api.byte_count(source)] { std::memmove(target, origin, size); });
    if (runner != to) {
        to->follow(runner->end());
    }
    return true;
}

int launch(Backend* backend, ggml::Graph* graph) {
    auto compute = [job = std::make_shared<GraphJob>(graph), cpu = backend->cpu] {
        if (const std::size_t invalid = job->run(cpu)) {
            note("invalid-indices", std::to_string(invalid));
        }
    };
    backend->submit(std::move(compute), true);
    return kSuccess;
}

void record_event(Backend* backend, Event* event) {
    event->mark = backend->last = backend->end();
}

void wait_for_event(Backend* backend, Event* event) {
    backend->follow(event->mark);
}

std::shared_ptr<Stream> stream_for(Gpu& gpu) {
    if (!machine->profile.has_one_queue) {
        return machine->scheduler.open_stream();
    }
    if (gpu.only_stream == nullptr) {
        gpu.only_stream = machine->scheduler.open_stream();
    }
    return gpu.only_stream;
}

} // namespace

// The CPU backend is made and used through its slots, so no tool takes it for the program's own.
ggml::Backend* new_backend(Gpu* gpu, const char*) {
    const ggml::Layout& layout = machine->api.layout;
    const Word cpu = layout.call(machine->cpu, Slot::DeviceNewBackend, {{to_word(machine->cpu)}});
    if (cpu == 0) {
        return nullptr;
    }
    auto* backend = new Backend{{}, gpu, reinterpret_cast<ggml::Backend*>(cpu), stream_for(*gpu)};
    backend->object.words[0] = to_word(kGuid);
    layout.set(backend, Slot::BackendName, name_of);
    layout.set(backend, Slot::BackendFree, free_backend);
    layout.set(backend, Slot::SetAsync, transfer<Direction::ToTensor, false>);
    layout.set(backend, Slot::GetAsync, transfer<Direction::ToHost, false>);
    layout.set(backend, Slot::Set2dAsync, transfer<Direction::ToTensor, true>);
    layout.set(backend, Slot::Get2dAsync, transfer<Direction::ToHost, true>);
    layout.set(backend, Slot::CopyAsync, copy);
    layout.set(backend, Slot::Synchronize, synchronize);
    layout.set(backend, Slot::GraphCompute, launch);
    layout.set(backend, Slot::EventRecord, record_event);
    layout.set(backend, Slot::EventWait, wait_for_event);
    ggml::Layout::set_field(backend, layout.backend_device, to_word(gpu));
    return backend->object.as<ggml::Backend>();
}

void set_thread_count(ggml::Backend* backend, int count) {
    ggml::Registry* cpu_registry = machine->api.device_registry(machine->cpu);
    if (void* set = machine->functions.procedure(cpu_registry, "ggml_backend_set_n_threads")) {
        reinterpret_cast<decltype(&set_thread_count)>(set)(reinterpret_cast<Backend*>(backend)->cpu,
                                                           count);
    }
}

ggml::Event* new_event(Gpu* gpu) {
    return &(new Event{{gpu->object.as<ggml::Device>(), nullptr}, {}})->event;
}

void free_event(Gpu*, ggml::Event* event) {
    delete reinterpret_cast<Event*>(event);
}

void synchronize_event(Gpu*, ggml::Event* event) {
    machine->scheduler.wait(Mark(reinterpret_cast<Event*>(event)->mark));
}

} // namespace hazard::simulator
