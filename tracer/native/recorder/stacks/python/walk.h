// Follows the calling thread's own Python frames. They stand still while it is in the recorder, so
// that needs no GIL.
#pragma once

#include <array>

#include "recorder/stacks/python/interpreter.h"
#include "recorder/stacks/python/reader.h"

namespace hazard::python {

constexpr std::size_t kMaxFrames = 128;

struct RunningFrame {
    Word code;
    std::int32_t instruction;
    Word anchor; // An address in the native frame that runs it. 0 if that is not known.
};

// The innermost frames, innermost first.
struct RunningFrames {
    std::array<RunningFrame, kMaxFrames> items;
    std::size_t count = 0;
};

// Allocates nothing. `code_type` is learnt from the first frame, and each other must agree.
void walk_frames(const Interpreter& interpreter, Word thread, Reader& reader, Word& code_type,
                 RunningFrames& frames);

// An interpreter that shuts down unmaps the frames of threads that still run. A walk that began
// before that is marked by one of these, and munmap() lets it end.
class WalkInProgress {
  public:
    WalkInProgress();
    ~WalkInProgress();
    WalkInProgress(const WalkInProgress&) = delete;
    WalkInProgress& operator=(const WalkInProgress&) = delete;

    static void let_end();
};

} // namespace hazard::python
