// A ggml that was linked into a program or a library, so that its calls pass the loader by. Its
// functions are found in the file's symbol table.
//
// A hook is a jump at the start of a function, so this needs x86-64 and permission to change code.
// --gc-sections is fine for llama.cpp, but can drop too much from a program that uses little of
// ggml.
#pragma once

#include <atomic>
#include <map>

#include "common/detour.h"

namespace hazard {

class StaticGgml {
  public:
    // Cheap for a module that has no ggml.
    static bool is_in(const dl_phdr_info& module);

    explicit StaticGgml(const dl_phdr_info& module);

    // Empty if there is no such function or variable: a linker may drop those that are not used.
    AddressRange find(std::string_view name) const;

    bool holds(Word address) const { return extent_.holds(address); }

    // Hooks the functions that are there. Returns an empty string, or what could not be done.
    std::string install(const std::vector<Detour>& detours) const;

    std::string explain(const std::string& fault, const std::string& remedy = "") const;
    std::string explain_absence(const std::string& function) const;

    std::string problem; // Why it cannot be used, and what to do. Empty if it can.

  private:
    void read_symbols(const dl_phdr_info& module, std::string_view file);
    bool is_optimised_across_files() const;
    bool has_other_name(AddressRange function) const;

    std::string name_;
    AddressRange extent_;
    bool has_all_names_ = false; // A stripped file has only those that it exports.
    std::map<std::string, AddressRange, std::less<>> symbols_;
};

// The variable that holds ggml's registry, get_reg()::reg.
constexpr const char* kRegistryVariable = "_ZZL7get_regvE3reg";

} // namespace hazard

// The process's first, or null. The recorder finds it, and shares it with the simulator.
HAZARD_EXPORT std::atomic<const hazard::StaticGgml*> hazard_static_ggml;

// The simulator's, if that is loaded. The recorder calls it once the above is set.
HAZARD_EXPORT __attribute__((weak)) void hazard_simulate_static_ggml();
