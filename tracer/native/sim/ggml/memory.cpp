// Device and pinned buffers. A blocking transfer waits for no queued work.
#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

using ggml::Direction;
using ggml::Slot;

constexpr std::size_t kAlignment = 128;
constexpr Word kMadeUpBase = 0x1000;

char* memory_of(ggml::Buffer* buffer) {
    return reinterpret_cast<char*>(ggml::Layout::field(buffer, machine->api.layout.buffer_context));
}

char* base_of(ggml::Buffer* buffer) {
    return machine->profile.has_made_up_addresses ? reinterpret_cast<char*>(kMadeUpBase)
                                                  : memory_of(buffer);
}

void free_device_buffer(ggml::Buffer* buffer) {
    if (machine->profile.free_waits) {
        machine->scheduler.wait_for_all();
    }
    machine->mappings.unmap(memory_of(buffer), machine->api.buffer_size(buffer),
                            !machine->scheduler.is_idle());
}

void free_pinned_buffer(ggml::Buffer* buffer) {
    machine->pinned.remove(memory_of(buffer));
    free_device_buffer(buffer);
}

template <Direction direction, bool strided> Word transfer(HAZARD_ANY_PARAMETERS) {
    const auto rows = ggml::TransferArguments::from(HAZARD_ANY_ARGUMENTS, strided);
    move_rows(direction, address_of(*rows.tensor), rows);
    return 0;
}

template <Direction direction> Word transfer_batch(HAZARD_ANY_PARAMETERS) {
    const auto batch = HAZARD_ANY_ARGUMENTS.as<ggml::BatchTransferArguments>();
    for (std::size_t index = 0; index < batch.count; ++index) {
        move_rows(direction, address_of(*batch.tensors[index]), batch.at(index));
    }
    return 0;
}

void fill(ggml::Buffer*, ggml::Tensor* tensor, std::uint8_t value, std::size_t offset,
          std::size_t size) {
    std::memset(address_of(*tensor) + offset, value, size);
}

void clear(ggml::Buffer* buffer, std::uint8_t value) {
    std::memset(memory_of(buffer), value, machine->api.buffer_size(buffer));
}

bool copy_batch(ggml::Buffer*, ggml::Tensor* const* sources, ggml::Tensor* const* destinations,
                std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
        if (gpu_holding(*sources[index]) == nullptr) {
            return false;
        }
    }
    for (std::size_t index = 0; index < count; ++index) {
        std::memmove(address_of(*destinations[index]), address_of(*sources[index]),
                     machine->api.byte_count(sources[index]));
    }
    return true;
}

bool copy(ggml::Buffer* buffer, ggml::Tensor* source, ggml::Tensor* destination) {
    return copy_batch(buffer, &source, &destination, 1);
}

ggml::FunctionTable device_buffer_table() {
    const ggml::Layout& layout = machine->api.layout;
    ggml::FunctionTable table{};
    layout.set(&table, Slot::BufferFree, free_device_buffer);
    layout.set(&table, Slot::BufferBase, base_of);
    layout.set(&table, Slot::Memset, fill);
    layout.set(&table, Slot::Set, transfer<Direction::ToTensor, false>);
    layout.set(&table, Slot::Get, transfer<Direction::ToHost, false>);
    layout.set(&table, Slot::Set2d, transfer<Direction::ToTensor, true>);
    layout.set(&table, Slot::Get2d, transfer<Direction::ToHost, true>);
    layout.set(&table, Slot::SetBatch, transfer_batch<Direction::ToTensor>);
    layout.set(&table, Slot::GetBatch, transfer_batch<Direction::ToHost>);
    layout.set(&table, Slot::Copy, copy);
    layout.set(&table, Slot::CopyBatch, copy_batch);
    layout.set(&table, Slot::Clear, clear);
    return table;
}

ggml::Buffer* allocate_on_device(MemoryType* type, std::size_t size) {
    char* memory = Mappings::map(size);
    if (memory == nullptr) {
        return nullptr;
    }
    return machine->functions.new_buffer(type->object.as<ggml::BufferType>(), device_buffer_table(),
                                         memory, size);
}

ggml::Buffer* allocate_pinned(MemoryType* type, std::size_t size) {
    char* memory = Mappings::map(size);
    if (memory == nullptr) {
        return nullptr;
    }
    machine->pinned.add(memory, size);
    ggml::Buffer* buffer = machine->functions.wrap_memory(memory, size);
    ggml::Layout::set_field(buffer, machine->api.layout.buffer_type, to_word(type));
    machine->api.layout.set(buffer, Slot::BufferFree, free_pinned_buffer);
    return buffer;
}

const char* name_of(MemoryType* type) {
    return type->name.c_str();
}

std::size_t alignment_of(MemoryType*) {
    return kAlignment;
}

bool is_host(MemoryType* type) {
    return type == &machine->pinned_type;
}

void build_type(MemoryType& type, const std::string& name, Gpu& gpu) {
    const ggml::Layout& layout = machine->api.layout;
    type.name = name;
    type.gpu = &gpu;
    layout.set(&type, Slot::TypeName, name_of);
    layout.set(&type, Slot::TypeAllocate, is_host(&type) ? allocate_pinned : allocate_on_device);
    layout.set(&type, Slot::TypeAlignment, alignment_of);
    layout.set(&type, Slot::TypeIsHost, is_host);
    ggml::Layout::set_field(&type, layout.type_device, to_word(&gpu));
}

} // namespace

void build_memory_types(Gpu& gpu) {
    build_type(gpu.memory, gpu.name, gpu);
    if (machine->pinned_type.gpu == nullptr) {
        build_type(machine->pinned_type, "SIM_Host", gpu);
    }
}

Gpu* gpu_holding(const ggml::Tensor& tensor) {
    ggml::Buffer* buffer = tensor.storage();
    if (buffer == nullptr ||
        machine->api.layout.get(buffer, Slot::BufferFree) != to_word(free_device_buffer)) {
        return nullptr;
    }
    return reinterpret_cast<MemoryType*>(machine->api.buffer_type(buffer))->gpu;
}

char* address_of(const ggml::Tensor& tensor) {
    if (!machine->profile.has_made_up_addresses || gpu_holding(tensor) == nullptr) {
        return tensor.data;
    }
    return memory_of(tensor.storage()) + (to_word(tensor.data) - kMadeUpBase);
}

void move_rows(Direction direction, char* tensor_data, const ggml::TransferArguments& transfer) {
    for (std::size_t row = 0; row < transfer.rows; ++row) {
        char* in_tensor = tensor_data + transfer.offset + row * transfer.tensor_stride;
        char* in_host = transfer.host + row * transfer.host_stride;
        if (direction == Direction::ToTensor) {
            std::memmove(in_tensor, in_host, transfer.size);
        } else {
            std::memmove(in_host, in_tensor, transfer.size);
        }
    }
}

} // namespace hazard::simulator
