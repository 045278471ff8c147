// Notices the first call of each imported GPU function that has no hook.
//
// There are thousands of those, and more with each release, so none is exported from here. Instead
// a trampoline takes the function's place in the importing module's offset table, until it is
// called.
#pragma once

#include "common/arguments.h"

namespace hazard::runtime {

// Covers the modules that have been loaded since the last call. It calls the loader, so never use
// it under the recorder's lock.
void watch_imports();

// Undoes that for one entry of an offset table, if its module is still loaded.
void restore_import(Word* entry, Word trampoline, Word original);

} // namespace hazard::runtime
