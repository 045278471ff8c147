// The few ggml structures that are read directly. tests/programs/abi_check.cpp compares them with
// ggml's headers, and the layout probe checks them against the running library.
#pragma once

#include "common/arguments.h"

namespace hazard::ggml {

constexpr int kMaxDimensions = 4;
constexpr int kMaxSources = 10;
constexpr std::size_t kMinNameSize = 64;
constexpr std::size_t kMaxTensorSize = 512;
constexpr std::int32_t kComputeFlag = 16;
constexpr int kTypeInt32 = 26;
constexpr int kTypeInt64 = 27;

// Each of these starts with a table of function pointers whose layout differs between builds.
struct Backend;
struct Buffer;
struct BufferType;
struct Device;
struct Registry;

struct Context;

enum class BufferUsage : int { Any = 0, Weights = 1, Compute = 2 };
enum class DeviceType : int { Cpu = 0, Gpu = 1, IntegratedGpu = 2 };

// The start of ggml_tensor. The name's size is a build option, so the real struct is longer.
struct Tensor {
    int type;
    Buffer* buffer;
    std::int64_t extent[kMaxDimensions];
    std::size_t stride[kMaxDimensions];
    int op;
    std::int32_t op_parameters[16];
    std::int32_t flags;
    Tensor* sources[kMaxSources];
    Tensor* viewed;
    std::size_t view_offset;
    char* data;
    char name[kMinNameSize];

    const Tensor& root() const { return viewed != nullptr ? *viewed : *this; }
    bool holds_indices() const { return type == kTypeInt32 || type == kTypeInt64; }
    Buffer* storage() const { return root().buffer; }
    std::int64_t elements() const { return extent[0] * extent[1] * extent[2] * extent[3]; }
};

// Room for a whole tensor of any build.
struct PaddedTensor {
    Tensor tensor;
    char rest[kMaxTensorSize - sizeof(Tensor)];
};

// The start of ggml_cgraph. It is used only where the linker has dropped its functions.
struct Graph {
    int capacity;
    int node_count;
    int leaf_count;
    Tensor** nodes;
};

struct Event {
    Device* device;
    void* context;
};

struct ContextParameters {
    std::size_t memory_size;
    void* memory;
    bool no_alloc;
};

// The start of ggml_backend_dev_props. The capabilities follow at an offset that varies.
struct DeviceProperties {
    const char* name;
    const char* description;
    std::size_t memory_free;
    std::size_t memory_total;
    DeviceType type;
};

struct DeviceCapabilities {
    bool asynchronous;
    bool host_buffer;
    bool buffer_from_host_pointer;
    bool events;
};

// Longer than any real interface table. Passed by value, it lands where a shorter one would.
struct FunctionTable {
    Word slots[32];
};

using BufferInit = Buffer*(BufferType*, FunctionTable, void* context, std::size_t size);

enum class Direction { ToTensor, ToHost };

// Arguments of the set and get slots. The last three are passed to the 2d forms only.
struct TransferArguments {
    void* self;
    Tensor* tensor;
    char* host;
    std::size_t offset;
    std::size_t size;
    std::size_t rows;
    std::size_t tensor_stride;
    std::size_t host_stride;

    static TransferArguments from(const Arguments& arguments, bool strided) {
        auto transfer = arguments.as<TransferArguments>();
        if (!strided) {
            transfer.rows = 1;
            transfer.tensor_stride = transfer.host_stride = 0;
        }
        return transfer;
    }

    std::size_t host_span() const { return (rows - 1) * host_stride + size; }
};

struct BatchTransferArguments {
    Buffer* self;
    Tensor* const* tensors;
    char* const* hosts;
    const std::size_t* offsets;
    const std::size_t* sizes;
    std::size_t count;

    TransferArguments at(std::size_t index) const {
        return {self, tensors[index], hosts[index], offsets[index], sizes[index], 1, 0, 0};
    }
};

} // namespace hazard::ggml
