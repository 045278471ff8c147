// Modules, libraries, and the __device__ and __constant__ variables of those and of the program.
// No image is read, so each holds a kernel and a global of every name, and variables start as
// zeros.
#include <unistd.h>

#include <string>

#include "sim/runtime/api/exports.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

// All of a device's constant memory.
constexpr size_t kSizeOfGlobal = 64 << 10;

// Each device has its own instance, from its first use.
struct Variable {
    static constexpr Status kWhenUnknown = Status::InvalidSymbol;
    size_t size = kSizeOfGlobal;
    std::map<int, void*> instances = {};

    void* address(size_t offset = 0, size_t count = 0) {
        require(offset <= size && count <= size - offset);
        const int device = current_context().device;
        if (instances[device] == nullptr) {
            instances[device] = state().memory.allocate(MemoryKind::Variable, device, size);
        }
        return static_cast<std::byte*>(instances[device]) + offset;
    }
};

// A library hands out kernels, and a module functions. Either can be launched.
struct Entry {
    char kernel, function;
};

struct Module {
    static constexpr Status kWhenUnknown = Status::InvalidResourceHandle;
    std::map<std::string, Entry> entries;
    std::map<std::string, Variable> globals;
};

void load_image(Module*& module, const void* image) {
    require(image != nullptr);
    create(module);
}

void load_file(Module*& module, const char& path) {
    require(access(&path, R_OK) == 0, Status::FileNotFound);
    create(module);
}

// A module, unlike a library, is loaded into a context.
void load_module(Module*& module, const void* image) {
    current_context();
    load_image(module, image);
}

void unload(Module& module) {
    for (const auto& [name, global] : module.globals) {
        for (const auto& [device, address] : global.instances) {
            state().memory.forget(address, global.size);
        }
    }
    destroy(&module);
}

template <char Entry::* handle> void find_entry(void*& found, Module& module, const char& name) {
    require(name != '\0', Status::NotFound);
    found = &(module.entries[&name].*handle);
}

void find_global(void** address, size_t* size, Module& module, const char& name) {
    require(address != nullptr || size != nullptr);
    require(name != '\0', Status::NotFound);
    put_if_wanted(address, module.globals[&name].address());
    put_if_wanted(size, kSizeOfGlobal);
}

// The handle of a variable that a compiler registers is its host address. A library that is loaded
// in the place of another may register the same one.
void register_variable(void*, const void* symbol, const char*, const char*, int, size_t size) {
    live_objects<Variable>()[symbol] = std::make_shared<Variable>(Variable{size});
}

Copy to_symbol(Variable& to, const void* from, size_t size, size_t offset, CopyKind kind) {
    require(kind != CopyKind::HostToHost && kind != CopyKind::DeviceToHost,
            Status::InvalidMemcpyDirection);
    return linear_copy(to.address(offset, size), from, size, kind);
}

Copy from_symbol(void* to, Variable& from, size_t size, size_t offset, CopyKind kind) {
    require(kind != CopyKind::HostToHost && kind != CopyKind::HostToDevice,
            Status::InvalidMemcpyDirection);
    return linear_copy(to, from.address(offset, size), size, kind);
}

} // namespace

DRIVER_CALL(ModuleLoad, [](Module*& module, const char& path) {
    current_context();
    load_file(module, path);
})
DRIVER_CALL(ModuleLoadData, load_module)
DRIVER_CALL(ModuleLoadDataEx, load_module)
DRIVER_CALL(ModuleLoadFatBinary, load_module)
DRIVER_CALL(ModuleUnload, unload)
DRIVER_CALL(ModuleGetFunction, find_entry<&Entry::function>)
DRIVER_V2_CALL(ModuleGetGlobal, find_global)
CU_CALL(ModuleGetLoadingMode, [](int& mode) {
    constexpr int kEagerLoading = 1;
    mode = kEagerLoading;
})

COMMON_CALL(LibraryLoadData, load_image)
COMMON_CALL(LibraryLoadFromFile, load_file)
COMMON_CALL(LibraryUnload, unload)
COMMON_CALL(LibraryGetKernel, find_entry<&Entry::kernel>)
COMMON_CALL(LibraryGetGlobal, find_global)
CU_CALL(LibraryGetModule, [](Module*& module, Module& library) { module = &library; })
DRIVER_CALL(KernelGetFunction, [](void*& function, char* kernel) {
    require(kernel != nullptr, Status::InvalidResourceHandle);
    function = kernel + offsetof(Entry, function);
})

CUDA_EXPORT(EarlyDriver, __cudaRegisterVar, register_variable)
HIP_EXPORT(EarlyDriver, __hipRegisterVar, register_variable)
CALL(GetSymbolAddress, [](void*& address, Variable& variable) { address = variable.address(); })
CALL(GetSymbolSize, [](size_t& size, Variable& variable) { size = variable.size; })
DEFAULT_STREAM_CALL(MemcpyToSymbol, Forms<to_symbol>::blocking)
DEFAULT_STREAM_CALL(MemcpyFromSymbol, Forms<from_symbol>::blocking)
STREAM_CALL(MemcpyToSymbolAsync, Forms<to_symbol>::async)
STREAM_CALL(MemcpyFromSymbolAsync, Forms<from_symbol>::async)

} // namespace hazard::standin
