// The live ggml buffers and runtime allocations, and the translation of addresses into ranges of
// allocations.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "common/ggml_api.h"
#include "recorder/core/footprints.h"

namespace hazard {

struct TrackedBuffer {
    BufferId id = 0;
    BufferId allocation = 0; // Its own id, unless it lies inside another buffer's host memory.
    std::uint64_t allocation_offset = 0;
    std::size_t size = 0;
    const char* base = nullptr; // Made up by some backends, and then the same for every buffer.
    const char* host_base = nullptr; // Set when `base` is a device's second address for it.
    Memory memory = Memory::Device;
    bool is_inside_borrowed = false;
    bool is_from_runtime = false;
    bool is_registered = false; // The program's own memory, which a runtime has pinned.
    mutable bool is_known_on_runtime = false;
    bool is_kept_by_ggml = false; // From a runtime, and all of one live ggml buffer.
    bool is_write_combined = false;
    bool is_pooled = false;   // Allocated in stream order.
    bool is_mapping = false;  // Virtual memory, which can be unmapped and mapped again.
    bool is_of_graph = false; // Allocated by a captured graph, anew at each launch.
    bool is_released = false; // Gone, but work on other streams may still name it.
    bool is_imported = false; // A device buffer that was made over host memory.
    bool is_borrowed = false; // Its memory is someone else's to release.
    bool is_plain = false;    // ggml itself serves its transfers, with memcpy.
    ggml::BufferType* type = nullptr;
    ggml::BufferUsage usage = ggml::BufferUsage::Any;
    std::string name;
    std::string backend;
    std::string device;
    std::string variable;       // See SpooledBuffer.
    BufferId inside_graphs = 0; // The id under which the steps of graphs touch it, if any have.

    Place place(std::uint64_t offset, std::uint64_t length) const {
        const bool is_on_host = memory == Memory::Pinned || memory == Memory::Host;
        return {{allocation, allocation_offset + offset, length},
                is_on_host ? (host_base != nullptr ? host_base : base) + offset : nullptr,
                (is_borrowed || is_inside_borrowed) && !is_kept_by_ggml,
                usage == ggml::BufferUsage::Weights,
                memory == Memory::Pinned,
                is_write_combined,
                is_from_runtime ? is_registered : is_borrowed && allocation == id,
                memory == Memory::Managed ? base + offset : nullptr,
                is_mapping && offset < size ? size - offset : ~0ULL};
    }

    Place place_at(const char* address, std::uint64_t length) const {
        return place(to_word(address) - to_word(base), length);
    }

    bool holds(const char* address, std::uint64_t length) const {
        return length <= size && to_word(address) - to_word(base) <= size - length;
    }

    bool can_hold(const TrackedBuffer& inner) const {
        return !is_released && inner.base + inner.size <= base + size;
    }

    void lie_inside(const TrackedBuffer& holder) {
        allocation = holder.allocation;
        is_inside_borrowed = holder.is_borrowed;
        allocation_offset = static_cast<std::uint64_t>(base - holder.base);
    }
};

// Where the caller of a runtime function says that an address lies.
enum class Side { Unknown, Host, Device };

class BufferTable {
  public:
    BufferTable(const ggml::Api& api, Spool& spool) : api_(api), spool_(spool) {}

    // Replaces whatever was known at this address.
    TrackedBuffer& add(ggml::Buffer* buffer);
    void remove(ggml::Buffer* buffer);

    // From now on, lets the hook on free() know the buffer objects: ggml deletes each last.
    void publish_objects();

    // Null if unknown. Notices a changed type or usage: both are set after a buffer is made.
    TrackedBuffer* find(ggml::Buffer* buffer);

    // Device buffers are asked for their base only once a tensor in them is used.
    void learn_base(ggml::Buffer* buffer, TrackedBuffer& tracked) const {
        tracked.base = tracked.base != nullptr ? tracked.base : api_.buffer_base(buffer);
    }

    // For a device buffer that was made over the host memory at `address`.
    void mark_imported(ggml::Buffer* buffer, const char* address);

    TrackedBuffer& add_allocation(TrackedBuffer allocation);
    void remove_allocation(const TrackedBuffer& allocation);

    // The runtime allocation that starts at `base`, or null.
    TrackedBuffer* find_allocation(const char* base);

    // Notes that a device reaches the allocation that holds `host` through another address.
    void add_second_address(const char* host, const char* device);

    // Marks the allocations in a range, or those of a device, as gone.
    void release(const char* start, std::size_t size);
    void release(const std::string& device);

    // The whole of each allocation that the program has asked a device's pointer to, as a write.
    Accesses mapped_memory() const;

    // Needs no lock.
    bool may_have_mapped_memory() const { return has_mapped_.load(std::memory_order_relaxed); }

    // Pins a ggml buffer's memory in place. False if no buffer holds `address`.
    bool pin(const char* address);

    bool has_runtime_memory() const { return !allocations_.empty(); }

    // Whether that ggml backend has been seen to take device memory from a recorded runtime.
    bool is_on_runtime(const std::string& backend) const {
        return backends_on_runtime_.count(backend) != 0;
    }

    // The outermost buffer that holds an address of the host or of a runtime, or null.
    TrackedBuffer* holder_of(const char* address) const;

    Place place_of_address(const char* address, std::uint64_t length, Side side = Side::Host);

    // Changes whenever an address or a tensor may have come to mean another place.
    std::uint64_t revision() const { return revision_; }

    void define_all();

    // A buffer that only names bytes in the trace: it holds no address, and is not kept.
    BufferId new_id() { return ++last_id_; }
    void define(const TrackedBuffer& tracked);

    // A graph's steps are part of its own footprint, so they use a second buffer for the same
    // bytes.
    BufferId id_inside_graphs(TrackedBuffer& tracked);

  private:
    void describe(ggml::Buffer* buffer, TrackedBuffer& tracked) const;
    void map_host_memory(TrackedBuffer& tracked);
    void map_device_memory(ggml::Buffer* buffer, TrackedBuffer& tracked);
    bool evict(const char* start, const char* end);
    TrackedBuffer* allocation_filled_by(const TrackedBuffer& tracked);
    void name_allocation(TrackedBuffer& tracked);
    void define_inside_graphs(TrackedBuffer tracked);
    void republish_objects() const;
    void unmap(const TrackedBuffer& tracked);
    Place place_of_untracked_device_memory(const char* address, std::uint64_t length);

    void note_change(const TrackedBuffer& tracked) {
        ++revision_;
        define(tracked);
    }

    const ggml::Api& api_;
    Spool& spool_;
    std::unordered_map<ggml::Buffer*, TrackedBuffer> buffers_;
    std::map<const char*, TrackedBuffer> allocations_;
    std::map<const char*, TrackedBuffer*> by_address_;
    std::set<const char*> mapped_;
    std::atomic<bool> has_mapped_{false};
    TrackedBuffer untracked_device_memory_;
    std::set<std::string> backends_on_runtime_;
    bool publishes_objects_ = false;
    BufferId last_id_ = 0;
    std::uint64_t revision_ = 0;
};

// Names are null-safe, since a backend may return none.
inline std::string text_or_empty(const char* text) {
    return text != nullptr ? text : "";
}

// The backend that a device belongs to, such as "CUDA".
inline std::string backend_of(const ggml::Api& api, ggml::Device* device) {
    ggml::Registry* registry = device != nullptr ? api.device_registry(device) : nullptr;
    return registry != nullptr ? text_or_empty(api.registry_name(registry)) : "";
}

} // namespace hazard
