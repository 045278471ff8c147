// Where loaded modules lie, and their paths as a spool has them: with the home directory as "~".
#pragma once

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "common/modules.h"
#include "common/symbols.h"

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
    // hazard-trace's own libraries can lie in the user's folder, and whoever reads a spool has
    // them.
    const char* slash = std::strrchr(loader_name, '/');
    if (slash != nullptr && std::string_view(slash + 1).rfind("libhazard_", 0) == 0) {
        return slash + 1;
    }
    char resolved[PATH_MAX];
    return without_home(realpath(loader_name, resolved) != nullptr ? resolved : loader_name);
}

inline CodeRange extent_of(const dl_phdr_info& module) {
    CodeRange extent{~Word{0}, 0};
    for (int index = 0; index < module.dlpi_phnum; ++index) {
        const ElfW(Phdr) & segment = module.dlpi_phdr[index];
        if (segment.p_type == PT_LOAD) {
            const Word start = module.dlpi_addr + segment.p_vaddr;
            extent = {std::min(extent.start, start), std::max(extent.end, start + segment.p_memsz)};
        }
    }
    return extent;
}

} // namespace hazard
