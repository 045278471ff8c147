// The running ggml library: its public functions and its layout.
#pragma once

#include "common/layout.h"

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

    explicit FunctionLoader(Library source = {}) : library(source) {}

    Symbol optional(const char* name) const { return {library.find(name)}; }

    Symbol required(const char* name) {
        const Symbol symbol = optional(name);
        missing = missing == nullptr && symbol.address == nullptr ? name : missing;
        return symbol;
    }

    // For a function that a linker may drop from a static ggml. `substitute` then takes its place.
    template <class Function> Symbol required(const char* name, Function substitute) {
        const bool is_dropped = library.linked_in != nullptr && library.find(name) == nullptr;
        return is_dropped ? Symbol{reinterpret_cast<void*>(+substitute)} : required(name);
    }

    // Empty if every required function was found.
    std::string problem() const {
        return missing != nullptr ? library.explain_absence(missing) : "";
    }

    Library library;
    const char* missing = nullptr;
};

struct Api : FunctionLoader {
    using FunctionLoader::FunctionLoader;

    std::size_t (*byte_count)(const Tensor*) = required("ggml_nbytes");
    std::size_t (*row_size)(int type, std::int64_t columns) = required("ggml_row_size");
    std::size_t (*type_size)(int type) = required("ggml_type_size");
    std::int64_t (*block_size)(int type) = required("ggml_blck_size");
    const char* (*op_name)(int op) = required("ggml_op_name");
    int (*node_count)(Graph*) = required("ggml_graph_n_nodes",
                                         [](Graph* graph) { return graph->node_count; });
    Tensor** (*nodes)(Graph*) = required("ggml_graph_nodes",
                                         [](Graph* graph) { return graph->nodes; });
    Device* (*backend_device)(Backend*) = required("ggml_backend_get_device");
    std::size_t (*buffer_size)(Buffer*) = required("ggml_backend_buffer_get_size");
    char* (*buffer_base)(Buffer*) = required("ggml_backend_buffer_get_base");
    BufferType* (*buffer_type)(Buffer*) = required("ggml_backend_buffer_get_type");
    bool (*is_multi_buffer)(Buffer*) = required("ggml_backend_buffer_is_multi_buffer",
                                                [](Buffer*) { return false; });
    bool (*type_is_host)(BufferType*) = required("ggml_backend_buft_is_host");
    Device* (*type_device)(BufferType*) = required("ggml_backend_buft_get_device");
    DeviceType (*device_type)(Device*) = required("ggml_backend_dev_type");
    Registry* (*device_registry)(Device*) = required("ggml_backend_dev_backend_reg");

    // Null in older builds.
    const char* (*version)() = optional("ggml_version");
    bool (*is_meta_backend)(Backend*) = optional("ggml_backend_is_meta");
    bool (*is_meta_buffer)(Buffer*) = optional("ggml_backend_buffer_is_meta");
    std::size_t (*meta_child_count)(Backend*) = optional("ggml_backend_meta_n_backends");
    Backend* (*meta_child)(Backend*, std::size_t) = optional("ggml_backend_meta_simple_backend");

    // The flag came with this function. Before it, every node of a graph ran.
    bool flags_computed_nodes = optional("ggml_build_forward_select").address != nullptr;
    Layout layout{};
    Word plugins_plain_clear = 0; // As in the layout, for the ggml that a static one's plugins use.

    const char* backend_name(Backend* backend) const { return name_of(backend, Slot::BackendName); }
    const char* type_name(BufferType* type) const { return name_of(type, Slot::TypeName); }
    const char* device_name(Device* device) const { return name_of(device, Slot::DeviceName); }
    const char* registry_name(Registry* one) const { return name_of(one, Slot::RegistryName); }

    BufferUsage buffer_usage(Buffer* buffer) const {
        return static_cast<BufferUsage>(Layout::field(buffer, layout.buffer_usage));
    }

    bool is_plain(Buffer* buffer) const {
        const Word clear = layout.get(buffer, Slot::Clear);
        return clear != 0 && (clear == layout.plain_buffer_clear || clear == plugins_plain_clear);
    }

    // Binds to the ggml that `caller` uses. Returns an empty string, or why it cannot be used.
    std::string load(const void* caller) {
        // A function that nobody interposes leads to ggml itself, not to another preloaded library.
        *this = Api(Library::of("ggml_tensor_overhead", caller));
        if (library.linked_in != nullptr && !library.linked_in->problem.empty()) {
            return library.linked_in->problem;
        }
        if (library.linked_in == nullptr && library.handle == nullptr) {
            return "ggml's functions are not in a shared library";
        }
        return missing != nullptr ? problem() : probe_layout(library, layout);
    }

  private:
    const char* name_of(void* object, Slot slot) const {
        return reinterpret_cast<const char*>(layout.call(object, slot, {{to_word(object)}}));
    }
};

} // namespace hazard::ggml
