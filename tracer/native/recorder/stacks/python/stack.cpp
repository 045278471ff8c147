#include "recorder/stacks/python/stack.h"

#include <algorithm>

#include "common/modules.h"

namespace hazard::python {
namespace {

constexpr std::size_t kMaxKnownPlaces = 16384;

unsigned long long count_loads() {
    unsigned long long count = 0;
    const auto read = [](dl_phdr_info* first, std::size_t, void* result) {
        *static_cast<unsigned long long*>(result) = first->dlpi_adds;
        return 1;
    };
    for_each_module(read, &count);
    return count;
}

std::string release_of(const Interpreter& interpreter) {
    return "Python " + std::to_string(interpreter.major) + "." + std::to_string(interpreter.minor);
}

} // namespace

void StackReader::look_for_interpreter() {
    const unsigned long long loads = count_loads();
    if (std::exchange(loads_when_searched_, loads) != loads) {
        interpreter_ = find_interpreter();
    }
}

void StackReader::forget_interpreter() {
    interpreter_.reset();
    loads_when_searched_ = 0;
    code_type_ = 0;
    is_trusted_ = false;
}

bool StackReader::may_be_under(const Frames& native) {
    if (!interpreter_) {
        look_for_interpreter();
    }
    if (!interpreter_) {
        return false;
    }
    const bool is_seen = std::any_of(native.begin(), native.end(), [&](const NativeFrame& frame) {
        return interpreter_->module.holds(frame.address);
    });
    if (is_seen && interpreter_->layout == nullptr) {
        spool_.gap(gaps::kPython, "stacks have no Python frames: the program runs " +
                                      release_of(*interpreter_) +
                                      ", and only those of CPython 3.10 "
                                      "to 3.14 can be read");
    }
    // It need not be seen: a stack can end at the limit, or in code that has no unwind tables.
    return interpreter_->layout != nullptr;
}

bool StackReader::read_with(Reader reader) {
    frames_.count = 0;
    if (const Word thread = interpreter_->thread_state()) {
        walk_frames(*interpreter_, thread, reader, code_type_, frames_);
    }
    for (std::size_t index = 0; index < frames_.count; ++index) {
        const RunningFrame& frame = frames_.items[index];
        prints_[index] =
            Code(frame.code, *interpreter_->layout, reader).identify(frame.instruction);
    }
    return reader.is_sound();
}

// False if the frames have to be read with care.
bool StackReader::read_directly() {
    const WalkInProgress walk;
    return is_trusted_ && interpreter_->is_finalizing() == 0 && read_with(Reader(Care::None));
}

bool StackReader::read(Fingerprint& print) {
    if (read_directly() || read_with(Reader(Care::ThroughKernel))) {
        is_trusted_ = is_trusted_ || frames_.count > 0;
        print.add_bytes(reinterpret_cast<const char*>(prints_.data()),
                        frames_.count * sizeof(Fingerprint));
        return frames_.count > 0;
    }
    is_trusted_ = false;
    const char* reason = interpreter_->is_finalizing() != 0
                             ? " had dropped those of a thread that outlived it"
                             : " keeps them in an unexpected way, or process_vm_readv is refused";
    spool_.gap(gaps::kPython,
               "some stacks have no Python frames: " + release_of(*interpreter_) + reason);
    return false;
}

// Care is slow, but stacks share most of their frames.
const SourcePlace& StackReader::place_of(std::size_t index) {
    const auto [entry, is_new] = places_.try_emplace(prints_[index]);
    if (is_new) {
        Reader reader(Care::ThroughKernel);
        const RunningFrame& frame = frames_.items[index];
        entry->second = Code(frame.code, *interpreter_->layout, reader).place_of(frame.instruction);
    }
    return entry->second;
}

std::vector<PlacedFrame> StackReader::describe() {
    if (places_.size() > kMaxKnownPlaces) {
        places_.clear();
    }
    std::vector<PlacedFrame> placed;
    for (std::size_t index = 0; index < frames_.count; ++index) {
        placed.push_back({place_of(index), frames_.items[index].anchor});
    }
    return placed;
}

} // namespace hazard::python
