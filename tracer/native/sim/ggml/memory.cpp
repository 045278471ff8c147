// Device and pinned buffers. A blocking transfer waits for no queued work.
#include <sys/mman.h>

#include <algorithm>

#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

constexpr std::size_t kAlignment = 128;
constexpr Word kMadeUpBase = 0x1000;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;

char* memory_of(ggml::Buffer* buffer) {
    return reinterpret_cast<char*>(ggml::Layout::field(buffer, machine->api.layout.buffer_context));
}

Word base_of(ggml::Buffer* buffer) {
    return machine->profile.has_made_up_addresses ? kMadeUpBase : to_word(memory_of(buffer));
}

// While work is pending the addresses are not reused, and work that touches them faults.
void free_buffer(ggml::Buffer* buffer) {
    if (machine->profile.free_waits) {
        machine->scheduler.wait_for_all();
    }
    char* memory = memory_of(buffer);
    const std::size_t size = machine->api.buffer_size(buffer);
    const bool is_idle = machine->scheduler.is_idle();
    const std::lock_guard lock(machine->mappings_mutex);
    machine->pinned.erase(memory);
    machine->withdrawn[memory] = size;
    if (!is_idle) {
        mmap(memory, size, PROT_NONE, kAnonymous | MAP_FIXED | MAP_NORESERVE, -1, 0);
        return;
    }
    for (const auto& [address, length] : machine->withdrawn) {
        munmap(address, length);
    }
    machine->withdrawn.clear();
}

template <Direction direction, bool strided>
[[gnu::noinline]] Word transfer(const Arguments& arguments) {
    const auto rows = ggml::TransferArguments::from(arguments, strided);
    move_rows(direction, address_of(*rows.tensor), rows);
    return 0;
}

template <Direction direction> [[gnu::noinline]] Word transfer_batch(const Arguments& arguments) {
    const auto batch = arguments.as<ggml::BatchTransferArguments>();
    for (std::size_t index = 0; index < batch.count; ++index) {
        move_rows(direction, address_of(*batch.tensors[index]), batch.at(index));
    }
    return 0;
}

void fill(ggml::Buffer*, Tensor* tensor, std::uint8_t value, std::size_t offset, std::size_t size) {
    std::memset(address_of(*tensor) + offset, value, size);
}

void clear(ggml::Buffer* buffer, std::uint8_t value) {
    std::memset(memory_of(buffer), value, machine->api.buffer_size(buffer));
}

bool copy_batch(ggml::Buffer*, Tensor** sources, Tensor** destinations, std::size_t count) {
    if (!std::all_of(sources, sources + count, [](Tensor* one) { return gpu_holding(*one); })) {
        return false;
    }
    for (std::size_t index = 0; index < count; ++index) {
        std::memmove(address_of(*destinations[index]), address_of(*sources[index]),
                     machine->api.byte_count(sources[index]));
    }
    return true;
}

bool copy(ggml::Buffer* buffer, Tensor* source, Tensor* destination) {
    return copy_batch(buffer, &source, &destination, 1);
}

ggml::Buffer* new_device_buffer(MemoryType* type, char* memory, std::size_t size) {
    ggml::FunctionTable table{};
    set(&table, Slot::BufferFree, free_buffer);
    set(&table, Slot::BufferBase, base_of);
    set(&table, Slot::Memset, fill);
    set(&table, Slot::Set, entry_to<transfer<Direction::ToTensor, false>>);
    set(&table, Slot::Get, entry_to<transfer<Direction::ToHost, false>>);
    set(&table, Slot::Set2d, entry_to<transfer<Direction::ToTensor, true>>);
    set(&table, Slot::Get2d, entry_to<transfer<Direction::ToHost, true>>);
    set(&table, Slot::SetBatch, entry_to<transfer_batch<Direction::ToTensor>>);
    set(&table, Slot::GetBatch, entry_to<transfer_batch<Direction::ToHost>>);
    set(&table, Slot::Copy, copy);
    set(&table, Slot::CopyBatch, copy_batch);
    set(&table, Slot::Clear, clear);
    auto* as_ggml = reinterpret_cast<ggml::BufferType*>(type);
    return machine->functions.new_buffer(as_ggml, table, memory, size);
}

ggml::Buffer* new_pinned_buffer(MemoryType* type, char* memory, std::size_t size) {
    ggml::Buffer* buffer = machine->functions.wrap(memory, size);
    ggml::Layout::set_field(buffer, machine->api.layout.buffer_type, to_word(type));
    set(buffer, Slot::BufferFree, free_buffer);
    const std::lock_guard lock(machine->mappings_mutex);
    machine->pinned[memory] = size;
    return buffer;
}

bool is_host(MemoryType* type) {
    return type == &machine->pinned_type;
}

ggml::Buffer* allocate(MemoryType* type, std::size_t size) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
    const auto new_buffer = is_host(type) ? new_pinned_buffer : new_device_buffer;
    return memory != MAP_FAILED ? new_buffer(type, static_cast<char*>(memory), size) : nullptr;
}

void build_type(MemoryType& type, const std::string& name, Gpu& gpu) {
    type.name = name;
    type.gpu = &gpu;
    set(&type, Slot::TypeName, [](MemoryType* self) { return self->name.c_str(); });
    set(&type, Slot::TypeAllocate, allocate);
    set(&type, Slot::TypeAlignment, [](MemoryType*) { return kAlignment; });
    set(&type, Slot::TypeIsHost, is_host);
    ggml::Layout::set_field(&type, machine->api.layout.type_device, to_word(&gpu));
}

} // namespace

void add_memory_slots(Gpu& gpu) {
    build_type(gpu.memory, gpu.name, gpu);
    if (gpu.index == 0) {
        build_type(machine->pinned_type, "SIM_Host", gpu);
    }
    set(&gpu, Slot::DeviceBufferType, [](Gpu* self) { return &self->memory; });
    set(&gpu, Slot::DeviceHostBufferType, [](Gpu*) {
        return machine->profile.pinned != PinnedUse::None ? &machine->pinned_type : nullptr;
    });
    // The one answer in which an integrated GPU differs from a discrete one.
    set(&gpu, Slot::DeviceSupportsBufferType, [](Gpu* self, MemoryType* type) {
        return is_host(type) ? machine->profile.pinned == PinnedUse::Compute
                             : type == &self->memory;
    });
}

bool is_pinned(char* address) {
    const std::lock_guard lock(machine->mappings_mutex);
    const auto after = machine->pinned.upper_bound(address);
    return after != machine->pinned.begin() &&
           address < std::prev(after)->first + std::prev(after)->second;
}

Gpu* gpu_holding(const Tensor& tensor) {
    ggml::Buffer* buffer = tensor.storage();
    // The recorder leaves this slot as it is.
    if (buffer == nullptr ||
        machine->api.layout.get(buffer, Slot::BufferBase) != to_word(base_of)) {
        return nullptr;
    }
    return reinterpret_cast<MemoryType*>(machine->api.buffer_type(buffer))->gpu;
}

char* address_of(const Tensor& tensor) {
    if (!machine->profile.has_made_up_addresses || gpu_holding(tensor) == nullptr) {
        return tensor.data;
    }
    return memory_of(tensor.storage()) + (to_word(tensor.data) - kMadeUpBase);
}

void move_rows(Direction direction, char* tensor_data, const ggml::TransferArguments& transfer) {
    const bool is_upload = direction == Direction::ToTensor;
    for (std::size_t row = 0; row < transfer.rows; ++row) {
        char* in_tensor = tensor_data + transfer.offset + row * transfer.tensor_stride;
        char* in_host = transfer.host + row * transfer.host_stride;
        std::memmove(is_upload ? in_tensor : in_host, is_upload ? in_host : in_tensor,
                     transfer.size);
    }
}

void reopen_withdrawn_memory() {
    const std::lock_guard lock(machine->mappings_mutex);
    for (const auto& [address, length] : machine->withdrawn) {
        mprotect(address, length, PROT_READ | PROT_WRITE);
    }
}

} // namespace hazard::simulator
