#include "sim/runtime/loader/stubs.h"

#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>
#include <vector>

#include "sim/ggml/notes.h"

namespace hazard::standin {
namespace {

constexpr std::size_t kStubCount = 4096;

// Never freed, because a stub may run during exit.
std::vector<std::string>& stub_names() {
    static auto* const names = new std::vector<std::string>;
    return *names;
}

[[noreturn, gnu::noinline]] void stop(std::size_t stub) {
    stop_as_unsupported(stub < stub_names().size() ? stub_names()[stub] : "a function");
}

template <std::size_t Index> void stub() {
    stop(Index);
}

template <std::size_t... Indices> constexpr auto make_stubs(std::index_sequence<Indices...>) {
    return std::array<void (*)(), sizeof...(Indices)>{&stub<Indices>...};
}

} // namespace

void stop_as_unsupported(const std::string& what) {
    std::fprintf(stderr, "hazard-trace: the stand-in runtime does not support %s\n", what.c_str());
    simulator::note("unsupported", what);
    _exit(EX_SOFTWARE);
}

// The last stub has no name, and serves once the others are taken.
void* stub_for(std::string_view name) {
    static constexpr auto kStubs = make_stubs(std::make_index_sequence<kStubCount + 1>());
    std::vector<std::string>& names = stub_names();
    const auto found = std::find(names.begin(), names.end(), name);
    const auto index = static_cast<std::size_t>(found - names.begin());
    if (found == names.end() && index < kStubCount) {
        names.emplace_back(name);
    }
    return reinterpret_cast<void*>(kStubs[index]);
}

} // namespace hazard::standin
