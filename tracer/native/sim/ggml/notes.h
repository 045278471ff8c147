// What the simulator tells the launcher about itself. tracer/launch/simulation.py reads it.
#pragma once

#include <string>

namespace hazard::simulator {

// Appends the line "KIND DETAIL" to the notes file, if one is named.
void note(const char* kind, const std::string& detail = "");

} // namespace hazard::simulator
