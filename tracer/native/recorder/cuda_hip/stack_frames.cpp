#include "recorder/cuda_hip/stack_frames.h"

#include <pthread.h>

#include "common/symbols.h"
#include "recorder/stacks/call_tree.h"
#include "recorder/support/thread_ids.h"

namespace hazard {
namespace {

CodeRange find_own_stack() {
    pthread_attr_t attributes;
    void* start = nullptr;
    std::size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }
    return {to_word(start), to_word(start) + size};
}

bool is_on_own_stack(Word address) {
    thread_local const CodeRange stack = find_own_stack();
    return stack.holds(address);
}

// Empty on a fiber or a signal stack.
Frames frames_on_own_stack() {
    return is_on_own_stack(to_word(__builtin_frame_address(0))) ? unwind_stack() : Frames{};
}

} // namespace

std::optional<StackFrame> StackFrame::holding(const char* address) {
    if (!is_on_own_stack(to_word(address))) {
        return std::nullopt;
    }
    StackFrame frame;
    frame.thread_ = thread_id();
    const Frames frames = frames_on_own_stack();
    for (const NativeFrame& caller : frames) {
        if (caller.stack_pointer > to_word(address)) {
            frame.top_ = caller.stack_pointer;
            frame.return_address_ = caller.address;
            return frame;
        }
    }
    // Beyond the last frame lie the thread's own variables, or the program's arguments.
    const bool is_complete = !frames.empty() && frames.size() < kMaxStackDepth;
    return is_complete ? std::nullopt : std::optional(frame);
}

Liveness StackFrame::liveness() const {
    if (thread_ != thread_id()) {
        return has_ended(thread_) ? Liveness::Gone : Liveness::Unknown;
    }
    for (const NativeFrame& caller : top_ != 0 ? frames_on_own_stack() : Frames{}) {
        if (caller.stack_pointer >= top_) {
            const bool is_same = caller.stack_pointer == top_ && caller.address == return_address_;
            return is_same ? Liveness::Alive : Liveness::Gone;
        }
    }
    return Liveness::Unknown;
}

} // namespace hazard
