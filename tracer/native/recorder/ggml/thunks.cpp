// A thunk is bound for good to one original function. Forwarding therefore needs no look-up of
// the object, and stays right if a backend copies a patched table or outlives the recorder.
#include "recorder/ggml/thunks.h"

#include <utility>

#include "recorder/cuda_hip/lookup/bindings.h"
#include "recorder/host/guards/pages.h"

namespace hazard {
namespace {

constexpr std::size_t kThunkCount = 384;
constexpr const char* kTooManyFunctions =
    "the program has too many backend functions to record them all";

struct BoundThunk {
    AnyFunction original;
    SlotHook hook;
};

BoundThunk bindings[kThunkCount];
std::size_t bound = 0;

[[gnu::noinline]] Word enter(const Arguments& arguments, const BoundThunk& binding) {
    const guards::Pause pause;
    const Word result = binding.hook(arguments, binding.original);
    insert_due_waits();
    return result;
}

template <std::size_t Index> Word thunk(HAZARD_ANY_PARAMETERS) {
    return enter(HAZARD_ANY_ARGUMENTS, bindings[Index]);
}

template <std::size_t... Indices> constexpr auto make_thunks(std::index_sequence<Indices...>) {
    return std::array<AnyFunction, kThunkCount>{&thunk<Indices>...};
}

constexpr auto kThunks = make_thunks(std::make_index_sequence<kThunkCount>());

} // namespace

Word hooked(Recorder& recorder, Word original, SlotHook hook) {
    for (std::size_t index = 0; index < bound; ++index) {
        if (to_word(bindings[index].original) == original && bindings[index].hook == hook) {
            return to_word(kThunks[index]);
        }
    }
    if (bound == kThunkCount) {
        recorder.spool.gap(gaps::kLost, kTooManyFunctions);
        return original;
    }
    bindings[bound] = {reinterpret_cast<AnyFunction>(original), hook};
    return to_word(kThunks[bound++]);
}

void patch_unknown_slots(Recorder& recorder, void* object, ggml::Positions slots,
                         const std::string& owner) {
    for (int position = 0; position < ggml::kMaxObjectWords; ++position) {
        if (slots[static_cast<std::size_t>(position)]) {
            const Word original = ggml::Layout::field(object, position);
            ggml::Layout::set_field(object, position, runtime::bind_unknown_slot(owner, original));
        }
    }
    if (slots.any() && runtime::have_trampolines_run_out()) {
        recorder.spool.gap(gaps::kLost, kTooManyFunctions);
    }
}

} // namespace hazard
