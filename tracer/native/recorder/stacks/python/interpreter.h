// The CPython that a process has loaded, be it in the executable or in a library.
#pragma once

#include <optional>

#include "common/symbols.h"
#include "recorder/stacks/python/layout.h"

namespace hazard::python {

// Its two functions take no lock and touch no object, so they need no GIL.
struct Interpreter {
    CodeRange module{};
    bool is_whole_module = false; // Otherwise it is linked into a program with code of its own.
    unsigned major = 0;
    unsigned minor = 0;
    const Layout* layout = nullptr; // Null if its frames cannot be read.
    Word (*thread_state)() = nullptr;
    int (*is_finalizing)() = nullptr;
};

// The first of them.
std::optional<Interpreter> find_interpreter();

} // namespace hazard::python
