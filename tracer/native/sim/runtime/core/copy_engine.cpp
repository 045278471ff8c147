#include "sim/runtime/core/copy_engine.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace hazard::standin {
namespace {

off_t position_of(const std::byte* address) {
    return reinterpret_cast<off_t>(address);
}

} // namespace

CopyEngine::CopyEngine() : memory_file_(open("/proc/self/mem", O_RDWR | O_CLOEXEC)) {}

CopyEngine::~CopyEngine() {
    if (memory_file_ >= 0) {
        close(memory_file_);
    }
}

void CopyEngine::move(std::byte* to, const std::byte* from, std::size_t size) const {
    // A process that is out of descriptors, or not dumpable, still needs its copies.
    if (memory_file_ < 0) {
        std::memmove(to, from, size);
        return;
    }
    std::array<std::byte, 16 << 10> chunk;
    for (std::size_t done = 0; done < size; done += chunk.size()) {
        const std::size_t wanted = std::min(chunk.size(), size - done);
        const ssize_t got = pread(memory_file_, chunk.data(), wanted, position_of(from + done));
        if (got <= 0 || pwrite(memory_file_, chunk.data(), static_cast<std::size_t>(got),
                               position_of(to + done)) != got) {
            return;
        }
    }
}

} // namespace hazard::standin
