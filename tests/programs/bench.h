// A few buffers and tensors on ggml's first GPUs, for the scenarios to race on.
#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml.h"

constexpr int kCount = 64;
constexpr size_t kBytes = kCount * sizeof(float);

inline ggml_backend_dev_t gpu_device(size_t wanted) {
    for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
        ggml_backend_dev_t device = ggml_backend_dev_get(index);
        const bool is_plugin = std::string(ggml_backend_dev_name(device)) == "Vulkan";
        if ((is_plugin || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_GPU) &&
            wanted-- == 0) {
            return device;
        }
    }
    std::abort();
}

struct Bench {
    ggml_context* context = ggml_init({16 << 20, nullptr, true});
    ggml_backend_dev_t device = gpu_device(0);
    ggml_backend_t gpu = ggml_backend_dev_init(device, nullptr);
    ggml_backend_buffer_type_t on_device = ggml_backend_dev_buffer_type(device);
    ggml_backend_buffer_type_t pinned = ggml_backend_dev_host_buffer_type(device);
    std::vector<float> ordinary = std::vector<float>(kCount, 1.0f);

    // Gives the tensor a buffer of its own, filled with zeros.
    ggml_tensor* place(ggml_tensor* tensor, ggml_backend_buffer_type_t type, const char* name) {
        ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(type, ggml_nbytes(tensor));
        ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
        ggml_backend_buffer_clear(buffer, 0);
        return ggml_set_name(tensor, name);
    }

    ggml_tensor* vector(ggml_backend_buffer_type_t type, const char* name) {
        return place(ggml_new_tensor_1d(context, GGML_TYPE_F32, kCount), type, name);
    }

    ggml_cgraph* graph_of(ggml_tensor* result) {
        ggml_cgraph* graph = ggml_new_graph_custom(context, 16, false);
        ggml_build_forward_expand(graph, result);
        return graph;
    }

    // Launches output = 2 * input, and does not wait.
    ggml_tensor* launch(ggml_backend_t backend, ggml_tensor* input,
                        ggml_backend_buffer_type_t type) {
        ggml_tensor* output = place(ggml_scale(context, input, 2.0f), type, "output");
        ggml_cgraph* graph = ggml_new_graph_custom(context, 16, false);
        // The first marks the node as computed. The second leaves out what its input came from.
        graph_of(output);
        ggml_graph_add_node(graph, output);
        ggml_backend_graph_compute_async(backend, graph);
        return output;
    }

    ggml_tensor* launch(ggml_tensor* input) { return launch(gpu, input, on_device); }
};
