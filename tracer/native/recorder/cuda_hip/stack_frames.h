// Tells whether the stack frame that held an address has ended.
#pragma once

#include <cstdint>
#include <optional>

#include "common/arguments.h"

namespace hazard {

enum class Liveness { Alive, Gone, Unknown };

// One call of a function. Another call from the same place, at the same depth, is taken for it.
class StackFrame {
  public:
    // Empty unless the address is in a frame of the calling thread.
    static std::optional<StackFrame> holding(const char* address);

    // Only its own thread can look at a stack.
    Liveness liveness() const;

  private:
    std::uint32_t thread_ = 0;
    Word top_ = 0; // Its caller's stack pointer. 0 if the frame is too far out to be found.
    Word return_address_ = 0;
};

} // namespace hazard
