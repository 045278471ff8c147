// Entry points that leave a call exactly as it came, return address included, and ask where it
// goes. That takes assembly: dlsym goes by its caller, and the others' signatures are unknown.
#pragma once

#include "common/arguments.h"

#define HAZARD_TRAMPOLINES 4096
#define HAZARD_TRAMPOLINE_SIZE 16

// The exported dlsym is one more, with the index HAZARD_TRAMPOLINES.
extern "C" __attribute__((visibility("hidden"))) const char hazard_trampolines[];

// Returns the function that the call is to enter. `arguments` are the first six.
extern "C" __attribute__((visibility("hidden"))) hazard::Word
hazard_route(std::size_t index, const hazard::Word* arguments, hazard::Word caller);
