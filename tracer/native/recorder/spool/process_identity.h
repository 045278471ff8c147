// Tells a process that has called exec from a new one with the same pid, as in a container.
#pragma once

#include <cstdint>

namespace hazard {

// A hash of the boot, the pid namespace and the time of the fork. 0 without /proc.
std::uint64_t process_birth();

} // namespace hazard
