// What a simulated GPU answers when ggml asks about it.
#include <algorithm>
#include <string_view>

#include "sim/ggml/machine.h"

namespace hazard::simulator {

Machine* machine = nullptr;

namespace {

using ggml::Slot;

// A fixed figure, so that a model is split the same way on every machine.
constexpr std::size_t kReportedMemory = std::size_t{64} << 30;
constexpr std::int64_t kOffloadBatchSize = 32;

const char* name_of(Gpu* gpu) {
    return gpu->name.c_str();
}

const char* description_of(Gpu*) {
    return machine->settings.description.c_str();
}

void report_memory(Gpu*, std::size_t* free, std::size_t* total) {
    *free = *total = kReportedMemory;
}

ggml::DeviceType type_of(Gpu*) {
    return ggml::DeviceType::Gpu;
}

// The struct differs between builds, so the CPU device fills it first.
void report_properties(Gpu* gpu, ggml::DeviceProperties* properties) {
    machine->api.layout.call(machine->cpu, Slot::DeviceProperties,
                             {{to_word(machine->cpu), to_word(properties)}});
    properties->name = name_of(gpu);
    properties->description = description_of(gpu);
    properties->type = type_of(gpu);
    report_memory(gpu, &properties->memory_free, &properties->memory_total);
    char* capabilities = reinterpret_cast<char*>(properties) + machine->capabilities_offset;
    const ggml::DeviceCapabilities own{true, machine->profile.pinned != PinnedUse::None, false,
                                       true};
    std::memcpy(capabilities, &own, sizeof(own));
}

MemoryType* device_memory(Gpu* gpu) {
    return &gpu->memory;
}

MemoryType* pinned_memory(Gpu*) {
    return machine->profile.pinned != PinnedUse::None ? &machine->pinned_type : nullptr;
}

// Whatever the CPU backend can compute. It is asked about tensors that are in no buffer, because
// some builds turn down any that is not in host memory.
bool supports_op(Gpu*, const ggml::Tensor* node) {
    const ggml::Layout& layout = machine->api.layout;
    ggml::PaddedTensor unplaced = layout.copy_tensor(*node);
    ggml::PaddedTensor sources[ggml::kMaxSources];
    for (int operand = 0; operand < ggml::kMaxSources; ++operand) {
        if (node->sources[operand] != nullptr) {
            sources[operand] = layout.copy_tensor(*node->sources[operand]);
            sources[operand].tensor.buffer = nullptr;
            unplaced.tensor.sources[operand] = &sources[operand].tensor;
        }
    }
    const Arguments question{{to_word(machine->cpu), to_word(&unplaced)}};
    return returned_true(layout.call(machine->cpu, Slot::DeviceSupportsOp, question));
}

// The one answer in which an integrated GPU differs from a discrete one.
bool supports_memory(Gpu* gpu, MemoryType* type) {
    return type == &gpu->memory ||
           (machine->profile.pinned == PinnedUse::Compute && type == &machine->pinned_type);
}

// Like a real GPU, it takes large batches even when their weights are on the host.
bool wants_op(Gpu*, const ggml::Tensor* node) {
    const std::string_view op = machine->api.op_name(node->op);
    std::int64_t batch = node->extent[1] * node->extent[2] * node->extent[3];
    if (op == "GET_ROWS") {
        batch = 0;
    } else if (op == "MUL_MAT") {
        batch = node->extent[1];
    } else if (op == "MUL_MAT_ID" || op == "ROPE") {
        batch = node->extent[2];
    }
    return batch >= kOffloadBatchSize;
}

// The analyzer looks a backend's ordering rules up by this name.
const char* registry_name(ggml::Registry*) {
    return machine->profile.registry;
}

std::size_t device_count(ggml::Registry*) {
    return machine->gpus.size();
}

Gpu* device_at(ggml::Registry*, std::size_t index) {
    return &machine->gpus[index];
}

Word find_procedure(ggml::Registry*, const char* name) {
    return std::string_view(name) == "ggml_backend_set_n_threads" ? to_word(set_thread_count) : 0;
}

void build_device(Gpu& gpu) {
    const ggml::Layout& layout = machine->api.layout;
    layout.set(&gpu, Slot::DeviceName, name_of);
    layout.set(&gpu, Slot::DeviceDescription, description_of);
    layout.set(&gpu, Slot::DeviceMemory, report_memory);
    layout.set(&gpu, Slot::DeviceKind, type_of);
    layout.set(&gpu, Slot::DeviceProperties, report_properties);
    layout.set(&gpu, Slot::DeviceNewBackend, new_backend);
    layout.set(&gpu, Slot::DeviceBufferType, device_memory);
    layout.set(&gpu, Slot::DeviceHostBufferType, pinned_memory);
    layout.set(&gpu, Slot::DeviceSupportsOp, supports_op);
    layout.set(&gpu, Slot::DeviceSupportsBufferType, supports_memory);
    layout.set(&gpu, Slot::DeviceOffloadsOp, wants_op);
    layout.set(&gpu, Slot::EventNew, new_event);
    layout.set(&gpu, Slot::EventFree, free_event);
    layout.set(&gpu, Slot::EventSynchronize, synchronize_event);
    ggml::Layout::set_field(&gpu, layout.device_registry, to_word(&machine->registry));
    build_memory_types(gpu);
}

// The place of the capabilities differs between builds. The first that the CPU device claims is
// buffer_from_host_pointer. Returns 0 if it claims none.
std::size_t find_capabilities() {
    alignas(ggml::DeviceProperties) char properties[256] = {};
    machine->api.layout.call(machine->cpu, Slot::DeviceProperties,
                             {{to_word(machine->cpu), to_word(properties)}});
    const char* after_type =
        properties + offsetof(ggml::DeviceProperties, type) + sizeof(ggml::DeviceType);
    const char* claimed = std::find(after_type, std::cend(properties), 1);
    if (claimed == std::cend(properties)) {
        return 0;
    }
    return static_cast<std::size_t>(claimed - properties) -
           offsetof(ggml::DeviceCapabilities, buffer_from_host_pointer);
}

} // namespace

bool build_devices() {
    const ggml::Layout& layout = machine->api.layout;
    // The first word is the interface version, which must be the running build's.
    machine->registry.words[0] = ggml::Layout::field(machine->api.device_registry(machine->cpu), 0);
    layout.set(&machine->registry, Slot::RegistryName, registry_name);
    layout.set(&machine->registry, Slot::RegistryDeviceCount, device_count);
    layout.set(&machine->registry, Slot::RegistryDevice, device_at);
    layout.set(&machine->registry, Slot::RegistryProcedure, find_procedure);
    for (std::size_t index = 0; index < machine->settings.devices; ++index) {
        Gpu& gpu = machine->gpus.emplace_back();
        gpu.index = index;
        gpu.name = "SIM" + std::to_string(index);
        build_device(gpu);
    }
    machine->capabilities_offset = find_capabilities();
    return machine->capabilities_offset != 0;
}

} // namespace hazard::simulator
