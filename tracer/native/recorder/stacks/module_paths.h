// The paths of loaded modules, as a spool has them: with the home directory as "~".
#pragma once

#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "common/modules.h"

namespace hazard {

inline std::string without_folder(const std::string& path, const char* home) {
    const std::string prefix = std::string(home != nullptr ? home : "") + "/";
    const bool inside = prefix.size() > 2 && path.compare(0, prefix.size(), prefix) == 0;
    return inside ? "~/" + path.substr(prefix.size()) : path;
}

// Whoever reads the spool takes "~" for this folder.
inline std::string without_home(const std::string& path) {
    const char* home = std::getenv("HAZARD_TRACE_HOME");
    return without_folder(path, home != nullptr ? home : std::getenv("HOME"));
}

inline std::string executable_path() {
    char path[PATH_MAX];
    const ssize_t length = readlink("/proc/self/exe", path, sizeof(path));
    return length > 0 ? without_home({path, static_cast<std::size_t>(length)}) : "";
}

// The loader keeps a path as it was given, which may be relative.
inline std::string module_path(const char* loader_name) {
    if (loader_name[0] == '\0') {
        return executable_path();
    }
    // hazard-trace's own libraries go by name: their folder can be private, and readers have them.
    if (const std::string_view name = file_name(loader_name); name.rfind("libhazard_", 0) == 0) {
        return std::string(name);
    }
    char resolved[PATH_MAX];
    return without_home(realpath(loader_name, resolved) != nullptr ? resolved : loader_name);
}

} // namespace hazard
