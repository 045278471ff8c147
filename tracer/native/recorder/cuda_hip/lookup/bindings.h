// Gives out a trampoline in place of a GPU function that a program has looked up or imported.
#pragma once

#include <string_view>

#include "common/arguments.h"

namespace hazard::runtime {

// A function that is recorded as `name` and calls `original`. If `name` has no hook, a call to it
// is a stated gap. Returns `original` where there is nothing to record.
Word bind_lookup(std::string_view name, Word original);

// The same for the function in an entry of a module's offset table, which has no hook. The entry
// is put back at the first call.
Word bind_import(std::string_view name, Word* entry);

// The same for a function of a ggml interface table whose purpose is not known. A call to it is a
// gap that names its `owner`.
Word bind_unknown_slot(std::string_view owner, Word original);

// Whether some functions had to be given out without a trampoline.
bool have_trampolines_run_out();

// Where a call to such a trampoline goes.
Word route_bound(std::size_t index, const void* caller);

// Binds the imports that have no hook, in the modules that have been loaded since the last call. It
// calls the loader, so never use it under the recorder's lock.
void watch_imports();

// Undoes that for one entry of an offset table, if its module is still loaded.
void restore_import(Word* entry, Word trampoline, Word original);

} // namespace hazard::runtime
