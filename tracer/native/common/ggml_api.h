// The running ggml library: its public functions and its layout.
#pragma once

#include <dlfcn.h>

#include <vector>

#include "common/layout.h"
#include "common/symbols.h"

namespace hazard::ggml {

// The base of a struct whose members are functions of one library. With no library they are null.
struct FunctionLoader {
    // Becomes a pointer to whichever function it initializes.
    struct Symbol {
        void* address;

        template <class Function> operator Function*() const {
            return reinterpret_cast<Function*>(address);
        }
    };

    explicit FunctionLoader(void* handle = nullptr) : library(handle) {}

    void* find(const char* name) const {
        void* address = dlsym(library, name);
        dlerror(); // The host must not find our failed look-ups there.
        return address;
    }

    Symbol optional(const char* name) const { return {library != nullptr ? find(name) : nullptr}; }

    Symbol required(const char* name) {
        const Symbol symbol = optional(name);
        missing = missing == nullptr && symbol.address == nullptr ? name : missing;
        return symbol;
    }

    // Empty if every required function was found.
    std::string problem() const {
        return missing ? std::string("this ggml is not recognised: it has no ") + missing : "";
    }

    void* library;
    const char* missing = nullptr;
};

struct Api : FunctionLoader {
    using FunctionLoader::FunctionLoader;

    std::size_t (*byte_count)(const Tensor*) = required("ggml_nbytes");
    std::size_t (*row_size)(int type, std::int64_t columns) = required("ggml_row_size");
    std::size_t (*type_size)(int type) = required("ggml_type_size");
    std::int64_t (*block_size)(int type) = required("ggml_blck_size");
    const char* (*op_name)(int op) = required("ggml_op_name");
    int (*node_count)(Graph*) = required("ggml_graph_n_nodes");
    Tensor** (*nodes)(Graph*) = required("ggml_graph_nodes");
    const char* (*backend_name)(Backend*) = required("ggml_backend_name");
    Device* (*backend_device)(Backend*) = required("ggml_backend_get_device");
    std::size_t (*buffer_size)(Buffer*) = required("ggml_backend_buffer_get_size");
    char* (*buffer_base)(Buffer*) = required("ggml_backend_buffer_get_base");
    BufferUsage (*buffer_usage)(Buffer*) = required("ggml_backend_buffer_get_usage");
    BufferType* (*buffer_type)(Buffer*) = required("ggml_backend_buffer_get_type");
    bool (*is_multi_buffer)(Buffer*) = required("ggml_backend_buffer_is_multi_buffer");
    const char* (*type_name)(BufferType*) = required("ggml_backend_buft_name");
    bool (*type_is_host)(BufferType*) = required("ggml_backend_buft_is_host");
    Device* (*type_device)(BufferType*) = required("ggml_backend_buft_get_device");
    const char* (*device_name)(Device*) = required("ggml_backend_dev_name");
    DeviceType (*device_type)(Device*) = required("ggml_backend_dev_type");
    Registry* (*device_registry)(Device*) = required("ggml_backend_dev_backend_reg");
    const char* (*registry_name)(Registry*) = required("ggml_backend_reg_name");

    // Null in older builds.
    const char* (*version)() = optional("ggml_version");
    bool (*is_meta_backend)(Backend*) = optional("ggml_backend_is_meta");
    bool (*is_meta_buffer)(Buffer*) = optional("ggml_backend_buffer_is_meta");
    std::size_t (*meta_child_count)(Backend*) = optional("ggml_backend_meta_n_backends");
    Backend* (*meta_child)(Backend*, std::size_t) = optional("ggml_backend_meta_simple_backend");

    // The flag came with this function. Before it, every node of a graph ran.
    bool flags_computed_nodes = optional("ggml_build_forward_select").address != nullptr;
    Layout layout{};

    // Binds to the ggml that `caller` uses. Returns an empty string, or why it cannot be used.
    std::string load(const void* caller) {
        // A function that nobody interposes leads to ggml itself, not to another preloaded library.
        *this = Api(library_at(find_definition("ggml_tensor_overhead", caller)));
        if (library == nullptr) {
            return "ggml's functions are not in a shared library";
        }
        return missing != nullptr ? problem() : probe_layout(library, layout);
    }
};

} // namespace hazard::ggml
