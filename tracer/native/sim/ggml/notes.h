// A simulator's settings, from tracer/launch/simulation.py, and its notes, which
// tracer/spool/simulator_notes.py reads.
#pragma once

#include <cstdlib>
#include <string>

namespace hazard::simulator {

// An environment variable's value; empty if it is not set.
inline const char* setting(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

// Appends the line "KIND DETAIL" to the notes file, if one is named.
void note(const char* kind, const std::string& detail = "");

// The program asked for something that the simulation lacks, and may take another path without it.
void note_refusal(const std::string& request);

} // namespace hazard::simulator
