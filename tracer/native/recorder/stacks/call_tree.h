// Recognises a call stack in a few nanoseconds a frame.
//
// Every return address of the stack is read at every call, so another caller can never be taken
// for a known one. What is remembered is only how to step over each frame, and where that led.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "recorder/spool/records.h"
#include "recorder/stacks/frame_rules.h"
#include "recorder/support/flat_map.h"

namespace hazard {

constexpr std::size_t kMaxStackDepth = 48;

struct NativeFrame {
    Word address; // Just past the instruction that it is at, as a return address is.
    Word stack_pointer;
};

// Innermost first, without our own.
using Frames = std::vector<NativeFrame>;

// The general way, which takes microseconds.
Frames unwind_stack();

class CallTree {
  public:
    // The frames from the innermost up to one return address.
    struct Path {
        Word return_address = 0;
        FrameRule rule = {};
        std::uint8_t depth = 0;
        Path* last_caller = nullptr; // The longer path that was taken last time.
        StackId stack = 0;           // This and the next are for the tree's owner to fill in.
        bool may_be_under_python = false;
    };

    // The whole of this thread's stack. Null if only `unwind_stack` can walk it.
    Path* find_current();

    // Call it when a library has been unloaded, since other code may take its addresses.
    void clear();

  private:
    using Edge = std::pair<const Path*, Word>;

    struct EdgeHash {
        std::size_t operator()(const Edge& edge) const {
            return Fingerprint::mix(to_word(edge.first) * 31 + edge.second);
        }
    };

    // A word on the stack that decided a walk.
    struct Landmark {
        const Word* place;
        Word value;
    };

    using Landmarks = std::vector<Landmark>;

    // A walk from the same frame that meets the same words ends on the same path. Checking them
    // is several times faster than walking, since no load has to wait for the one before.
    struct Trail {
        Word start = 0;
        Path* path = nullptr;
        Landmarks landmarks;
        Trail* next = nullptr; // That of the call that followed last time, which is tried first.

        bool leads_from(Word frame) const;
    };

    // The trails whose starts have one hash. The oldest is replaced.
    struct TrailSet {
        std::array<Trail, 4> trails;
        std::size_t replacements = 0;
    };

    Trail& find_trail(Word own_frame);
    Path* walk(Word own_frame, Landmarks& landmarks);
    Path& follow(Path& path, Word return_address);

    std::array<TrailSet, 64> trail_sets_;
    Trail* last_ = &trail_sets_[0].trails[0];
    Path root_{};
    std::deque<Path> paths_;
    FlatMap<Edge, Path*, EdgeHash> callers_;
};

} // namespace hazard
