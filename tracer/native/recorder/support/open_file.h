// A descriptor that is closed with its scope. None is kept for longer, because the host may close
// or reuse any.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>

namespace hazard {

class OpenFile {
  public:
    // After a failure the descriptor is -1, which every system call refuses.
    OpenFile(const std::string& path, int flags)
        : descriptor(open(path.c_str(), flags | O_CLOEXEC, 0600)) {}
    ~OpenFile() { close(descriptor); }
    OpenFile(const OpenFile&) = delete;
    OpenFile& operator=(const OpenFile&) = delete;

    const int descriptor;
};

} // namespace hazard
