// Replaces slots of ggml's interface tables in place.
#pragma once

#include "common/symbols.h"
#include "recorder/core/recorder.h"

namespace hazard {

using SlotHook = Word (*)(const Arguments& arguments, AnyFunction original);

struct HookedSlot {
    ggml::Slot slot;
    SlotHook hook;
};

// A function that calls `hook` with `original`. With none left, `original` and a stated loss.
Word hooked(Recorder& recorder, Word original, SlotHook hook);

// Routes each of these slots that `object` fills through its hook.
template <class Hooks> void patch_slots(Recorder& recorder, void* object, const Hooks& hooks) {
    const ggml::Layout& layout = recorder.api.layout;
    for (const auto& [slot, hook] : hooks) {
        if (const Word original = layout.get(object, slot); original && !is_own_code(original)) {
            layout.set_field(object, layout.index(slot), hooked(recorder, original, hook));
        }
    }
}

// Makes a call to any of these slots, whose purpose is not known, a gap that names their `owner`.
void patch_unknown_slots(Recorder& recorder, void* object, ggml::Positions slots,
                         const std::string& owner);

} // namespace hazard
