// Follows the calling thread's own Python frames. They stand still while it is in the recorder, so
// that needs no GIL. A walk allocates nothing.
//
// A coroutine's frames end at its task: what awaits the task is not on this thread's stack.
#pragma once

#include <sched.h>

#include "recorder/stacks/python/code.h"
#include "recorder/stacks/python/interpreter.h"

namespace hazard::python {

// An interpreter that shuts down unmaps the frames of threads that still run, so munmap() lets a
// direct walk end first. There is one at a time, under the recorder's lock.
inline std::atomic<bool> is_walking{false};
inline thread_local bool is_the_walker = false;

inline void let_walk_end() {
    while (is_walking.load() && !is_the_walker) {
        sched_yield();
    }
}

// The innermost frames, innermost first.
struct RunningFrames {
    struct Frame {
        Word code;
        std::int32_t instruction;
        Word anchor; // An address in the native frame that runs it. 0 if that is not known.
        Fingerprint print;
    };

    std::array<Frame, 128> items;
    std::size_t count = 0;
};

class Walk {
  public:
    Walk(Interpreter& interpreter, Care care, RunningFrames& frames)
        : interpreter_(interpreter), layout_(*interpreter.layout), reader_(layout_, care),
          frames_(frames) {}

    // Fills in the frames. Returns whether they could be read.
    bool run() {
        frames_.count = 0;
        const Word thread = interpreter_.thread_state();
        Word frame = thread != 0 ? innermost_frame(thread) : 0;
        // Past the last frame that fits, it goes on only to learn where that frame's run lies.
        for (std::size_t steps = 0;
             frame != 0 && steps < kMostSteps && anchored_ < frames_.items.size(); ++steps) {
            visit(frame);
            frame = reader_.at(frame, layout_.frame.previous);
        }
        return reader_.is_sound();
    }

  private:
    static constexpr std::uint8_t kOwnedByGenerator = 1;
    static constexpr std::uint8_t kFirstEntryOwner = 3;
    static constexpr Word kReferenceTags = 3;
    static constexpr Word kInstructionSize = 2;
    static constexpr Word kMostInstructions = Word{1} << 26;
    static constexpr std::size_t kMostSteps = 1024;

    Word innermost_frame(Word thread) {
        const ThreadLayout& fields = layout_.thread;
        const bool was_finalizing = interpreter_.is_finalizing() != 0;
        run_ = fields.run != 0 ? reader_.at(thread, fields.run) : 0;
        const Word frame = reader_.at(fields.frame_is_in_run ? run_ : thread, fields.frame);
        // If a shutdown has begun meanwhile, the thread's state may have been freed under that
        // read.
        const bool is_valid = was_finalizing ? reader_.care == Care::ThroughKernel
                                             : interpreter_.is_finalizing() == 0;
        return reader_.expect(is_valid) ? frame : 0;
    }

    std::uint8_t owner_of(Word frame) {
        const Word owner = layout_.frame.owner;
        return owner != 0 ? reader_.at<std::uint8_t>(frame, owner) : 0;
    }

    void visit(Word frame) {
        const Runs runs = layout_.thread.runs;
        if (runs == Runs::EndAtEntryFrame && owner_of(frame) >= kFirstEntryOwner) {
            end_run(frame);
            return;
        }
        if (frames_.count < frames_.items.size()) {
            add(frame);
        }
        if (runs == Runs::OneForEachFrame ||
            (runs == Runs::EndAtMarkedFrame &&
             reader_.at<std::uint8_t>(frame, layout_.frame.entry_mark) != 0)) {
            end_run(run_);
            run_ = run_ != 0 ? reader_.at(run_, layout_.thread.previous_run) : 0;
        }
    }

    void end_run(Word anchor) {
        while (anchored_ < frames_.count) {
            frames_.items[anchored_++].anchor = anchor;
        }
    }

    void add(Word frame) {
        const Word code = reader_.at(frame, layout_.frame.code) & ~kReferenceTags;
        if (!reader_.expect(is_code(code))) {
            return;
        }
        const std::int32_t instruction = instruction_of(frame, code);
        const Word first = layout_.code.first_traceable;
        const bool has_begun = first == 0 || owner_of(frame) == kOwnedByGenerator ||
                               instruction >= reader_.at<std::int32_t>(code, first);
        if (has_begun) {
            frames_.items[frames_.count++] = {code, instruction, 0,
                                              identify_place(reader_, code, instruction)};
        }
    }

    // By name, since a program that refers to the type has a copy of it in place of the library's.
    bool is_code(Word object) {
        const Word type = reader_.at(object, layout_.type());
        if (interpreter_.code_type == 0) {
            using Name = std::array<char, 5>;
            const Name name = reader_.at<Name>(reader_.at(type, layout_.type_name()), 0);
            interpreter_.code_type = name == Name{"code"} ? type : 0;
        }
        return type != 0 && type == interpreter_.code_type;
    }

    // It is -1 before the first.
    std::int32_t instruction_of(Word frame, Word code) {
        if (layout_.code.instructions == 0) {
            return reader_.at<std::int32_t>(frame, layout_.frame.instruction);
        }
        const Word next = reader_.at(frame, layout_.frame.instruction) + kInstructionSize;
        const Word count = (next - instructions_of(frame, code)) / kInstructionSize;
        return reader_.expect(count < kMostInstructions) ? static_cast<std::int32_t>(count) - 1 : 0;
    }

    Word instructions_of(Word frame, Word code) {
        const Word index = layout_.frame.copy_index;
        const Word copy = index != 0 ? reader_.at<std::uint32_t>(frame, index) : 0;
        return copy == 0
                   ? code + layout_.code.instructions
                   : reader_.at(reader_.at(code, layout_.code.copies), (copy + 1) * sizeof(Word));
    }

    Interpreter& interpreter_;
    const ReleaseLayout& layout_;
    Reader reader_;
    RunningFrames& frames_;
    Word run_ = 0;
    std::size_t anchored_ = 0;
};

} // namespace hazard::python
