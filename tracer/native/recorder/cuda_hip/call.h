// A call into the runtime, as its hook sees it.
#pragma once

#include <utility>

#include "recorder/core/entry.h"

namespace hazard {

// Enough for the longest BLAS call. As with ggml's, all arguments are integers, pointers or small
// structs of those, so a call can be passed on without knowing its signature.
constexpr std::size_t kRuntimeWords = 24;

#define HAZARD_RUNTIME_PARAMETERS                                                                  \
    HAZARD_ANY_PARAMETERS, Word a10, Word a11, Word a12, Word a13, Word a14, Word a15, Word a16,   \
        Word a17, Word a18, Word a19, Word a20, Word a21, Word a22, Word a23
#define HAZARD_RUNTIME_ARGUMENTS                                                                   \
    {a0,  a1,  a2,  a3,  a4,  a5,  a6,  a7,  a8,  a9,  a10, a11,                                   \
     a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23}

class RuntimeCall {
  public:
    using Target = Word (*)(HAZARD_RUNTIME_PARAMETERS);

    using Words = std::array<Word, kRuntimeWords>;

    RuntimeCall(const RuntimeFunction& called, Target target, Words& arguments)
        : function(called), words(arguments), target_(target) {}

    // Makes the call. Returns whether it succeeded: one that failed orders nothing.
    bool forward() {
        returned_ = invoke(std::make_index_sequence<kRuntimeWords>());
        return has_succeeded();
    }

    bool has_succeeded() const { return static_cast<int>(returned_) == 0; }

    // Makes the call, and if it succeeded, runs `action` with the recorder.
    template <class Action> void forward_then(Action action) {
        if (forward()) {
            with_recorder(action);
        }
    }

    Word returned() const { return returned_; }

    const void* callee() const { return reinterpret_cast<const void*>(target_); }

    // Only the low half of an int's word is defined.
    int integer(std::size_t index) const { return static_cast<int>(words[index]); }

    template <class Pointee> Pointee* pointer(std::size_t index) const {
        return reinterpret_cast<Pointee*>(words[index]);
    }

    // What the runtime stored through a pointer argument.
    template <class Value = Word> Value result(std::size_t index) const {
        return *pointer<Value>(index);
    }

    Origin origin(Operation operation) const { return {&function, operation}; }

    Queue& stream(Recorder& recorder, Word handle) const {
        return recorder.streams.resolve(function, handle);
    }

    Queue& legacy_stream(Recorder& recorder) const {
        return recorder.streams.legacy(function.layer, current_device(function.layer));
    }

    const RuntimeFunction& function;
    Words& words;

  private:
    template <std::size_t... Indices> Word invoke(std::index_sequence<Indices...>) const {
        return target_(words[Indices]...);
    }

    Target target_;
    Word returned_ = 0;
};

} // namespace hazard
