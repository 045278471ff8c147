// What stands in for a function that the stand-in lacks: it stops the program, by name.
#pragma once

#include <string>
#include <string_view>

namespace hazard::standin {

[[noreturn]] void stop_as_unsupported(const std::string& what);

// The same name always gets the same stub. The caller holds a lock.
void* stub_for(std::string_view name);

} // namespace hazard::standin
