// Lets a program that is built with AddressSanitizer start under the recorder.
#include "common/arguments.h"

// That runtime refuses to run unless it is the first library, lest another hide its malloc. No
// library of hazard-trace defines one. ASAN_OPTIONS, and a program's own defaults, still win.
HAZARD_EXPORT const char* __asan_default_options() {
    return "verify_asan_link_order=0";
}
