// A backend that the recorder has never heard of, loaded as a plugin. It computes nothing. Every
// buffer has the same made-up base, a free waits for nothing, and it prints its own call counts.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>

#include "ggml-backend-impl.h"

namespace {

struct Counts : std::map<std::string, int> {
    ~Counts() {
        for (const auto& [operation, count] : *this) {
            std::printf("%s %d\n", operation.c_str(), count);
        }
    }
} counts;

// With AS_VULKAN set, it goes by that name, and its GPU is "integrated" or else discrete.
const char* const as_vulkan = std::getenv("AS_VULKAN");
const bool is_vulkan = as_vulkan != nullptr;

ggml_backend_reg registry;
ggml_backend_device device;
ggml_backend_buffer_type memory;

template <class Object> const char* name(Object) {
    return is_vulkan ? "Vulkan" : "Novel";
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_i table{};
    table.free_buffer = [](ggml_backend_buffer_t) { ++counts["buffer_free"]; };
    table.get_base = [](ggml_backend_buffer_t) { return reinterpret_cast<void*>(0x1000); };
    table.set_tensor = [](auto...) { ++counts["tensor_set"]; };
    table.get_tensor = [](auto...) { ++counts["tensor_get"]; };
    table.clear = [](auto...) { ++counts["buffer_clear"]; };
    return ggml_backend_buffer_init(type, table, nullptr, size);
}

ggml_status compute(ggml_backend_t, ggml_cgraph* graph) {
    ++counts["graph_launch"];
    if (ggml_graph_n_nodes(graph) == 0) {
        throw std::runtime_error("thrown by the backend");
    }
    return GGML_STATUS_SUCCESS;
}

ggml_backend_t new_backend(ggml_backend_dev_t, const char*) {
    static ggml_guid guid = {1};
    ggml_backend_i table{};
    table.get_name = name;
    table.free = [](ggml_backend_t backend) { delete backend; };
    table.set_tensor_async = [](auto...) { ++counts["tensor_set_async"]; };
    table.synchronize = [](ggml_backend_t) { ++counts["synchronize"]; };
    table.graph_compute = compute;
    return new ggml_backend{&guid, table, &device, nullptr};
}

} // namespace

extern "C" ggml_backend_reg_t ggml_backend_init() {
    memory.iface.get_name = name;
    memory.iface.alloc_buffer = allocate;
    memory.iface.get_alignment = [](ggml_backend_buffer_type_t) { return size_t{32}; };
    memory.device = &device;
    device.iface.get_name = name;
    device.iface.get_description = name;
    device.iface.get_type = [](ggml_backend_dev_t) {
        const bool is_integrated = is_vulkan && std::string(as_vulkan) == "integrated";
        return is_integrated ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
    };
    device.iface.init_backend = new_backend;
    device.iface.get_buffer_type = [](ggml_backend_dev_t) { return &memory; };
    device.iface.get_host_buffer_type = [](ggml_backend_dev_t) {
        return ggml_backend_cpu_buffer_type();
    };
    device.reg = &registry;
    registry.api_version = GGML_BACKEND_API_VERSION;
    registry.iface.get_name = name;
    registry.iface.get_device_count = [](ggml_backend_reg_t) { return size_t{1}; };
    registry.iface.get_device = [](ggml_backend_reg_t, size_t) { return &device; };
    return &registry;
}
