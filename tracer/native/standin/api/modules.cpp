// Modules and libraries of kernels. No image is read, so each holds a kernel of every name.
#include <unistd.h>

#include <map>
#include <string>

#include "standin/api/api.h"

namespace hazard::standin {
namespace {

// A library hands out kernels, and a module functions. Either can be launched.
struct Entry {
    char kernel, function;
};

struct Module {
    std::map<std::string, Entry> entries;
};

Handles<Module>& modules() {
    static auto* const all = new Handles<Module>(Status::InvalidResourceHandle);
    return *all;
}

void load_image(Handle* module, const void* image) {
    require(module != nullptr && image != nullptr);
    *module = modules().add({});
}

void load_file(Handle* module, const char* path) {
    require(access(&at(path), R_OK) == 0, Status::FileNotFound);
    load_image(module, path);
}

void load_module(Handle* module, const void* image) {
    current_context();
    load_image(module, image);
}

Entry& entry_of(Handle module, const char* name) {
    require(at(name) != '\0', Status::NotFound);
    return modules()[module].entries[name];
}

} // namespace

DRIVER_CALL(ModuleLoad, , (Handle * module, const char* path), {
    current_context();
    load_file(module, path);
})

DRIVER_CALL(ModuleLoadData, , (Handle * module, const void* image), { load_module(module, image); })
DRIVER_CALL(ModuleLoadDataEx, , (Handle * module, const void* image),
            { load_module(module, image); })
DRIVER_CALL(ModuleLoadFatBinary, , (Handle * module, const void* image),
            { load_module(module, image); })
DRIVER_CALL(ModuleUnload, , (Handle module), { modules().remove(module); })
DRIVER_CALL(ModuleGetFunction, , (Handle * function, Handle module, const char* name),
            { at(function) = &entry_of(module, name).function; })

CU_CALL(ModuleGetLoadingMode, (int* mode), {
    constexpr int kEagerLoading = 1;
    at(mode) = kEagerLoading;
})

COMMON_CALL(LibraryLoadData, (Handle * library, const void* image), { load_image(library, image); })
COMMON_CALL(LibraryLoadFromFile, (Handle * library, const char* path),
            { load_file(library, path); })
COMMON_CALL(LibraryUnload, (Handle library), { modules().remove(library); })
COMMON_CALL(LibraryGetKernel, (Handle * kernel, Handle library, const char* name),
            { at(kernel) = &entry_of(library, name).kernel; })
CU_CALL(LibraryGetModule, (Handle * module, Handle library), { at(module) = &modules()[library]; })

DRIVER_CALL(KernelGetFunction, , (Handle * function, char* kernel), {
    require(kernel != nullptr, Status::InvalidResourceHandle);
    at(function) = kernel + offsetof(Entry, function);
})

CALL(GetFuncBySymbol, (const void** function, const void* symbol), { at(function) = symbol; })

} // namespace hazard::standin
