#include "recorder/stacks/python/reader.h"

#include <sys/uio.h>
#include <unistd.h>

namespace hazard::python {

// The kernel copies the bytes, so memory that is not mapped is an error and not a crash.
bool Reader::copy(void* to, Word from, std::size_t size) {
    const iovec target{to, size};
    const iovec source{reinterpret_cast<void*>(from), size};
    return expect(is_sound_ && process_vm_readv(getpid(), &target, 1, &source, 1, 0) ==
                                   static_cast<ssize_t>(size));
}

std::string_view Reader::bytes(Word address, std::size_t size) {
    if (!is_sound_) {
        return "";
    }
    if (!is_careful_) {
        return {reinterpret_cast<const char*>(address), size};
    }
    copied_.resize(size);
    return copy(copied_.data(), address, size) ? std::string_view(copied_) : "";
}

} // namespace hazard::python
