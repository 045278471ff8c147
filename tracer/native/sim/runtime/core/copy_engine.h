// Moves bytes as a device does: whatever the protection of their pages, and with no fault.
//
// Work that runs outside the call that submitted it can meet pages that --watch-reads protects, and
// pageable memory that a racy program has unmapped. What is unmapped is left out.
#pragma once

#include <cstddef>

namespace hazard::standin {

class CopyEngine {
  public:
    CopyEngine();
    ~CopyEngine();
    CopyEngine(const CopyEngine&) = delete;
    CopyEngine& operator=(const CopyEngine&) = delete;

    void move(std::byte* to, const std::byte* from, std::size_t size) const;

  private:
    const int memory_file_;
};

} // namespace hazard::standin
