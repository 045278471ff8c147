// Compiles only if the recorder's declarations agree with ggml's headers.
#include <cstdio>

#include "common/ggml_types.h"
#include "ggml-backend.h"
#include "ggml.h"

namespace own = hazard::ggml;

#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
    static_assert(offsetof(own::ours, our_field) == offsetof(theirs, their_field) &&               \
                  sizeof(own::ours::our_field) == sizeof(theirs::their_field))

SAME_FIELD(Tensor, type, ggml_tensor, type);
SAME_FIELD(Tensor, buffer, ggml_tensor, buffer);
SAME_FIELD(Tensor, extent, ggml_tensor, ne);
SAME_FIELD(Tensor, stride, ggml_tensor, nb);
SAME_FIELD(Tensor, op, ggml_tensor, op);
SAME_FIELD(Tensor, flags, ggml_tensor, flags);
SAME_FIELD(Tensor, sources, ggml_tensor, src);
SAME_FIELD(Tensor, viewed, ggml_tensor, view_src);
SAME_FIELD(Tensor, data, ggml_tensor, data);
SAME_FIELD(Tensor, name, ggml_tensor, name);
SAME_FIELD(ContextParameters, memory_size, ggml_init_params, mem_size);
SAME_FIELD(ContextParameters, memory, ggml_init_params, mem_buffer);
SAME_FIELD(ContextParameters, no_alloc, ggml_init_params, no_alloc);
SAME_FIELD(DeviceProperties, name, ggml_backend_dev_props, name);
SAME_FIELD(DeviceProperties, description, ggml_backend_dev_props, description);
SAME_FIELD(DeviceProperties, memory_free, ggml_backend_dev_props, memory_free);
SAME_FIELD(DeviceProperties, memory_total, ggml_backend_dev_props, memory_total);
SAME_FIELD(DeviceProperties, type, ggml_backend_dev_props, type);
SAME_FIELD(DeviceCapabilities, asynchronous, ggml_backend_dev_caps, async);
SAME_FIELD(DeviceCapabilities, host_buffer, ggml_backend_dev_caps, host_buffer);
SAME_FIELD(DeviceCapabilities, buffer_from_host_pointer, ggml_backend_dev_caps,
           buffer_from_host_ptr);
SAME_FIELD(DeviceCapabilities, events, ggml_backend_dev_caps, events);
static_assert(sizeof(ggml_tensor) <= own::kMaxTensorSize);
static_assert(own::kTypeInt32 == GGML_TYPE_I32 && own::kTypeInt64 == GGML_TYPE_I64);
static_assert(int(own::BufferUsage::Weights) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
static_assert(int(own::BufferUsage::Compute) == GGML_BACKEND_BUFFER_USAGE_COMPUTE);
static_assert(int(own::DeviceType::Cpu) == GGML_BACKEND_DEVICE_TYPE_CPU);
static_assert(int(own::DeviceType::Gpu) == GGML_BACKEND_DEVICE_TYPE_GPU);

#if __has_include("ggml-backend-impl.h")
#include "ggml-backend-impl.h"
#pragma GCC diagnostic ignored "-Wunused-function"
#include "ggml-impl.h"

SAME_FIELD(Graph, node_count, ggml_cgraph, n_nodes);
SAME_FIELD(Graph, nodes, ggml_cgraph, nodes);
SAME_FIELD(Event, device, ggml_backend_event, device);
static_assert(own::kComputeFlag == GGML_TENSOR_FLAG_COMPUTE);
static_assert(sizeof(ggml_backend_buffer_i) <= sizeof(own::FunctionTable));
#endif

int main() {
    std::puts("agrees");
}
