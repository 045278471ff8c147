// Reads memory that may not be there.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <cstddef>

namespace hazard {

// The kernel copies the bytes, so memory that was unmapped is an error and not a crash.
inline bool copy_safely(char* to, const char* from, std::size_t size) {
    const iovec target{to, size};
    const iovec source{const_cast<char*>(from), size};
    return process_vm_readv(getpid(), &target, 1, &source, 1, 0) == static_cast<ssize_t>(size);
}

} // namespace hazard
