#include "sim/ggml/notes.h"

#include <cstdio>
#include <cstdlib>

namespace hazard::simulator {

void note(const char* kind, const std::string& detail) {
    const char* path = std::getenv("HAZARD_TRACE_SIMULATOR_NOTES");
    if (std::FILE* file = path != nullptr ? std::fopen(path, "ae") : nullptr) {
        std::fprintf(file, "%s %s\n", kind, detail.c_str());
        std::fclose(file);
    }
}

} // namespace hazard::simulator
