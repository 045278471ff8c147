// Autograd runs a device's operators on a thread of its own, whose stack has none of the program's
// frames. Those of the call to backward() stand in for them.
#pragma once

#include <sys/prctl.h>

#include "recorder/stacks/stacks.h"

namespace hazard::pytorch {

// The stacks of the threads that wait for a backward pass. Use it under the recorder's lock.
inline SmallVector<const SavedStack*, 2>& waiting_for_backward() {
    static auto* const stacks = new SmallVector<const SavedStack*, 2>;
    return *stacks;
}

inline bool is_thread_named(std::string_view start) {
    char name[16] = {};
    prctl(PR_GET_NAME, name);
    return starts_with(name, start);
}

inline bool is_autograd_thread() {
    thread_local const bool is_named_so = is_thread_named("pt_autograd");
    return is_named_so;
}

// While it lives, this thread's stacks go on with that of the one call that it can be working for.
struct BackwardCallers {
    BackwardCallers() {
        if (waiting_for_backward().size() == 1 && is_autograd_thread()) {
            outer_frames = waiting_for_backward()[0];
        }
    }
    ~BackwardCallers() { outer_frames = nullptr; }
};

} // namespace hazard::pytorch
