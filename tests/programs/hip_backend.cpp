// A ggml backend over the HIP API, with ggml-hip's names, that orders work as ggml-hip does. Its
// kernels have no code, so it needs no HIP compiler and runs only on a stand-in runtime.
// Preload it: it registers itself.
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include "ggml-backend-impl.h"

#define CHECK(call) GGML_ASSERT((call) == hipSuccess)

namespace {

struct Gpu {
    int index;
    std::string name;
    hipDeviceProp_t properties;
    ggml_backend_device device;
    ggml_backend_buffer_type memory;
};

struct Queue {
    hipStream_t stream;
    hipEvent_t copied;
};

// ggml may call in from its static destructors, so these have none.
auto& gpus = *new std::deque<Gpu>;
ggml_backend_reg registry;
ggml_backend_buffer_type pinned_memory;

Gpu& gpu_of(ggml_backend_dev_t device) {
    return *static_cast<Gpu*>(device->context);
}

void select(ggml_backend_dev_t device) {
    CHECK(hipSetDevice(gpu_of(device).index));
}

// Makes the backend's device current, too.
Queue& queue_of(ggml_backend_t backend) {
    select(backend->device);
    return *static_cast<Queue*>(backend->context);
}

char* address(const ggml_tensor* tensor, size_t offset = 0) {
    return static_cast<char*>(tensor->data) + offset;
}

// Null unless the tensor is in a GPU's own memory.
Gpu* owner(const ggml_tensor* tensor) {
    const ggml_backend_buffer_t buffer = (tensor->view_src ? tensor->view_src : tensor)->buffer;
    for (Gpu& gpu : gpus) {
        if (buffer->buft == &gpu.memory) {
            return &gpu;
        }
    }
    return nullptr;
}

void enqueue_copy(const ggml_tensor* from, ggml_tensor* to, hipStream_t stream) {
    const size_t size = ggml_nbytes(from);
    if (owner(from) == owner(to)) {
        CHECK(hipMemcpyAsync(to->data, from->data, size, hipMemcpyDeviceToDevice, stream));
    } else {
        const int source = owner(from)->index;
        CHECK(hipMemcpyPeerAsync(to->data, owner(to)->index, from->data, source, size, stream));
    }
}

// Only their addresses matter.
void node_kernel(void*) {}
void all_reduce_kernel(void*, void*) {}

template <class... Pointers>
void launch(hipStream_t stream, void (*kernel)(Pointers...), Pointers... pointers) {
    void* arguments[] = {&pointers...};
    CHECK(hipLaunchKernel(reinterpret_cast<void*>(kernel), dim3(1), dim3(1), arguments, 0, stream));
}

// Buffers. Their transfers block, but use the per-thread stream: they do not wait for a graph.

template <class Enqueue> void blocking(ggml_backend_buffer_t buffer, Enqueue enqueue) {
    select(buffer->buft->device);
    enqueue(hipStreamPerThread);
    CHECK(hipStreamSynchronize(hipStreamPerThread));
}

void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data, size_t offset,
                size_t size) {
    blocking(buffer, [&](hipStream_t stream) {
        CHECK(hipMemcpyAsync(address(tensor, offset), data, size, hipMemcpyHostToDevice, stream));
    });
}

void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data, size_t offset,
                size_t size) {
    blocking(buffer, [&](hipStream_t stream) {
        CHECK(hipMemcpyAsync(data, address(tensor, offset), size, hipMemcpyDeviceToHost, stream));
    });
}

void fill(ggml_backend_buffer_t buffer, void* start, uint8_t value, size_t size) {
    blocking(buffer,
             [&](hipStream_t stream) { CHECK(hipMemsetAsync(start, value, size, stream)); });
}

bool copy_tensor(ggml_backend_buffer_t buffer, const ggml_tensor* from, ggml_tensor* to) {
    if (owner(from) == nullptr) {
        return false;
    }
    blocking(buffer, [&](hipStream_t stream) { enqueue_copy(from, to, stream); });
    return true;
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_i table{};
    table.free_buffer = [](ggml_backend_buffer_t buffer) { CHECK(hipFree(buffer->context)); };
    table.get_base = [](ggml_backend_buffer_t buffer) { return buffer->context; };
    table.memset_tensor = [](auto buffer, auto tensor, uint8_t value, size_t offset, size_t bytes) {
        fill(buffer, address(tensor, offset), value, bytes);
    };
    table.set_tensor = set_tensor;
    table.get_tensor = get_tensor;
    table.cpy_tensor = copy_tensor;
    table.clear = [](ggml_backend_buffer_t buffer, uint8_t value) {
        fill(buffer, buffer->context, value, buffer->size);
    };
    void* base = nullptr;
    select(type->device);
    CHECK(hipMalloc(&base, size));
    return ggml_backend_buffer_init(type, table, base, size);
}

ggml_backend_buffer_t allocate_pinned(ggml_backend_buffer_type_t type, size_t size) {
    void* base = nullptr;
    CHECK(hipHostMalloc(&base, size, hipHostMallocDefault));
    const ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(base, size);
    buffer->buft = type;
    buffer->iface.free_buffer = [](ggml_backend_buffer_t own) { CHECK(hipHostFree(own->context)); };
    return buffer;
}

// Backends. Each has one non-blocking stream.

void upload(ggml_backend_t backend, ggml_tensor* tensor, const void* data, size_t offset,
            size_t size) {
    const hipStream_t stream = queue_of(backend).stream;
    CHECK(hipMemcpyAsync(address(tensor, offset), data, size, hipMemcpyHostToDevice, stream));
}

void download(ggml_backend_t backend, const ggml_tensor* tensor, void* data, size_t offset,
              size_t size) {
    const hipStream_t stream = queue_of(backend).stream;
    CHECK(hipMemcpyAsync(data, address(tensor, offset), size, hipMemcpyDeviceToHost, stream));
}

bool holds(ggml_backend_t backend, const ggml_tensor* tensor) {
    return owner(tensor) != nullptr && backend->device == &owner(tensor)->device;
}

// The copy runs on the source's stream, and the destination's waits for it.
bool copy_async(ggml_backend_t source, ggml_backend_t target, const ggml_tensor* from,
                ggml_tensor* to) {
    if (!holds(source, from) || !holds(target, to)) {
        return false;
    }
    const Queue& queue = queue_of(source);
    enqueue_copy(from, to, queue.stream);
    if (source != target) {
        CHECK(hipEventRecord(queue.copied, queue.stream));
        CHECK(hipStreamWaitEvent(queue_of(target).stream, queue.copied, 0));
    }
    return true;
}

// With INSIDE_GRAPH set, a graph's first kernel is followed by a call that orders it, and no more.
void interrupt_graph(const Queue& queue, const std::string& how) {
    launch<void*>(queue.stream, node_kernel, nullptr);
    if (how == "free") {
        void* scratch = nullptr;
        CHECK(hipMalloc(&scratch, 1));
        CHECK(hipFree(scratch));
    } else if (how == "thread") {
        std::thread([] { CHECK(hipDeviceSynchronize()); }).join();
    } else {
        CHECK(hipEventRecord(queue.copied, queue.stream));
        CHECK(hipStreamWaitEvent(hipStreamPerThread, queue.copied, 0));
    }
}

ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    const hipStream_t stream = queue_of(backend).stream;
    if (const char* how = std::getenv("INSIDE_GRAPH")) {
        interrupt_graph(queue_of(backend), how);
    }
    for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
        launch(stream, node_kernel, ggml_graph_node(graph, index)->data);
    }
    return GGML_STATUS_SUCCESS;
}

hipEvent_t event_of(ggml_backend_event_t event) {
    return static_cast<hipEvent_t>(event->context);
}

void free_backend(ggml_backend_t backend) {
    const Queue* queue = &queue_of(backend);
    CHECK(hipEventDestroy(queue->copied));
    CHECK(hipStreamDestroy(queue->stream));
    delete queue;
    delete backend;
}

ggml_backend_t new_backend(ggml_backend_dev_t device, const char*) {
    static ggml_guid guid = {2};
    ggml_backend_i table{};
    table.get_name = [](ggml_backend_t backend) { return gpu_of(backend->device).name.c_str(); };
    table.free = free_backend;
    table.set_tensor_async = upload;
    table.get_tensor_async = download;
    table.cpy_tensor_async = copy_async;
    table.synchronize = [](auto backend) { CHECK(hipStreamSynchronize(queue_of(backend).stream)); };
    table.graph_compute = compute;
    table.event_record = [](ggml_backend_t backend, ggml_backend_event_t event) {
        CHECK(hipEventRecord(event_of(event), queue_of(backend).stream));
    };
    table.event_wait = [](ggml_backend_t backend, ggml_backend_event_t event) {
        CHECK(hipStreamWaitEvent(queue_of(backend).stream, event_of(event), 0));
    };
    auto* queue = new Queue;
    select(device);
    CHECK(hipStreamCreateWithFlags(&queue->stream, hipStreamNonBlocking));
    CHECK(hipEventCreateWithFlags(&queue->copied, hipEventDisableTiming));
    return new ggml_backend{&guid, table, device, queue};
}

// The all-reduce of `-sm tensor`. Like ggml's own, its kernels meet without any call that shows it.

using Communicator = std::vector<ggml_backend_t>;

void* new_communicator(ggml_backend_t* backends, size_t count) {
    return new Communicator(backends, backends + count);
}

void free_communicator(void* communicator) {
    delete static_cast<Communicator*>(communicator);
}

bool all_reduce(void* communicator, ggml_tensor** tensors) {
    for (const ggml_backend_t backend : *static_cast<Communicator*>(communicator)) {
        void* data = (*tensors++)->data;
        launch(queue_of(backend).stream, all_reduce_kernel, data, data);
    }
    return true;
}

void* find_procedure(ggml_backend_reg_t, const char* name) {
    const std::pair<const char*, void*> procedures[] = {
        {"ggml_backend_comm_init", reinterpret_cast<void*>(new_communicator)},
        {"ggml_backend_comm_free", reinterpret_cast<void*>(free_communicator)},
        {"ggml_backend_comm_allreduce_tensor", reinterpret_cast<void*>(all_reduce)},
    };
    for (const auto& [known, procedure] : procedures) {
        if (std::strcmp(name, known) == 0) {
            return procedure;
        }
    }
    return nullptr;
}

// Devices.

void get_memory(ggml_backend_dev_t device, size_t* free_bytes, size_t* total_bytes) {
    select(device);
    CHECK(hipMemGetInfo(free_bytes, total_bytes));
}

enum ggml_backend_dev_type get_type(ggml_backend_dev_t device) {
    const bool integrated = gpu_of(device).properties.integrated;
    return integrated ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
}

void get_properties(ggml_backend_dev_t device, ggml_backend_dev_props* properties) {
    *properties = {};
    properties->name = gpu_of(device).name.c_str();
    properties->description = gpu_of(device).properties.name;
    properties->type = get_type(device);
    properties->caps.async = properties->caps.host_buffer = properties->caps.events = true;
    get_memory(device, &properties->memory_free, &properties->memory_total);
}

bool supports_memory(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    const Gpu& gpu = gpu_of(device);
    return type == &gpu.memory || (type == &pinned_memory && gpu.properties.integrated);
}

ggml_backend_event_t new_event(ggml_backend_dev_t device) {
    hipEvent_t event = nullptr;
    select(device);
    CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    return new ggml_backend_event{device, event};
}

ggml_backend_device_i device_table() {
    ggml_backend_device_i table{};
    table.get_name = [](auto device) { return gpu_of(device).name.c_str(); };
    table.get_description = [](auto device) -> const char* {
        return gpu_of(device).properties.name;
    };
    table.get_memory = get_memory;
    table.get_type = get_type;
    table.get_props = get_properties;
    table.init_backend = new_backend;
    table.get_buffer_type = [](auto device) { return &gpu_of(device).memory; };
    table.get_host_buffer_type = [](auto) { return &pinned_memory; };
    table.supports_op = [](auto...) { return true; };
    table.supports_buft = supports_memory;
    table.event_new = new_event;
    table.event_free = [](ggml_backend_dev_t, ggml_backend_event_t event) {
        CHECK(hipEventDestroy(event_of(event)));
        delete event;
    };
    table.event_synchronize = [](auto, auto event) { CHECK(hipEventSynchronize(event_of(event))); };
    return table;
}

void add_gpu(int index) {
    Gpu& gpu = gpus.emplace_back();
    gpu.index = index;
    gpu.name = "ROCm" + std::to_string(index);
    CHECK(hipGetDeviceProperties(&gpu.properties, index));
    gpu.device = {device_table(), &registry, &gpu};
    gpu.memory.iface.get_name = [](auto type) { return gpu_of(type->device).name.c_str(); };
    gpu.memory.iface.alloc_buffer = allocate;
    gpu.memory.iface.get_alignment = [](auto) { return size_t{128}; };
    gpu.memory.device = &gpu.device;
}

bool register_backend() {
    int count = 0;
    CHECK(hipGetDeviceCount(&count));
    for (int index = 0; index < count; ++index) {
        add_gpu(index);
    }
    pinned_memory = {ggml_backend_cpu_buffer_type()->iface, &gpus.front().device, nullptr};
    pinned_memory.iface.get_name = [](auto) { return "ROCm_Host"; };
    pinned_memory.iface.alloc_buffer = allocate_pinned;
    registry.api_version = GGML_BACKEND_API_VERSION;
    registry.iface.get_name = [](auto) { return "ROCm"; };
    registry.iface.get_device_count = [](auto) { return gpus.size(); };
    registry.iface.get_device = [](auto, size_t index) { return &gpus.at(index).device; };
    registry.iface.get_proc_address = find_procedure;
    ggml_backend_register(&registry);
    return true;
}

const bool registered = register_backend();

} // namespace
