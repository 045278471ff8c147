// Devices: choosing one, and what each says about itself.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "sim/runtime/api/api.h"

namespace hazard::standin {
namespace {

constexpr int kNone = -1;

// Where a field is in each generation of the device properties. HIP 6 extends CUDA 12's.
struct Offsets {
    int cuda12, cuda13, hip5;
};

struct Layout {
    std::size_t size;
    int Offsets::* generation;
    int uuid, total_memory, architecture;
};

constexpr Layout kCuda12{1032, &Offsets::cuda12, 256, 288, kNone};
constexpr Layout kCuda13{1008, &Offsets::cuda13, 256, 288, kNone};
constexpr Layout kHip5{792, &Offsets::hip5, kNone, 256, 396};
constexpr Layout kHip6{1472, &Offsets::cuda12, 256, 288, 1160};

// An integer that a device reports, both as an attribute and among its properties.
struct Fact {
    int cuda_attribute;
    int hip_attribute;
    Offsets offsets;
    int value;
};

constexpr int kSharedMemory = 48 << 10;
constexpr int kMaxGrid = 65535;
constexpr int kMajor = kIsHip ? 11 : 8;
constexpr int kMinor = kIsHip ? 5 : 6;

using Uuid = std::array<char, 16>;

// The attribute numbers are the driver's too. A size_t field takes the value in its low half.
std::vector<Fact> facts_of(const Runtime& runtime, int device) {
    return {
        {8, 74, {296, 296, 264}, kSharedMemory}, // sharedMemPerBlock
        {12, 71, {304, 304, 272}, 64 << 10},     // regsPerBlock
        {10, 87, {308, 308, 276}, 32},           // warpSize
        {1, 56, {320, 320, 280}, 1024},          // maxThreadsPerBlock
        {2, 26, {324, 324, 284}, 1024},          // maxThreadsDim, three values
        {3, 27, {328, 328, 288}, 1024},
        {4, 28, {332, 332, 292}, 64},
        {5, 29, {336, 336, 296}, 0x7fffffff}, // maxGridSize, three values
        {6, 30, {340, 340, 300}, kMaxGrid},
        {7, 31, {344, 344, 304}, kMaxGrid},
        {75, 23, {360, 360, 328}, kMajor},              // major
        {76, 61, {364, 364, 332}, kMinor},              // minor
        {16, 63, {388, 384, 336}, 32},                  // multiProcessorCount
        {18, 16, {396, 388, 652}, runtime.integrated},  // integrated
        {19, 3, {400, 392, 388}, 1},                    // canMapHostMemory
        {33, 67, {584, 568, 368}, device + 1},          // pciBusID
        {41, 85, {604, 588, kNone}, 1},                 // unifiedAddressing
        {39, 57, {624, 604, 344}, 1536},                // maxThreadsPerMultiProcessor
        {83, 24, {652, 636, 772}, 1},                   // managedMemory
        {89, 9, {676, 656, 780}, 1},                    // concurrentManagedAccess
        {95, 10, {688, 668, 656}, 1},                   // cooperativeLaunch
        {97, 75, {696, 672, kNone}, 2 * kSharedMemory}, // sharedMemPerBlockOptin
        {115, 88, {kNone, kNone, kNone}, 1},            // memoryPoolsSupported
        {102, 89, {kNone, kNone, kNone}, 1},            // virtual memory management
    };
}

const char* device_name(const Runtime& runtime) {
    if (!kIsHip) {
        return "Stand-in CUDA GPU";
    }
    return runtime.integrated ? "Stand-in HIP APU" : "Stand-in HIP GPU";
}

void write_properties(const Runtime& runtime, char* properties, int device, const Layout& layout) {
    const auto put = [properties](int offset, const auto& value) {
        if (offset != kNone) {
            std::memcpy(properties + offset, &value, sizeof(value));
        }
    };
    runtime.check_device(device);
    std::memset(&at(properties), 0, layout.size);
    std::strcpy(properties, device_name(runtime));
    put(layout.uuid, device + 1);
    put(layout.total_memory, kDeviceMemory);
    put(layout.architecture, runtime.integrated ? "gfx1151" : "gfx1100");
    for (const Fact& fact : facts_of(runtime, device)) {
        put(fact.offsets.*layout.generation, fact.value);
    }
}

int attribute_of(const Runtime& runtime, int attribute, int device) {
    runtime.check_device(device);
    require(attribute >= 0);
    for (const Fact& fact : facts_of(runtime, device)) {
        if (attribute == (kIsHip ? fact.hip_attribute : fact.cuda_attribute)) {
            return fact.value;
        }
    }
    return 0;
}

void write_name(const Runtime& runtime, char* name, int size, int device) {
    runtime.check_device(device);
    require(size > 0);
    std::snprintf(&at(name), static_cast<std::size_t>(size), "%s", device_name(runtime));
}

void measure_memory(const Runtime& runtime, std::size_t* free_bytes, std::size_t* total_bytes) {
    const std::size_t used = runtime.memory.bytes_on(current_context().device);
    at(free_bytes) = kDeviceMemory - std::min(used, kDeviceMemory);
    at(total_bytes) = kDeviceMemory;
}

int checked_device(const Runtime& runtime, int device) {
    runtime.check_device(device);
    return device;
}

} // namespace

QUERY_CALL(GetDeviceCount, (int* count), { at(count) = runtime.devices; })
QUERY_CALL(GetDevice, (int* device), { at(device) = this_thread.device; })
QUERY_CALL(SetDevice, (int device),
           { adopt_context(runtime.contexts.primary(checked_device(runtime, device))); })
CALL(SetDeviceFlags, (unsigned flags), { current_context().flags = flags; })
CALL(GetDeviceFlags, (unsigned* flags), { at(flags) = current_context().flags; })

CALL(DeviceSynchronize, (), { runtime.synchronize(this_thread.device); })
CALL(DeviceReset, (), { runtime.streams.synchronize_device(this_thread.device); })

COMMON_CALL(DeviceGetAttribute, (int* value, int attribute, int device),
            { at(value) = attribute_of(runtime, attribute, device); })

COMMON_CALL(DeviceGetPCIBusId, (char* text, int size, int device), {
    runtime.check_device(device);
    require(size > 0);
    std::snprintf(&at(text), static_cast<std::size_t>(size), "0000:%02x:00.0", device + 1);
})

CALL(MemGetInfo, (std::size_t* free_bytes, std::size_t* total_bytes),
     { measure_memory(runtime, free_bytes, total_bytes); })
CU_CALL(MemGetInfo_v2, (std::size_t* free_bytes, std::size_t* total_bytes),
        { measure_memory(runtime, free_bytes, total_bytes); })

COMMON_CALL(DeviceCanAccessPeer, (int* can, int device, int peer),
            { at(can) = checked_device(runtime, device) != checked_device(runtime, peer); })

CALL(DeviceEnablePeerAccess, (int peer, unsigned), { runtime.enable_peer(peer); })
CALL(DeviceDisablePeerAccess, (int peer), { runtime.disable_peer(peer); })

EARLY_CU_CALL(Init, (unsigned flags), {
    require(flags == 0);
    runtime.started = true;
})

CU_CALL(DeviceGetCount, (int* count), { at(count) = runtime.devices; })
DRIVER_CALL(DeviceGet, , (int* device, int index), { at(device) = checked_device(runtime, index); })
DRIVER_CALL(DeviceGetName, , (char* name, int size, int device),
            { write_name(runtime, name, size, device); })

DRIVER_CALL(DeviceTotalMem, _v2, (std::size_t* size, int device), {
    runtime.check_device(device);
    at(size) = kDeviceMemory;
})

REVISED_DRIVER_CALL(DeviceGetUuid, (Uuid * uuid, int device),
                    { at(uuid) = {static_cast<char>(checked_device(runtime, device) + 1)}; })

DRIVER_CALL(DeviceComputeCapability, , (int* major, int* minor, int device), {
    runtime.check_device(device);
    at(major) = kMajor;
    at(minor) = kMinor;
})

COMMON_CALL(ProfilerStart, (), {})
COMMON_CALL(ProfilerStop, (), {})

#ifdef HAZARD_HIP
DEFINE(hipGetDevicePropertiesR0600, (char* properties, int device),
       { write_properties(runtime, properties, device, kHip6); })
DEFINE(hipGetDeviceProperties, (char* properties, int device),
       { write_properties(runtime, properties, device, kHip5); })
DEFINE(hipInit, (unsigned), {})
#else
DEFINE(cudaGetDeviceProperties_v2, (char* properties, int device),
       { write_properties(runtime, properties, device, kCuda12); })
DEFINE(cudaGetDeviceProperties, (char* properties, int device),
       { write_properties(runtime, properties, device, kCuda13); })
#endif

} // namespace hazard::standin
