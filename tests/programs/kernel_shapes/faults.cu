// Launches that the host's run must stop, as it does those random kernels that are discarded.
#include <limits.h>

#include "rig/rig.h"

__global__ void store(float* y, int base, int offset) {
    y[base + offset] = 1;
}

void launch_store(const char* name, int base, int offset) {
    launch(name, store, blocks_of(1, 1), floats("y", 0), base, offset);
}

void launch_cases() {
    launch_store("past_the_end", kSpareElements, 0);
    launch_store("before_the_start", 0, -1);
    launch_store("overflow", INT_MAX, 1);
    launch_store("last_element", kSpareElements, -1);
}
