// The CPython that a process has loaded, be it in the executable or in a library.
#pragma once

#include <charconv>
#include <optional>

#include "common/dynamic_section.h"
#include "recorder/stacks/module_paths.h"
#include "recorder/stacks/python/layout.h"

namespace hazard::python {

// Its two functions take no lock and touch no object, so they need no GIL.
struct Interpreter {
    AddressRange module{};
    bool is_whole_module = false; // Otherwise it is linked into a program with code of its own.
    unsigned major = 0;
    unsigned minor = 0;
    const ReleaseLayout* layout = nullptr; // Null if its frames cannot be read.
    Word (*thread_state)() = nullptr;
    int (*is_finalizing)() = nullptr;
    Word code_type = 0;      // It is learnt from the first frame, and each other must agree.
    bool is_trusted = false; // The layout has held for a whole stack.
};

inline bool is_named_python(const dl_phdr_info& module) {
    const std::string path = module.dlpi_name[0] != '\0' ? module.dlpi_name : executable_path();
    const std::string_view name = file_name(path);
    return name == "python" || starts_with(name, "python3") || starts_with(name, "libpython3");
}

inline void read_version(const DynamicSection& exports, Interpreter& found) {
    if (const auto* packed =
            reinterpret_cast<const unsigned long*>(exports.address_of("Py_Version"))) {
        found.major = *packed >> 24 & 0xff;
        found.minor = *packed >> 16 & 0xff;
    } else if (const Word describe = exports.address_of("Py_GetVersion")) {
        // Before 3.11. It formats the text into a buffer of its own, and does nothing else.
        const std::string_view text = reinterpret_cast<const char* (*)()>(describe)();
        const char* end = text.data() + text.size();
        const char* dot = std::from_chars(text.data(), end, found.major).ptr;
        std::from_chars(std::min(dot + 1, end), end, found.minor);
    }
}

// dlsym would take the loader's main lock, whose holder may be waiting for the recorder, and would
// not see an interpreter that was opened with RTLD_LOCAL.
inline std::optional<Interpreter> interpreter_in(const dl_phdr_info& module) {
    const DynamicSection exports(module);
    const Word thread_state = exports.address_of("PyGILState_GetThisThreadState");
    if (thread_state == 0) {
        return std::nullopt;
    }
    Interpreter found;
    found.module = extent_of(module);
    found.is_whole_module = is_named_python(module);
    read_version(exports, found);
    const Word is_finalizing =
        exports.address_of(found.minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    found.thread_state = reinterpret_cast<Word (*)()>(thread_state);
    found.is_finalizing = reinterpret_cast<int (*)()>(is_finalizing);
    const bool is_free_threaded = exports.address_of("_Py_MergeZeroLocalRefcount") != 0;
    for (const ReleaseLayout& layout : kLayouts) {
        if (is_finalizing != 0 && found.major == 3 && layout.minor_version == found.minor &&
            layout.is_free_threaded == is_free_threaded) {
            found.layout = &layout;
        }
    }
    return found;
}

// The first one that is loaded.
inline std::optional<Interpreter> find_interpreter() {
    std::optional<Interpreter> found;
    for_each_module(
        [&](const dl_phdr_info& module) { return (found = interpreter_in(module)).has_value(); });
    return found;
}

} // namespace hazard::python
