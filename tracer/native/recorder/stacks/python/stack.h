// The Python half of the calling thread's stack. What cannot be read is a gap.
#pragma once

#include <unordered_map>

#include "common/modules.h"
#include "recorder/spool/spool.h"
#include "recorder/stacks/call_tree.h"
#include "recorder/stacks/python/walk.h"

namespace hazard::python {

class StackReader {
  public:
    explicit StackReader(Spool& spool) : spool_(spool) {}

    // Whether a thread with this native stack can be running Python. It is slow.
    bool may_be_under(const Frames& native) {
        if (!interpreter_) {
            const unsigned long long loads = count_modules().loads;
            interpreter_ = std::exchange(loads_when_searched_, loads) != loads ? find_interpreter()
                                                                               : std::nullopt;
        }
        const auto is_inside = [&](const NativeFrame& frame) {
            return interpreter_->module.holds(frame.address);
        };
        if (interpreter_ && interpreter_->layout == nullptr &&
            std::any_of(native.begin(), native.end(), is_inside)) {
            spool_.gap(gaps::kPython, "stacks have no Python frames: the program runs " +
                                          release() +
                                          ", and only those of CPython 3.10 to 3.14 can be read");
        }
        // It need not be seen: a stack can end at the limit, or in code that has no unwind tables.
        return interpreter_ && interpreter_->layout != nullptr;
    }

    // Reads the frames, and adds what tells them from any others. Returns whether there are any.
    bool read(Fingerprint& print) {
        if (!read_directly() && !Walk(*interpreter_, Care::ThroughKernel, frames_).run()) {
            interpreter_->is_trusted = false;
            const char* reason =
                interpreter_->is_finalizing() != 0
                    ? " had dropped those of a thread that outlived it"
                    : " keeps them in an unexpected way, or process_vm_readv is refused";
            spool_.gap(gaps::kPython, "some stacks have no Python frames: " + release() + reason);
            return false;
        }
        interpreter_->is_trusted |= frames_.count > 0;
        std::for_each_n(frames_.items.begin(), frames_.count,
                        [&](const RunningFrames::Frame& frame) { print.add(frame.print); });
        return frames_.count > 0;
    }

    // Those that were last read.
    const RunningFrames& frames() const { return frames_; }

    // It is read with care. That is slow, but stacks share most of their frames.
    const SourcePlace& place_of(const RunningFrames::Frame& frame) {
        if (places_.size() > kMaxKnownPlaces) {
            places_.clear();
        }
        const auto [entry, is_new] = places_.try_emplace(frame.print);
        if (is_new) {
            Reader reader(*interpreter_->layout, Care::ThroughKernel);
            entry->second = source_place(reader, frame.code, frame.instruction);
        }
        return entry->second;
    }

    // Whether the code at that address is the interpreter's own.
    bool is_interpreter(Word address) const {
        return interpreter_ && interpreter_->is_whole_module && interpreter_->module.holds(address);
    }

    // Call it when a library has been unloaded.
    void forget_interpreter() {
        interpreter_.reset();
        loads_when_searched_ = 0;
    }

  private:
    static constexpr std::size_t kMaxKnownPlaces = 16384;

    std::string release() const {
        return "Python " + std::to_string(interpreter_->major) + "." +
               std::to_string(interpreter_->minor);
    }

    // False if the frames have to be read with care.
    bool read_directly() noexcept {
        is_the_walker = true;
        is_walking.store(true);
        const bool is_read = interpreter_->is_trusted && interpreter_->is_finalizing() == 0 &&
                             Walk(*interpreter_, Care::None, frames_).run();
        is_walking.store(false, std::memory_order_release);
        is_the_walker = false;
        return is_read;
    }

    Spool& spool_;
    std::optional<Interpreter> interpreter_;
    unsigned long long loads_when_searched_ = 0;
    RunningFrames frames_;
    std::unordered_map<Fingerprint, SourcePlace, Fingerprint::Hash> places_;
};

} // namespace hazard::python
