// The host memory behind the simulated GPUs' buffers.
#pragma once

#include <map>
#include <mutex>

namespace hazard::simulator {

class Mappings {
  public:
    // Null if there is no memory.
    static char* map(std::size_t size);

    // With work pending, the addresses are not reused and work that touches them faults.
    void unmap(char* start, std::size_t size, bool work_is_pending);

    // For work whose results nobody can read any more: it gets scratch memory instead of a fault.
    void forgive();

  private:
    std::mutex mutex_;
    std::map<char*, std::size_t> withdrawn_;
};

// The host memory that the GPUs can reach without the host's help.
class PinnedMemory {
  public:
    void add(const char* start, std::size_t size);
    void remove(const char* start);
    bool holds(const char* address);

  private:
    std::mutex mutex_;
    std::map<const char*, std::size_t> sizes_;
};

} // namespace hazard::simulator
