// Tells whether the stack frame that held an address has ended.
#pragma once

#include <pthread.h>

#include <optional>

#include "common/symbols.h"
#include "recorder/stacks/call_tree.h"
#include "recorder/support/thread_ids.h"

namespace hazard {

enum class Liveness { Alive, Gone, Unknown };

// One call of a function. Another call from the same place, at the same depth, is taken for it.
class StackFrame {
  public:
    // Empty unless the address is in a frame of the calling thread.
    static std::optional<StackFrame> holding(const char* address) {
        if (!own_stack().holds(to_word(address))) {
            return std::nullopt;
        }
        const Frames frames = frames_on_own_stack();
        for (const NativeFrame& caller : frames) {
            if (caller.stack_pointer > to_word(address)) {
                return StackFrame(caller);
            }
        }
        // Beyond the last frame lie the thread's own variables, or the program's arguments.
        const bool is_complete = !frames.empty() && frames.size() < kMaxStackDepth;
        return is_complete ? std::nullopt : std::optional(StackFrame({0, 0}));
    }

    // Only its own thread can look at a stack.
    Liveness liveness() const {
        if (thread_ != thread_id()) {
            return has_ended(thread_) ? Liveness::Gone : Liveness::Unknown;
        }
        const Word top = caller_.stack_pointer;
        for (const NativeFrame& frame : top != 0 ? frames_on_own_stack() : Frames{}) {
            if (frame.stack_pointer >= top) {
                const bool is_same = frame.stack_pointer == top && frame.address == caller_.address;
                return is_same ? Liveness::Alive : Liveness::Gone;
            }
        }
        return Liveness::Unknown;
    }

  private:
    explicit StackFrame(NativeFrame caller) : caller_(caller) {}

    static AddressRange own_stack() {
        thread_local AddressRange stack{0, 0};
        pthread_attr_t attributes;
        if (stack.end == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
            void* start = nullptr;
            std::size_t size = 0;
            pthread_attr_getstack(&attributes, &start, &size);
            pthread_attr_destroy(&attributes);
            stack = {to_word(start), to_word(start) + size};
        }
        return stack;
    }

    // Empty on a fiber or a signal stack.
    static Frames frames_on_own_stack() {
        return own_stack().holds(to_word(__builtin_frame_address(0))) ? unwind_stack() : Frames{};
    }

    std::uint32_t thread_ = thread_id();
    NativeFrame caller_; // All 0 if the frame is too far out to be found.
};

} // namespace hazard
