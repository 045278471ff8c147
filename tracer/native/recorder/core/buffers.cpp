#include "recorder/core/buffers.h"

#include "recorder/host/published_ranges.h"

namespace hazard {

TrackedBuffer& BufferTable::add(ggml::Buffer* buffer) {
    remove(buffer);
    TrackedBuffer& tracked = buffers_[buffer];
    tracked.id = tracked.allocation = ++last_id_;
    tracked.size = api_.buffer_size(buffer);
    tracked.is_plain = api_.is_plain(buffer);
    describe(buffer, tracked);
    if (tracked.memory != Memory::Device) {
        learn_base(buffer, tracked);
        map_host_memory(tracked);
    } else if (has_runtime_memory()) {
        map_device_memory(buffer, tracked);
    }
    name_allocation(tracked);
    note_change(tracked);
    republish_objects();
    return tracked;
}

void BufferTable::publish_objects() {
    publishes_objects_ = true;
    if (!sees_all_frees()) {
        spool_.gap(gaps::kFrees,
                   "ggml is linked statically or with -Bsymbolic and the program has an allocator "
                   "of its own, so some of the buffers that ggml frees are not seen");
    }
}

void BufferTable::republish_objects() const {
    struct Object {
        const char* address;

        const char* start() const { return address; }
        const char* end() const { return address + 1; }
    };
    if (!publishes_objects_) {
        return;
    }
    std::vector<Object> objects;
    for (const auto& [buffer, tracked] : buffers_) {
        objects.push_back({reinterpret_cast<const char*>(buffer)});
    }
    published::buffer_objects.publish(objects);
    if (objects.size() > PublishedRanges::kCapacity) {
        spool_.gap(gaps::kFrees, "the program has too many buffers to notice a free of each");
    }
}

void BufferTable::remove(ggml::Buffer* buffer) {
    const auto entry = buffers_.find(buffer);
    if (entry == buffers_.end()) {
        return;
    }
    if (TrackedBuffer* holder = allocation_filled_by(entry->second)) {
        holder->is_kept_by_ggml = false;
    }
    unmap(entry->second);
    buffers_.erase(entry);
    republish_objects();
}

TrackedBuffer* BufferTable::find(ggml::Buffer* buffer) {
    const auto entry = buffers_.find(buffer);
    if (entry == buffers_.end()) {
        return nullptr;
    }
    TrackedBuffer& tracked = entry->second;
    if (tracked.type != api_.buffer_type(buffer) || tracked.usage != api_.buffer_usage(buffer)) {
        describe(buffer, tracked);
        name_allocation(tracked);
        note_change(tracked);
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
        note_change(*tracked);
    }
}

void BufferTable::map_host_memory(TrackedBuffer& tracked) {
    const char* end = tracked.base + tracked.size;
    const TrackedBuffer* holder = holder_of(tracked.base);
    if (holder != nullptr && holder->can_hold(tracked)) {
        tracked.lie_inside(*holder);
        return;
    }
    if (evict(tracked.base, end)) {
        spool_.gap(gaps::kMemory,
                   "two host buffers overlap and the newer is not inside the older; "
                   "accesses through one are not compared with those through the other");
    }
    by_address_[tracked.base] = &tracked;
}

void BufferTable::map_device_memory(ggml::Buffer* buffer, TrackedBuffer& tracked) {
    learn_base(buffer, tracked);
    const TrackedBuffer* holder = holder_of(tracked.base);
    if (holder != nullptr && holder->is_from_runtime && holder->can_hold(tracked)) {
        tracked.lie_inside(*holder);
        backends_on_runtime_.insert(tracked.backend);
    }
}

TrackedBuffer* BufferTable::allocation_filled_by(const TrackedBuffer& tracked) {
    TrackedBuffer* holder = find_allocation(tracked.base);
    const bool is_filled =
        holder != nullptr && holder->id == tracked.allocation && holder->size == tracked.size;
    return is_filled ? holder : nullptr;
}

// Accesses name the allocation, and ggml's name for it says more than the runtime's.
void BufferTable::name_allocation(TrackedBuffer& tracked) {
    if (TrackedBuffer* holder = allocation_filled_by(tracked)) {
        holder->is_kept_by_ggml = !tracked.is_borrowed && !holder->is_registered;
        tracked.is_inside_borrowed = !holder->is_kept_by_ggml;
        holder->name = tracked.name;
        holder->usage = tracked.usage;
        note_change(*holder);
    }
}

// Returns whether anything live was there.
bool BufferTable::evict(const char* start, const char* end) {
    const TrackedBuffer* straddler = holder_of(start);
    const auto first = by_address_.lower_bound(straddler != nullptr ? straddler->base : start);
    const auto last = by_address_.lower_bound(end);
    bool live = false;
    for (auto entry = first; entry != last; entry = by_address_.erase(entry)) {
        if (entry->second->is_released) {
            allocations_.erase(entry->first);
        } else {
            live = true;
        }
    }
    return live;
}

void BufferTable::unmap(const TrackedBuffer& tracked) {
    ++revision_;
    const auto mapped = by_address_.find(tracked.base);
    if (mapped != by_address_.end() && mapped->second == &tracked) {
        by_address_.erase(mapped);
        mapped_.erase(tracked.base);
    }
}

TrackedBuffer* BufferTable::holder_of(const char* address) const {
    const auto after = by_address_.upper_bound(address);
    if (after == by_address_.begin()) {
        return nullptr;
    }
    TrackedBuffer* candidate = std::prev(after)->second;
    return address < candidate->base + candidate->size ? candidate : nullptr;
}

Place BufferTable::place_of_address(const char* address, std::uint64_t length, Side side) {
    const TrackedBuffer* holder = holder_of(address);
    if (holder != nullptr && !(holder->is_released && side == Side::Host)) {
        return holder->place_at(address, length);
    }
    if (side == Side::Device) {
        return place_of_untracked_device_memory(address, length);
    }
    return {{kPageableMemory, to_word(address), length}, address};
}

// Device memory from a call that is not hooked: mapped virtual memory, say.
Place BufferTable::place_of_untracked_device_memory(const char* address, std::uint64_t length) {
    TrackedBuffer& memory = untracked_device_memory_;
    if (memory.id == 0) {
        memory.id = memory.allocation = ++last_id_;
        memory.name = "other device memory";
        note_change(memory);
    }
    return memory.place(to_word(address), length);
}

TrackedBuffer& BufferTable::add_allocation(TrackedBuffer allocation) {
    evict(allocation.base, allocation.base + allocation.size);
    allocation.id = ++last_id_;
    allocation.allocation = allocation.allocation != 0 ? allocation.allocation : allocation.id;
    allocation.is_from_runtime = true;
    TrackedBuffer& tracked = allocations_[allocation.base] = allocation;
    by_address_[tracked.base] = &tracked;
    note_change(tracked);
    return tracked;
}

void BufferTable::remove_allocation(const TrackedBuffer& allocation) {
    const BufferId id = allocation.id;
    const bool may_have_second_address = allocation.memory == Memory::Pinned;
    const auto first =
        may_have_second_address ? allocations_.begin() : allocations_.find(allocation.base);
    const auto last = may_have_second_address || first == allocations_.end() ? allocations_.end()
                                                                             : std::next(first);
    for (auto entry = first; entry != last;) {
        if (entry->second.allocation == id) {
            unmap(entry->second);
            entry = allocations_.erase(entry);
        } else {
            ++entry;
        }
    }
}

TrackedBuffer* BufferTable::find_allocation(const char* base) {
    const auto entry = allocations_.find(base);
    return entry != allocations_.end() ? &entry->second : nullptr;
}

void BufferTable::add_second_address(const char* host, const char* device) {
    const TrackedBuffer* holder = holder_of(host);
    if (holder != nullptr) {
        mapped_.insert(holder->base);
        has_mapped_ = true;
    }
    if (holder != nullptr && holder_of(device) == nullptr) {
        TrackedBuffer mirror = *holder;
        mirror.base = device - (host - holder->base);
        mirror.host_base = holder->base;
        add_allocation(mirror);
    }
}

void BufferTable::release(const char* start, std::size_t size) {
    ++revision_;
    const auto last = allocations_.lower_bound(start + size);
    for (auto entry = allocations_.lower_bound(start); entry != last; ++entry) {
        entry->second.is_released = true;
    }
}

void BufferTable::release(const std::string& device) {
    ++revision_;
    for (auto& [base, allocation] : allocations_) {
        allocation.is_released = allocation.is_released || allocation.device == device;
    }
}

Accesses BufferTable::mapped_memory() const {
    Accesses writes;
    for (const char* base : mapped_) {
        if (const TrackedBuffer* holder = holder_of(base)) {
            writes.push_back({holder->place(0, holder->size), Mode::Write});
        }
    }
    return writes;
}

bool BufferTable::pin(const char* address) {
    TrackedBuffer* holder = holder_of(address);
    if (holder == nullptr || holder->is_from_runtime) {
        return false;
    }
    holder->memory = Memory::Pinned;
    note_change(*holder);
    return true;
}

void BufferTable::define(const TrackedBuffer& tracked) {
    const SpooledBuffer record{tracked.id,
                               tracked.allocation,
                               tracked.allocation_offset,
                               tracked.size,
                               tracked.memory,
                               tracked.is_plain,
                               tracked.is_pooled,
                               static_cast<std::uint8_t>(tracked.usage),
                               tracked.name,
                               tracked.backend,
                               tracked.device,
                               tracked.variable};
    spool_.append(RecordType::Buffer, packed(record));
    if (tracked.inside_graphs != 0) {
        define_inside_graphs(tracked);
    }
}

void BufferTable::define_inside_graphs(TrackedBuffer tracked) {
    tracked.id = tracked.allocation = std::exchange(tracked.inside_graphs, 0);
    tracked.allocation_offset = 0;
    tracked.name += " (inside graphs)";
    tracked.variable.clear();
    define(tracked);
}

BufferId BufferTable::id_inside_graphs(TrackedBuffer& tracked) {
    if (tracked.inside_graphs == 0) {
        tracked.inside_graphs = new_id();
        define_inside_graphs(tracked);
    }
    return tracked.inside_graphs;
}

void BufferTable::define_all() {
    for (const auto& [buffer, tracked] : buffers_) {
        define(tracked);
    }
    for (const auto& [base, tracked] : allocations_) {
        define(tracked);
    }
    if (untracked_device_memory_.id != 0) {
        define(untracked_device_memory_);
    }
}

} // namespace hazard
