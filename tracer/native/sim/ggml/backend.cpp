// A simulated GPU's queues, which ggml calls backends, and its events.
#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

constexpr int kSuccess = 0;
constexpr char kGuid[16] = "hazard-trace.sm";

std::atomic<bool> is_used{false};

struct SimulatedBackend : Object {
    Gpu* gpu;
    ggml::Backend* cpu;
    std::shared_ptr<Queue> queue;
    Mark last = {}; // Behind its own newest task. Other backends may have more in the queue.

    void submit(std::function<void()> work, bool is_graph = false) {
        if (!is_used.exchange(true)) {
            note("used");
        }
        submit_with_holds(queue, *gpu, is_graph, std::move(work));
        last = end();
    }
    void follow(const Mark& mark) { last = machine->scheduler.submit(queue, {mark, nullptr}); }
    Mark end() const { return machine->scheduler.end_of(queue); }
};

struct SimulatedEvent : ggml::Event {
    Mark mark;
};

const char* name_of(SimulatedBackend* backend) {
    return backend->gpu->name.c_str();
}

void synchronize(SimulatedBackend* backend) {
    machine->scheduler.wait(Mark(backend->last));
}

void free_backend(SimulatedBackend* backend) {
    reopen_withdrawn_memory();
    synchronize(backend);
    if (!machine->profile.has_one_queue) {
        machine->scheduler.close_queue(backend->queue);
    }
    call(backend->cpu, Slot::BackendFree);
    delete backend;
}

template <Direction direction, bool strided>
[[gnu::noinline]] Word transfer(const Arguments& arguments) {
    auto rows = ggml::TransferArguments::from(arguments, strided);
    auto* backend = static_cast<SimulatedBackend*>(rows.self);
    const Profile& profile = machine->profile;
    const Pageable treatment = is_pinned(rows.host)               ? Pageable::Pending
                               : direction == Direction::ToTensor ? profile.uploads
                                                                  : profile.downloads;
    std::shared_ptr<std::vector<char>> staging;
    if (treatment == Pageable::Staged) {
        staging = std::make_shared<std::vector<char>>(rows.host, rows.host + rows.host_span());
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
bool accepts_copy(SimulatedBackend* from, SimulatedBackend* to, const Tensor& source) {
    const Gpu* holder = gpu_holding(source);
    if (machine->profile.copies == CopyOrder::OnDestination) {
        return holder != nullptr ? holder == to->gpu : is_pinned(source.data);
    }
    const bool simulated = machine->api.layout.get(from, Slot::BackendName) == to_word(name_of);
    return simulated && holder == from->gpu;
}

bool copy(SimulatedBackend* from, SimulatedBackend* to, const Tensor* source, Tensor* destination) {
    if (gpu_holding(*destination) != to->gpu || !accepts_copy(from, to, *source)) {
        return false;
    }
    const CopyOrder order = machine->profile.copies;
    SimulatedBackend* runner = order == CopyOrder::OnDestination ? to : from;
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

int launch(SimulatedBackend* backend, ggml::Graph* graph) {
    backend->submit(graph_task(graph, backend->cpu), true);
    return kSuccess;
}

SimulatedBackend* new_backend(Gpu* gpu, const char*) {
    auto* cpu = reinterpret_cast<ggml::Backend*>(call(machine->cpu, Slot::DeviceNewBackend));
    if (cpu == nullptr) {
        return nullptr;
    }
    const auto queue = gpu->only_queue ? gpu->only_queue : machine->scheduler.open_queue();
    if (machine->profile.has_one_queue) {
        gpu->only_queue = queue;
    }
    auto* backend = new SimulatedBackend{{{to_word(kGuid)}}, gpu, cpu, queue};
    set(backend, Slot::BackendName, name_of);
    set(backend, Slot::BackendFree, free_backend);
    set(backend, Slot::SetAsync, entry_to<transfer<Direction::ToTensor, false>>);
    set(backend, Slot::GetAsync, entry_to<transfer<Direction::ToHost, false>>);
    set(backend, Slot::Set2dAsync, entry_to<transfer<Direction::ToTensor, true>>);
    set(backend, Slot::Get2dAsync, entry_to<transfer<Direction::ToHost, true>>);
    set(backend, Slot::CopyAsync, copy);
    set(backend, Slot::Synchronize, synchronize);
    set(backend, Slot::GraphCompute, launch);
    set(backend, Slot::EventRecord, [](SimulatedBackend* self, SimulatedEvent* event) {
        event->mark = self->last = self->end();
    });
    set(backend, Slot::EventWait,
        [](SimulatedBackend* self, SimulatedEvent* event) { self->follow(event->mark); });
    ggml::Layout::set_field(backend, machine->api.layout.backend_device, to_word(gpu));
    return backend;
}

constexpr char kSetThreadCount[] = "ggml_backend_set_n_threads";

void set_thread_count(SimulatedBackend* backend, int count) {
    ggml::Registry* cpu_registry = machine->api.device_registry(machine->cpu);
    if (const Word procedure = machine->functions.procedure(cpu_registry, kSetThreadCount)) {
        reinterpret_cast<void (*)(ggml::Backend*, int)>(procedure)(backend->cpu, count);
    }
}

Word find_procedure(ggml::Registry*, const char* name) {
    if (std::string_view(name) == kSetThreadCount) {
        return to_word(set_thread_count);
    }
    note_refusal(name);
    return 0;
}

} // namespace

void add_queue_slots(Gpu& gpu) {
    set(&gpu, Slot::DeviceNewBackend, new_backend);
    set(&gpu, Slot::EventNew,
        [](ggml::Device* self) { return new SimulatedEvent{{self, nullptr}, {}}; });
    set(&gpu, Slot::EventFree, [](Gpu*, SimulatedEvent* event) { delete event; });
    set(&gpu, Slot::EventSynchronize,
        [](Gpu*, SimulatedEvent* event) { machine->scheduler.wait(Mark(event->mark)); });
    set(&machine->registry, Slot::RegistryProcedure, find_procedure);
}

} // namespace hazard::simulator
