// Registers the programs of tests/programs/pairs_*.h by name.
#pragma once

#include <map>
#include <string>

#include "gpu.h"

using Program = void (*)(Rig&);

inline std::map<std::string, Program>& programs() {
    static std::map<std::string, Program> all;
    return all;
}

#define PROGRAM(name)                                                                              \
    void name##_program(Rig&);                                                                     \
    const bool name##_is_registered = programs().emplace(#name, name##_program).second;            \
    void name##_program([[maybe_unused]] Rig& rig)
