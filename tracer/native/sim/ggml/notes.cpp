#include "sim/ggml/notes.h"

#include <cstdio>

namespace hazard::simulator {

void note(const char* kind, const std::string& detail) {
    if (std::FILE* file = std::fopen(setting("HAZARD_TRACE_SIMULATOR_NOTES"), "ae")) {
        std::fprintf(file, "%s %s\n", kind, detail.c_str());
        std::fclose(file);
    }
}

} // namespace hazard::simulator
