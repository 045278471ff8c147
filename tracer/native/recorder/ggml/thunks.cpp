// A thunk is bound for good to one original function. Forwarding therefore needs no look-up of
// the object, and stays right if a backend copies a patched table or outlives the recorder.
#include "recorder/ggml/thunks.h"

#include <utility>

#include "common/symbols.h"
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
    return binding.hook(arguments, binding.original);
}

template <std::size_t Index> Word thunk(HAZARD_ANY_PARAMETERS) {
    return enter(HAZARD_ANY_ARGUMENTS, bindings[Index]);
}

template <std::size_t... Indices>
constexpr std::array<AnyFunction, kThunkCount> make_thunks(std::index_sequence<Indices...>) {
    return {&thunk<Indices>...};
}

constexpr std::array<AnyFunction, kThunkCount> kThunks =
    make_thunks(std::make_index_sequence<kThunkCount>());

} // namespace

AnyFunction hooked(Recorder& recorder, AnyFunction original, SlotHook hook) {
    for (std::size_t index = 0; index < bound; ++index) {
        if (bindings[index].original == original && bindings[index].hook == hook) {
            return kThunks[index];
        }
    }
    if (bound == kThunkCount) {
        recorder.spool.gap(gaps::kLost, kTooManyFunctions);
        return nullptr;
    }
    bindings[bound] = {original, hook};
    return kThunks[bound++];
}

void patch_unknown_slot(Recorder& recorder, void* object, int position, const std::string& owner) {
    const Word original = ggml::Layout::field(object, position);
    ggml::Layout::set_field(object, position, runtime::bind_unknown_slot(owner, original));
    if (runtime::have_trampolines_run_out()) {
        recorder.spool.gap(gaps::kLost, kTooManyFunctions);
    }
}

void patch_slots(Recorder& recorder, void* object, std::initializer_list<HookedSlot> hooks) {
    for (const auto& [slot, hook] : hooks) {
        const Word original = recorder.api.layout.get(object, slot);
        if (original == 0 || is_own_code(original)) {
            continue;
        }
        if (AnyFunction replacement =
                hooked(recorder, reinterpret_cast<AnyFunction>(original), hook)) {
            recorder.api.layout.set(object, slot, replacement);
        }
    }
}

} // namespace hazard
