// Replaces slots of ggml's interface tables in place.
#pragma once

#include <initializer_list>

#include "recorder/core/recorder.h"

namespace hazard {

using SlotHook = Word (*)(const Arguments& arguments, AnyFunction original);

struct HookedSlot {
    ggml::Slot slot;
    SlotHook hook;
};

// A function that calls `hook` with `original`. Null, and a stated loss, if there is none left.
AnyFunction hooked(Recorder& recorder, AnyFunction original, SlotHook hook);

// Routes each of these slots that `object` fills through its hook.
void patch_slots(Recorder& recorder, void* object, std::initializer_list<HookedSlot> hooks);

// Makes a call to a slot whose purpose is not known a gap that names its `owner`.
void patch_unknown_slot(Recorder& recorder, void* object, int position, const std::string& owner);

} // namespace hazard
