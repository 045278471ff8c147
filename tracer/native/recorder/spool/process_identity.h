// Tells a process that has called exec from a new one with the same pid, as in a container.
#pragma once

#include <sys/stat.h>

#include <cstdint>

#include "recorder/support/open_file.h"

namespace hazard {

inline std::string read_small_file(const char* path) {
    char text[1024];
    const ssize_t length = read(OpenFile(path, O_RDONLY).descriptor, text, sizeof(text));
    return {text, length > 0 ? static_cast<std::size_t>(length) : 0};
}

// A hash of the boot, the pid namespace and the time of the fork. 0 without /proc.
inline std::uint64_t process_birth() {
    // It is counted from the end of the program's name, which may hold spaces.
    constexpr int kStartTimeField = 20;
    const std::string status = read_small_file("/proc/self/stat");
    std::size_t start = status.rfind(')');
    for (int field = 0; field < kStartTimeField && start != std::string::npos; ++field) {
        start = status.find(' ', start + 1);
    }
    if (start == std::string::npos) {
        return 0;
    }
    struct stat pid_namespace{};
    stat("/proc/self/ns/pid", &pid_namespace);
    const std::string identity = read_small_file("/proc/sys/kernel/random/boot_id") +
                                 std::to_string(pid_namespace.st_ino) +
                                 status.substr(start, status.find(' ', start + 1) - start);
    return std::hash<std::string>()(identity) >> 2 | 1;
}

} // namespace hazard
