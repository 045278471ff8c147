// The live ggml buffers, and the translation of addresses into ranges of allocations.
#pragma once

#include <map>
#include <unordered_map>

#include "common/ggml_api.h"
#include "recorder/footprints.h"

namespace hazard {

struct TrackedBuffer {
    BufferId id = 0;
    BufferId allocation = 0; // Its own id, unless it lies inside another buffer's host memory.
    std::uint64_t allocation_offset = 0;
    std::size_t size = 0;
    const char* base = nullptr; // Made up by some backends, and then the same for every buffer.
    Memory memory = Memory::Device;
    bool is_imported = false; // A device buffer that was made over host memory.
    bool is_borrowed = false; // Its memory is someone else's to release.
    bool is_plain = false;    // ggml itself serves its transfers, with memcpy.
    ggml::BufferType* type = nullptr;
    ggml::BufferUsage usage = ggml::BufferUsage::Any;
    std::string name;
    std::string backend;
    std::string device;

    Place place(std::uint64_t offset, std::uint64_t length) const;
    Place place_at(const char* address, std::uint64_t length) const;
};

class BufferTable {
  public:
    BufferTable(const ggml::Api& api, Spool& spool) : api_(api), spool_(spool) {}

    // Replaces whatever was known at this address.
    TrackedBuffer& add(ggml::Buffer* buffer);
    void remove(ggml::Buffer* buffer);

    // Null if unknown. Notices a changed type or usage: both are set after a buffer is made.
    TrackedBuffer* find(ggml::Buffer* buffer);

    // Device buffers are asked for their base only once a tensor in them is used.
    void learn_base(ggml::Buffer* buffer, TrackedBuffer& tracked) const;

    // For a device buffer that was made over the host memory at `address`.
    void mark_imported(ggml::Buffer* buffer, const char* address);

    Place place_of_host_memory(const char* address, std::uint64_t length) const;

    void define_all();

  private:
    void describe(ggml::Buffer* buffer, TrackedBuffer& tracked) const;
    void map_host_memory(TrackedBuffer& tracked);
    const TrackedBuffer* holder_of(const char* address) const;
    void define(const TrackedBuffer& tracked);

    const ggml::Api& api_;
    Spool& spool_;
    std::unordered_map<ggml::Buffer*, TrackedBuffer> buffers_;
    std::map<const char*, const TrackedBuffer*> host_allocations_;
    BufferId last_id_ = 0;
};

// Names are null-safe, since a backend may return none.
inline std::string text_or_empty(const char* text) {
    return text != nullptr ? text : "";
}

// The backend that a device belongs to, such as "CUDA".
std::string backend_of(const ggml::Api& api, ggml::Device* device);

} // namespace hazard
