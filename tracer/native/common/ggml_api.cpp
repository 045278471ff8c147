#include "common/ggml_api.h"

#include <dlfcn.h>

#include "common/symbols.h"

namespace hazard::ggml {

void* FunctionLoader::find(const char* symbol) const {
    void* address = dlsym(library_, symbol);
    dlerror(); // The host must not find our failed look-ups there.
    return address;
}

std::string Api::load(const void* caller) {
    // A function that nobody interposes leads to ggml itself, not to another preloaded library.
    library = library_at(find_definition("ggml_tensor_overhead", caller));
    if (library == nullptr) {
        return "ggml's functions are not in a shared library";
    }
    FunctionLoader loader(library);
#define REQUIRE(member, symbol, ...) loader.require(member, symbol);
#define ACCEPT(member, symbol, ...) loader.accept(member, symbol);
    HAZARD_GGML_FUNCTIONS(REQUIRE)
    HAZARD_GGML_OPTIONAL_FUNCTIONS(ACCEPT)
#undef REQUIRE
#undef ACCEPT
    // The flag came with this function. Before it, every node of a graph ran.
    flags_computed_nodes = loader.find("ggml_build_forward_select") != nullptr;
    return loader.problem().empty() ? probe_layout(library, layout) : loader.problem();
}

} // namespace hazard::ggml
