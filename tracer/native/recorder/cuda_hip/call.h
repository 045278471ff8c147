// A call into a runtime, as its hook sees it.
#pragma once

#include <tuple>

#include "recorder/core/entry.h"

// Enough for the longest BLAS call. As with ggml's, all arguments are integers, pointers or small
// structs of those, so a call can be passed on without knowing its signature.
#define HAZARD_RUNTIME_PARAMETERS                                                                  \
    HAZARD_ANY_PARAMETERS, Word a10, Word a11, Word a12, Word a13, Word a14, Word a15, Word a16,   \
        Word a17, Word a18, Word a19, Word a20, Word a21, Word a22, Word a23
#define HAZARD_RUNTIME_ARGUMENTS                                                                   \
    {a0,  a1,  a2,  a3,  a4,  a5,  a6,  a7,  a8,  a9,  a10, a11,                                   \
     a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23}

namespace hazard {

using RuntimeWords = std::array<Word, 24>;

struct RuntimeCall {
    const RuntimeFunction* function;
    Word callee; // The real function.
    RuntimeWords& words;
    Word returned = 0;

    // Makes the call. Returns whether it succeeded: one that failed orders nothing.
    bool forward() {
        returned = std::apply(reinterpret_cast<Word (*)(HAZARD_RUNTIME_PARAMETERS)>(callee), words);
        return has_succeeded();
    }

    // Makes the call, and if it succeeded, runs `action` with the recorder.
    template <class Action> void forward_then(Action action) {
        if (forward()) {
            with_recorder(action);
        }
    }

    // The same for `record(recorder, call, options...)`.
    template <class Record, class... Options> void after(Record record, Options... options) {
        forward_then([&](Recorder& recorder) { record(recorder, *this, options...); });
    }

    // Runs `record(recorder, call)`, and then makes the call. That is the order for one that
    // destroys a handle, since afterwards another thread can be given the same.
    template <class Record> void before(Record record) {
        with_recorder([&](Recorder& recorder) { record(recorder, *this); });
        forward();
    }

    bool has_succeeded() const { return static_cast<int>(returned) == 0; }
    bool is_hip() const { return function->layer == Layer::Hip; }
    Origin origin(Operation operation) const { return {function, operation}; }

    // Only the low half of an int's word is defined.
    int integer(std::size_t index) const { return static_cast<int>(words[index]); }
    bool has_flag(std::size_t index, int flag) const { return (integer(index) & flag) != 0; }

    template <class Pointee = const char> Pointee* pointer(std::size_t index) const {
        return reinterpret_cast<Pointee*>(words[index]);
    }

    // What the runtime stored through a pointer argument.
    template <class Value = Word> Value result(std::size_t index) const {
        return *pointer<Value>(index);
    }

    Queue& stream(Recorder& recorder, std::size_t index) const {
        return recorder.streams.resolve(*function, words[index]);
    }

    Queue& legacy_stream(Recorder& recorder) const {
        return recorder.streams.legacy(function->layer);
    }

    // Records the call as an event that touches no memory.
    void note(Recorder& recorder, Operation operation, const Queue* queue,
              const GpuEvent* event = nullptr) const {
        recorder.note(ordering_event(operation, queue, event), origin(operation));
    }
};

namespace runtime {

// One row of functions.def, for one symbol.
struct RuntimeHook {
    RuntimeFunction function;
    void (*action)(RuntimeCall&);
};

// Null for a function that has none.
const RuntimeHook* find_hook(std::string_view name);

// Runs the hook for one call, whether its function was linked or looked up. Returns its result.
Word dispatch(const RuntimeHook& hook, Word callee, RuntimeWords&& words);

// Whether this thread is in a hooked call. What a runtime calls from there is not recorded.
inline thread_local bool is_inside_runtime = false;

} // namespace runtime
} // namespace hazard
