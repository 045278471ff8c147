// Modules and libraries. No image is read, so each holds a kernel and a global of every name.
#include <unistd.h>

#include <map>
#include <string>

#include "sim/runtime/api/api.h"
#include "sim/runtime/core/variables.h"

namespace hazard::standin {
namespace {

// All of a device's constant memory.
constexpr std::size_t kSizeOfGlobal = 64 << 10;

// A library hands out kernels, and a module functions. Either can be launched.
struct Entry {
    char kernel, function;
};

struct Module {
    std::map<std::string, Entry> entries;
    std::map<std::string, Variable> globals;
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

void find_global(Runtime& runtime, void** address, std::size_t* size, Handle module,
                 const char* name) {
    require(address != nullptr || size != nullptr);
    require(at(name) != '\0', Status::NotFound);
    Variable& global = modules()[module].globals.try_emplace(name, kSizeOfGlobal).first->second;
    put_if_wanted(address, global.address_on(runtime.memory, current_context().device));
    put_if_wanted(size, global.size());
}

void unload_module(Runtime& runtime, Handle module) {
    for (const auto& [name, global] : modules()[module].globals) {
        global.release(runtime.memory);
    }
    modules().remove(module);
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
DRIVER_CALL(ModuleUnload, , (Handle module), { unload_module(runtime, module); })
DRIVER_CALL(ModuleGetFunction, , (Handle * function, Handle module, const char* name),
            { at(function) = &entry_of(module, name).function; })
DRIVER_CALL(ModuleGetGlobal, _v2,
            (void** address, std::size_t* size, Handle module, const char* name),
            { find_global(runtime, address, size, module, name); })

CU_CALL(ModuleGetLoadingMode, (int* mode), {
    constexpr int kEagerLoading = 1;
    at(mode) = kEagerLoading;
})

COMMON_CALL(LibraryLoadData, (Handle * library, const void* image), { load_image(library, image); })
COMMON_CALL(LibraryLoadFromFile, (Handle * library, const char* path),
            { load_file(library, path); })
COMMON_CALL(LibraryUnload, (Handle library), { unload_module(runtime, library); })
COMMON_CALL(LibraryGetKernel, (Handle * kernel, Handle library, const char* name),
            { at(kernel) = &entry_of(library, name).kernel; })
COMMON_CALL(LibraryGetGlobal, (void** address, std::size_t* size, Handle library, const char* name),
            { find_global(runtime, address, size, library, name); })
CU_CALL(LibraryGetModule, (Handle * module, Handle library), { at(module) = &modules()[library]; })

DRIVER_CALL(KernelGetFunction, , (Handle * function, char* kernel), {
    require(kernel != nullptr, Status::InvalidResourceHandle);
    at(function) = kernel + offsetof(Entry, function);
})

CALL(GetFuncBySymbol, (const void** function, const void* symbol), { at(function) = symbol; })

} // namespace hazard::standin
