#include "recorder/buffers.h"

namespace hazard {

std::string backend_of(const ggml::Api& api, ggml::Device* device) {
    ggml::Registry* registry = device != nullptr ? api.device_registry(device) : nullptr;
    return registry != nullptr ? text_or_empty(api.registry_name(registry)) : "";
}

Place TrackedBuffer::place(std::uint64_t offset, std::uint64_t length) const {
    return {{allocation, allocation_offset + offset, length},
            memory == Memory::Device ? nullptr : base + offset,
            is_borrowed,
            usage == ggml::BufferUsage::Weights,
            memory == Memory::Pinned};
}

Place TrackedBuffer::place_at(const char* address, std::uint64_t length) const {
    return place(to_word(address) - to_word(base), length);
}

TrackedBuffer& BufferTable::add(ggml::Buffer* buffer) {
    remove(buffer);
    TrackedBuffer& tracked = buffers_[buffer];
    tracked.id = tracked.allocation = ++last_id_;
    tracked.size = api_.buffer_size(buffer);
    tracked.is_plain = api_.layout.get(buffer, ggml::Slot::Clear) == api_.layout.plain_buffer_clear;
    describe(buffer, tracked);
    if (tracked.memory != Memory::Device) {
        learn_base(buffer, tracked);
        map_host_memory(tracked);
    }
    define(tracked);
    return tracked;
}

void BufferTable::remove(ggml::Buffer* buffer) {
    const auto entry = buffers_.find(buffer);
    if (entry == buffers_.end()) {
        return;
    }
    const auto mapped = host_allocations_.find(entry->second.base);
    if (mapped != host_allocations_.end() && mapped->second == &entry->second) {
        host_allocations_.erase(mapped);
    }
    buffers_.erase(entry);
}

TrackedBuffer* BufferTable::find(ggml::Buffer* buffer) {
    const auto entry = buffers_.find(buffer);
    if (entry == buffers_.end()) {
        return nullptr;
    }
    TrackedBuffer& tracked = entry->second;
    if (tracked.type != api_.buffer_type(buffer) || tracked.usage != api_.buffer_usage(buffer)) {
        describe(buffer, tracked);
        define(tracked);
    }
    return &tracked;
}

void BufferTable::describe(ggml::Buffer* buffer, TrackedBuffer& tracked) const {
    tracked.type = api_.buffer_type(buffer);
    tracked.usage = api_.buffer_usage(buffer);
    tracked.is_borrowed =
        api_.layout.get(buffer, ggml::Slot::BufferFree) == 0 || tracked.is_imported;
    if (tracked.type == nullptr) {
        return;
    }
    ggml::Device* device = api_.type_device(tracked.type);
    tracked.name = text_or_empty(api_.type_name(tracked.type));
    tracked.backend = backend_of(api_, device);
    tracked.device = device != nullptr ? text_or_empty(api_.device_name(device)) : "";
    if (api_.type_is_host(tracked.type)) {
        const bool pinned = device != nullptr && api_.device_type(device) != ggml::DeviceType::Cpu;
        tracked.memory = pinned ? Memory::Pinned : Memory::Host;
    }
}

void BufferTable::learn_base(ggml::Buffer* buffer, TrackedBuffer& tracked) const {
    if (tracked.base == nullptr) {
        tracked.base = api_.buffer_base(buffer);
    }
}

void BufferTable::mark_imported(ggml::Buffer* buffer, const char* address) {
    TrackedBuffer* tracked = find(buffer);
    if (tracked == nullptr || tracked->memory != Memory::Device) {
        return;
    }
    learn_base(buffer, *tracked);
    if (to_word(address) - to_word(tracked->base) < tracked->size) {
        tracked->memory = Memory::Host;
        tracked->is_imported = tracked->is_borrowed = true;
        map_host_memory(*tracked);
        define(*tracked);
    }
}

void BufferTable::map_host_memory(TrackedBuffer& tracked) {
    const char* end = tracked.base + tracked.size;
    const TrackedBuffer* holder = holder_of(tracked.base);
    if (holder != nullptr && end <= holder->base + holder->size) {
        tracked.allocation = holder->id;
        tracked.allocation_offset = static_cast<std::uint64_t>(tracked.base - holder->base);
        return;
    }
    const auto first =
        host_allocations_.lower_bound(holder != nullptr ? holder->base : tracked.base);
    const auto last = host_allocations_.lower_bound(end);
    if (first != last) {
        spool_.gap("memory", "two host buffers overlap and the newer is not inside the older; "
                             "accesses through one are not compared with those through the other");
        host_allocations_.erase(first, last);
    }
    host_allocations_[tracked.base] = &tracked;
}

const TrackedBuffer* BufferTable::holder_of(const char* address) const {
    const auto after = host_allocations_.upper_bound(address);
    if (after == host_allocations_.begin()) {
        return nullptr;
    }
    const TrackedBuffer* candidate = std::prev(after)->second;
    return address < candidate->base + candidate->size ? candidate : nullptr;
}

Place BufferTable::place_of_host_memory(const char* address, std::uint64_t length) const {
    if (const TrackedBuffer* holder = holder_of(address)) {
        return holder->place_at(address, length);
    }
    return {{kOrdinaryMemory, to_word(address), length}, address};
}

void BufferTable::define(const TrackedBuffer& tracked) {
    Fields fields;
    fields.number(tracked.id).number(tracked.allocation).number(tracked.allocation_offset);
    fields.number<std::uint64_t>(tracked.size).number(tracked.memory).number(tracked.is_plain);
    fields.number(static_cast<std::uint8_t>(tracked.usage));
    spool_.append(RecordType::Buffer,
                  fields.text(tracked.name).text(tracked.backend).text(tracked.device));
}

void BufferTable::define_all() {
    for (const auto& [buffer, tracked] : buffers_) {
        define(tracked);
    }
}

} // namespace hazard
