#include "sim/ggml/notes.h"

#include <cstdio>
#include <mutex>
#include <set>

namespace hazard::simulator {

void note(const char* kind, const std::string& detail) {
    if (std::FILE* file = std::fopen(setting("HAZARD_TRACE_SIMULATOR_NOTES"), "ae")) {
        std::fprintf(file, "%s %s\n", kind, detail.c_str());
        std::fclose(file);
    }
}

void note_refusal(const std::string& request) {
    static std::mutex mutex;
    static auto* noted = new std::set<std::string>; // Programs also ask while they exit.
    const std::lock_guard lock(mutex);
    if (noted->insert(request).second) {
        note("refused", request);
    }
}

} // namespace hazard::simulator
