// Lets a program start whatever it imports from CUDA or ROCm. A function that the stand-in lacks
// stops it by name, when it is called.
//
// Otherwise an object linked with BIND_NOW would not even load, and no list of stubs covers the
// thousands of names in every release of every library. This is an LD_AUDIT module: the loader
// shows it each object after mapping and before relocation, and each path that it is about to try.
//
// So a child process that imports such a function has to inherit LD_AUDIT. dlsym still gives null
// for one. The stand-in wins over an installed runtime, even one that is opened by its path.
#include <unistd.h>

#include <algorithm>
#include <list>
#include <string>

#include "sim/runtime/loader/missing_imports.h"

namespace hazard::standin {
namespace {

// The SONAME of the placeholder for any library that the machine lacks.
constexpr std::string_view kAbsentLibrary = "libhazard_absent.so";

// The loader's lock guards these. They are never freed, because libraries are loaded during exit.
const Vendor* vendor = nullptr;
auto& missing_imports = *new MissingImports;
auto& early_objects = *new std::list<const link_map*>;
auto& placeholder_paths = *new std::map<std::string_view, char*>;
auto& needed_libraries = *new std::set<std::string, std::less<>>;

// libcuda.so and libcuda.so.1.2 both mean libcuda.so.1. The newest release that fits wins.
char* placeholder_for(std::string_view name) {
    const auto extends = [](std::string_view longer, std::string_view shorter) {
        return starts_with(longer, shorter) &&
               (longer.size() == shorter.size() || longer[shorter.size()] == '.');
    };
    char* found = nullptr;
    for (const auto& [soname, path] : placeholder_paths) {
        if (name.find(".so") != name.npos && (extends(soname, name) || extends(name, soname))) {
            found = path;
        }
    }
    return found;
}

void note_placeholder(const link_map& object) {
    const std::string_view name = file_name(object.l_name);
    if (starts_with(name, "libhazard_standin_cuda_") ||
        starts_with(name, "libhazard_standin_hip_")) {
        placeholder_paths[DynamicSection(object).soname()] = object.l_name;
    }
}

// The system's folders are the last that the loader tries. A library that the program only asks
// for with dlopen stays absent, since it may have a way to do without.
bool is_needed_and_absent(const char* path, unsigned stage) {
    return stage == LA_SER_DEFAULT && needed_libraries.count(file_name(path)) != 0 &&
           access(path, F_OK) != 0;
}

// Under any name: a wheel that bundles it adds a hash.
bool is_runtime(std::string_view file) {
    const auto stem = [](std::string_view name) {
        return name.substr(0, name.find_first_of(".-"));
    };
    return vendor != nullptr && stem(file) == stem(vendor->runtime);
}

void provide_for(const link_map* object) {
    for (const std::string_view library : DynamicSection(*object).needed()) {
        if (vendor->has_library(library)) {
            needed_libraries.emplace(library);
        }
    }
    missing_imports.define_for(*object, *vendor);
}

} // namespace

HAZARD_EXPORT unsigned la_version(unsigned version) {
    return std::min<unsigned>(version, LAV_CURRENT);
}

HAZARD_EXPORT char* la_objsearch(const char* name, std::uintptr_t*, unsigned stage) {
    char* placeholder = stage == LA_SER_ORIG ? placeholder_for(file_name(name)) : nullptr;
    if (is_needed_and_absent(name, stage)) {
        placeholder = placeholder_for(kAbsentLibrary);
    }
    return placeholder != nullptr ? placeholder : const_cast<char*>(name);
}

// The program itself is opened before the stand-in is, and relocated after.
HAZARD_EXPORT unsigned la_objopen(link_map* object, Lmid_t space, std::uintptr_t*) {
    if (space != LM_ID_BASE || object->l_ld == nullptr) {
        return 0;
    }
    note_placeholder(*object);
    const std::string_view name = file_name(object->l_name);
    // The recorder's hooks only forward, and others cannot see a wheel's own copy of the runtime.
    if (name != "libhazard_recorder.so" && !is_runtime(name)) {
        missing_imports.add_definitions(*object);
    }
    for (const Vendor& known : kVendors) {
        if (vendor == nullptr && name == known.standin_file) {
            vendor = &known;
            std::for_each(early_objects.begin(), early_objects.end(), provide_for);
            return 0;
        }
    }
    if (vendor != nullptr) {
        provide_for(object);
    } else {
        early_objects.push_back(object);
    }
    return 0;
}

HAZARD_EXPORT void la_activity(std::uintptr_t*, unsigned activity) {
    if (activity == LA_ACT_CONSISTENT) {
        missing_imports.settle();
    }
}

HAZARD_EXPORT unsigned la_objclose(std::uintptr_t* cookie) {
    const auto* object = reinterpret_cast<const link_map*>(*cookie);
    early_objects.remove(object);
    missing_imports.forget(*object);
    return 0;
}

} // namespace hazard::standin
