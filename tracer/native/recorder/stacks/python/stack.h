// The Python half of the calling thread's stack. What cannot be read is a gap.
#pragma once

#include <unordered_map>
#include <vector>

#include "recorder/spool/spool.h"
#include "recorder/stacks/call_tree.h"
#include "recorder/stacks/python/code.h"
#include "recorder/stacks/python/walk.h"

namespace hazard::python {

struct PlacedFrame {
    SourcePlace place;
    Word anchor;
};

class StackReader {
  public:
    explicit StackReader(Spool& spool) : spool_(spool) {}

    // Whether a thread with this native stack can be running Python. It is slow.
    bool may_be_under(const Frames& native);

    // Reads the frames, and adds what tells them from any others. Returns whether there are any.
    bool read(Fingerprint& print);

    // Those that were last read.
    std::vector<PlacedFrame> describe();

    // Whether the code at that address is the interpreter's own.
    bool is_interpreter(Word address) const {
        return interpreter_ && interpreter_->is_whole_module && interpreter_->module.holds(address);
    }

    // Call it when a library has been unloaded.
    void forget_interpreter();

  private:
    void look_for_interpreter();
    bool read_directly();
    bool read_with(Reader reader);
    const SourcePlace& place_of(std::size_t index);

    Spool& spool_;
    std::optional<Interpreter> interpreter_;
    unsigned long long loads_when_searched_ = 0;
    Word code_type_ = 0;
    bool is_trusted_ = false; // The layout has held for a whole stack.
    RunningFrames frames_;
    std::array<Fingerprint, kMaxFrames> prints_; // Of each of those.
    std::unordered_map<Fingerprint, SourcePlace, Fingerprint::Hash> places_;
};

} // namespace hazard::python
