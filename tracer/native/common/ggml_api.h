// The running ggml library: its public functions and its layout.
#pragma once

#include <string>
#include <vector>

#include "common/layout.h"

namespace hazard::ggml {

// FUNCTION(member, symbol, signature)
#define HAZARD_GGML_FUNCTIONS(FUNCTION)                                                            \
    FUNCTION(byte_count, "ggml_nbytes", std::size_t(const Tensor*))                                \
    FUNCTION(row_size, "ggml_row_size", std::size_t(int, std::int64_t))                            \
    FUNCTION(type_size, "ggml_type_size", std::size_t(int))                                        \
    FUNCTION(block_size, "ggml_blck_size", std::int64_t(int))                                      \
    FUNCTION(op_name, "ggml_op_name", const char*(int))                                            \
    FUNCTION(node_count, "ggml_graph_n_nodes", int(Graph*))                                        \
    FUNCTION(nodes, "ggml_graph_nodes", Tensor**(Graph*))                                          \
    FUNCTION(backend_name, "ggml_backend_name", const char*(Backend*))                             \
    FUNCTION(backend_device, "ggml_backend_get_device", Device*(Backend*))                         \
    FUNCTION(buffer_size, "ggml_backend_buffer_get_size", std::size_t(Buffer*))                    \
    FUNCTION(buffer_base, "ggml_backend_buffer_get_base", char*(Buffer*))                          \
    FUNCTION(buffer_usage, "ggml_backend_buffer_get_usage", BufferUsage(Buffer*))                  \
    FUNCTION(buffer_type, "ggml_backend_buffer_get_type", BufferType*(Buffer*))                    \
    FUNCTION(is_multi_buffer, "ggml_backend_buffer_is_multi_buffer", bool(Buffer*))                \
    FUNCTION(type_name, "ggml_backend_buft_name", const char*(BufferType*))                        \
    FUNCTION(type_is_host, "ggml_backend_buft_is_host", bool(BufferType*))                         \
    FUNCTION(type_device, "ggml_backend_buft_get_device", Device*(BufferType*))                    \
    FUNCTION(device_name, "ggml_backend_dev_name", const char*(Device*))                           \
    FUNCTION(device_type, "ggml_backend_dev_type", DeviceType(Device*))                            \
    FUNCTION(device_registry, "ggml_backend_dev_backend_reg", Registry*(Device*))                  \
    FUNCTION(registry_name, "ggml_backend_reg_name", const char*(Registry*))

// Null in older builds.
#define HAZARD_GGML_OPTIONAL_FUNCTIONS(FUNCTION)                                                   \
    FUNCTION(version, "ggml_version", const char*())                                               \
    FUNCTION(is_meta_backend, "ggml_backend_is_meta", bool(Backend*))                              \
    FUNCTION(is_meta_buffer, "ggml_backend_buffer_is_meta", bool(Buffer*))                         \
    FUNCTION(meta_backend_count, "ggml_backend_meta_n_backends", std::size_t(Backend*))            \
    FUNCTION(meta_backend_at, "ggml_backend_meta_simple_backend", Backend*(Backend*, std::size_t))

#define HAZARD_DECLARE_FUNCTION(member, symbol, ...)                                               \
    std::add_pointer_t<__VA_ARGS__> member = nullptr;

// Looks functions up in one library, and remembers the first required one that is missing.
class FunctionLoader {
  public:
    explicit FunctionLoader(void* library) : library_(library) {}

    template <class Function> void require(Function*& function, const char* symbol) {
        function = reinterpret_cast<Function*>(find(symbol));
        if (function == nullptr && problem_.empty()) {
            problem_ = std::string("this ggml is not recognised: it has no ") + symbol;
        }
    }

    template <class Function> void accept(Function*& function, const char* symbol) {
        function = reinterpret_cast<Function*>(find(symbol));
    }

    void* find(const char* symbol) const;
    const std::string& problem() const { return problem_; }

  private:
    void* library_;
    std::string problem_;
};

struct Api {
    HAZARD_GGML_FUNCTIONS(HAZARD_DECLARE_FUNCTION)
    HAZARD_GGML_OPTIONAL_FUNCTIONS(HAZARD_DECLARE_FUNCTION)

    void* library = nullptr;
    Layout layout{};
    bool flags_computed_nodes = false;

    // Binds to the ggml that `caller` uses. Returns an empty string, or why it cannot be used.
    std::string load(const void* caller);
};

} // namespace hazard::ggml
