// Looks for a static ggml in each module as it appears, and hooks the first.
#include "recorder/ggml/hooks.h"

namespace hazard {
namespace {

// The loader's lock on its list of modules is held meanwhile, so nothing here may call the loader
// or the recorder. Returns an empty string, or why this copy is not wholly recorded.
std::string hook_copy_in(const dl_phdr_info& module) {
    if (hazard_static_ggml != nullptr) {
        return StaticGgml(module).explain("is not the process's first copy, so it is not recorded");
    }
    const StaticGgml& copy = *(hazard_static_ggml = new StaticGgml(module));
    const std::string problem = copy.problem.empty() ? copy.install(ggml_detours()) : copy.problem;
    if (hazard_simulate_static_ggml != nullptr) {
        hazard_simulate_static_ggml();
    }
    return problem;
}

void examine_new_modules() {
    // The loader appends to its list, so until one is unloaded, those that are known come first.
    // Its lock orders the visits, but ThreadSanitizer cannot see that lock.
    static std::atomic<std::size_t> known{0};
    static std::atomic<unsigned long long> unloads{0};
    std::size_t position = 0;
    std::vector<std::pair<const void*, std::string>> found;
    for_each_module([&](const dl_phdr_info& module) {
        if (unloads.exchange(module.dlpi_subs) != module.dlpi_subs) {
            known = 0;
        }
        if (++position > known) {
            known = position;
            const StaticGgml* first = hazard_static_ggml;
            const Word start = extent_of(module).start;
            if (!(first != nullptr && first->holds(start)) && StaticGgml::is_in(module)) {
                found.emplace_back(reinterpret_cast<void*>(start), hook_copy_in(module));
            }
        }
        return false;
    });
    for (const auto& [module, problem] : found) {
        library_at(module); // Keeps it loaded, and so its hooks in place.
        dlerror();
        if (!problem.empty()) {
            state_gap(gaps::kLayout, problem);
        }
    }
}

} // namespace

void hook_static_ggml() noexcept {
    abandon_if_out_of_memory(examine_new_modules);
}

} // namespace hazard
