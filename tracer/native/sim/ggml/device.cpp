// What a simulated GPU answers when ggml asks about it.
#include <algorithm>

#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

// A fixed figure, so that a model is split the same way on every machine.
constexpr std::size_t kReportedMemory = std::size_t{64} << 30;
constexpr std::int64_t kOffloadBatchSize = 32;

// The place of the capabilities in a device's properties, which differs between builds. The first
// that the CPU device claims is buffer_from_host_pointer. Returns 0 if it claims none.
std::size_t find_capabilities() {
    alignas(ggml::DeviceProperties) char properties[256] = {};
    call(machine->cpu, Slot::DeviceProperties, properties);
    const char* after_type =
        properties + offsetof(ggml::DeviceProperties, type) + sizeof(ggml::DeviceType);
    const char* claimed = std::find(after_type, std::cend(properties), 1);
    if (claimed == std::cend(properties)) {
        return 0;
    }
    return static_cast<std::size_t>(claimed - properties) -
           offsetof(ggml::DeviceCapabilities, buffer_from_host_pointer);
}

// The struct differs between builds, so the CPU device fills it first.
void report_properties(Gpu* gpu, ggml::DeviceProperties* properties) {
    call(machine->cpu, Slot::DeviceProperties, properties);
    properties->name = gpu->name.c_str();
    properties->description = machine->description.c_str();
    properties->type = ggml::DeviceType::Gpu;
    properties->memory_free = properties->memory_total = kReportedMemory;
    const bool offers_pinned = machine->profile.pinned != PinnedUse::None;
    const ggml::DeviceCapabilities own{true, offers_pinned, false, true};
    std::memcpy(reinterpret_cast<char*>(properties) + find_capabilities(), &own, sizeof(own));
}

// Whatever the CPU backend can compute. It is asked about tensors that are in no buffer, because
// some builds turn down any that is not in host memory.
bool supports_op(Gpu*, const Tensor* node) {
    ggml::PaddedTensor unplaced = copy_struct(*node);
    ggml::PaddedTensor sources[ggml::kMaxSources];
    for (int operand = 0; operand < ggml::kMaxSources; ++operand) {
        if (node->sources[operand] != nullptr) {
            sources[operand] = copy_struct(*node->sources[operand]);
            sources[operand].tensor.buffer = nullptr;
            unplaced.tensor.sources[operand] = &sources[operand].tensor;
        }
    }
    return returned_true(call(machine->cpu, Slot::DeviceSupportsOp, &unplaced));
}

// Like a real GPU, it takes large batches even when their weights are on the host.
bool wants_op(Gpu*, const Tensor* node) {
    const std::string_view op = machine->api.op_name(node->op);
    std::int64_t batch = node->extent[1] * node->extent[2] * node->extent[3];
    if (op == "MUL_MAT") {
        batch = node->extent[1];
    } else if (op == "MUL_MAT_ID" || op == "ROPE") {
        batch = node->extent[2];
    }
    return op != "GET_ROWS" && batch >= kOffloadBatchSize;
}

void add_gpu() {
    Gpu& gpu = machine->gpus.emplace_back();
    gpu.index = machine->gpus.size() - 1;
    gpu.name = "SIM" + std::to_string(gpu.index);
    set(&gpu, Slot::DeviceName, [](Gpu* self) { return self->name.c_str(); });
    set(&gpu, Slot::DeviceDescription, [](Gpu*) { return machine->description.c_str(); });
    set(&gpu, Slot::DeviceMemory,
        [](Gpu*, std::size_t* free, std::size_t* total) { *free = *total = kReportedMemory; });
    set(&gpu, Slot::DeviceKind, [](Gpu*) { return ggml::DeviceType::Gpu; });
    set(&gpu, Slot::DeviceProperties, report_properties);
    set(&gpu, Slot::DeviceSupportsOp, supports_op);
    set(&gpu, Slot::DeviceOffloadsOp, wants_op);
    ggml::Layout::set_field(&gpu, machine->api.layout.device_registry, to_word(&machine->registry));
    add_memory_slots(gpu);
    add_queue_slots(gpu);
}

} // namespace

bool build_devices() {
    Object* registry = &machine->registry;
    // The first word is the interface version, which must be the running build's.
    registry->words[0] = ggml::Layout::field(machine->api.device_registry(machine->cpu), 0);
    set(registry, Slot::RegistryName, [](Object*) { return machine->profile.registry; });
    set(registry, Slot::RegistryDeviceCount, [](Object*) { return machine->gpus.size(); });
    set(registry, Slot::RegistryDevice, [](Object*, std::size_t at) { return &machine->gpus[at]; });
    do {
        add_gpu();
    } while (machine->gpus.size() < std::strtoul(setting("HAZARD_TRACE_DEVICES"), nullptr, 10));
    return find_capabilities() != 0;
}

} // namespace hazard::simulator
