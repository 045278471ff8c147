// released_tables LIBRARY: prints how many of its four kinds of table are in kReleasedTables.
#include <cstdio>

#include "common/detour.cpp"
#include "common/isolated.cpp"
#include "common/layout.cpp"
#include "common/modules.cpp"
#include "common/static_ggml.cpp"

using namespace hazard::ggml;

int main(int, char** arguments) {
    Layout layout{};
    const std::string problem = probe_layout({dlopen(arguments[1], RTLD_NOW)}, layout);
    int found = 0;
    for (const auto& [kind, end, positions] : kReleasedTables) {
        const int* slots = layout.slots.data();
        found += layout.*kind.end == end &&
                 std::equal(slots + int(kind.first), slots + int(kind.last) + 1, positions.begin());
    }
    std::printf("%d%s\n", found, problem.c_str());
}
