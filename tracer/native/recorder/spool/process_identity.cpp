#include "recorder/spool/process_identity.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <string_view>

namespace hazard {
namespace {

// In /proc/self/stat, counted from the end of the program's name, which may hold spaces.
constexpr int kStartTimeField = 20;

std::string read_small_file(const char* path) {
    char text[1024];
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return "";
    }
    const ssize_t length = read(file, text, sizeof(text));
    close(file);
    return {text, length > 0 ? static_cast<std::size_t>(length) : 0};
}

std::string kernel_start_time() {
    const std::string status = read_small_file("/proc/self/stat");
    std::size_t position = status.rfind(')');
    for (int field = 0; field < kStartTimeField && position != std::string::npos; ++field) {
        position = status.find(' ', position + 1);
    }
    if (position == std::string::npos) {
        return "";
    }
    return status.substr(position, status.find(' ', position + 1) - position);
}

} // namespace

std::uint64_t process_birth() {
    const std::string start = kernel_start_time();
    if (start.empty()) {
        return 0;
    }
    struct stat pid_namespace{};
    stat("/proc/self/ns/pid", &pid_namespace);
    const std::string identity = read_small_file("/proc/sys/kernel/random/boot_id") +
                                 std::to_string(pid_namespace.st_ino) + start;
    return std::hash<std::string>()(identity) >> 2 | 1;
}

} // namespace hazard
