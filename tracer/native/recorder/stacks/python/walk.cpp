#include "recorder/stacks/python/walk.h"

#include <sched.h>

#include <atomic>

namespace hazard::python {
namespace {

constexpr std::uint8_t kOwnedByGenerator = 1;
constexpr std::uint8_t kFirstEntryOwner = 3;
constexpr Word kReferenceTags = 3;
constexpr Word kInstructionSize = 2;
constexpr Word kMostInstructions = Word{1} << 26;
constexpr std::size_t kMostSteps = 1024;

std::atomic<bool> is_walking{false};
thread_local bool is_the_walker = false;

class Walk {
  public:
    Walk(const Layout& layout, Reader& reader, Word& code_type, RunningFrames& frames)
        : layout_(layout), reader_(reader), code_type_(code_type), frames_(frames) {}

    Word innermost_frame(Word thread) {
        const ThreadLayout& fields = layout_.thread;
        run_ = fields.run != 0 ? reader_.at(thread, fields.run) : 0;
        return reader_.at(fields.frame_is_in_run ? run_ : thread, fields.frame);
    }

    // Past the last frame that fits, it goes on only to learn where that frame's run lies.
    void follow(Word frame) {
        for (std::size_t steps = 0; frame != 0 && steps < kMostSteps && !is_done(); ++steps) {
            visit(frame);
            frame = reader_.at(frame, layout_.frame.previous);
        }
    }

  private:
    bool is_done() const { return anchored_ == frames_.items.size(); }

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
            frames_.items[frames_.count++] = {code, instruction, 0};
        }
    }

    // By name, since a program that refers to the type has a copy of it in place of the library's.
    bool is_code(Word object) {
        const Word type = reader_.at(object, layout_.type());
        if (code_type_ == 0) {
            using Name = std::array<char, 5>;
            const Name name = reader_.at<Name>(reader_.at(type, layout_.type_name()), 0);
            code_type_ = name == Name{"code"} ? type : 0;
        }
        return type != 0 && type == code_type_;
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

    const Layout& layout_;
    Reader& reader_;
    Word& code_type_;
    RunningFrames& frames_;
    Word run_ = 0;
    std::size_t anchored_ = 0;
};

} // namespace

void walk_frames(const Interpreter& interpreter, Word thread, Reader& reader, Word& code_type,
                 RunningFrames& frames) {
    Walk walk(*interpreter.layout, reader, code_type, frames);
    const bool was_finalizing = interpreter.is_finalizing() != 0;
    const Word frame = walk.innermost_frame(thread);
    // If a shutdown has begun meanwhile, the thread's state may have been freed under that read.
    if (reader.expect(was_finalizing ? reader.is_careful() : interpreter.is_finalizing() == 0)) {
        walk.follow(frame);
    }
}

// There is one walk at a time, under the recorder's lock.
WalkInProgress::WalkInProgress() {
    is_the_walker = true;
    is_walking.store(true);
}

WalkInProgress::~WalkInProgress() {
    is_walking.store(false, std::memory_order_release);
    is_the_walker = false;
}

void WalkInProgress::let_end() {
    while (is_walking.load() && !is_the_walker) {
        sched_yield();
    }
}

} // namespace hazard::python
