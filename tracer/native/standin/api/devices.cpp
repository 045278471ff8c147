// Devices: choosing one, and what each says about itself.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "standin/api/api.h"

namespace hazard::standin {
namespace {

// CUDA 13 dropped fields from the middle of the properties. HIP 6 extends CUDA 12's.
enum class Layout { Cuda12, Cuda13, Hip };

constexpr int kNone = -1;

// An integer that a device reports: as an attribute, and at an offset in its properties.
struct Fact {
    int cuda_attribute;
    int hip_attribute;
    int offset;
    int cuda13_offset;
    int value;
};

constexpr int kSharedMemory = 48 << 10;
constexpr int kMaxGrid = 65535;

// The attribute numbers are the driver's too. A size_t field takes the value in its low half.
std::vector<Fact> facts_of(const Runtime& runtime, int device) {
    return {
        {8, 74, 296, 296, kSharedMemory},       // sharedMemPerBlock
        {12, kNone, 304, 304, 64 << 10},        // regsPerBlock
        {10, 87, 308, 308, 32},                 // warpSize
        {1, 56, 320, 320, 1024},                // maxThreadsPerBlock
        {2, 26, 324, 324, 1024},                // maxThreadsDim
        {3, 27, 328, 328, 1024},                //
        {4, 28, 332, 332, 64},                  //
        {5, 29, 336, 336, 0x7fffffff},          // maxGridSize
        {6, 30, 340, 340, kMaxGrid},            //
        {7, 31, 344, 344, kMaxGrid},            //
        {75, 23, 360, 360, kIsHip ? 11 : 8},    // major
        {76, 61, 364, 364, kIsHip ? 5 : 6},     // minor
        {16, 63, 388, 384, 32},                 // multiProcessorCount
        {18, 16, 396, 388, runtime.integrated}, // integrated
        {19, 3, 400, 392, 1},                   // canMapHostMemory
        {33, 67, 584, 568, device + 1},         // pciBusID
        {41, 85, 604, 588, 1},                  // unifiedAddressing
        {39, 57, 624, 604, 1536},               // maxThreadsPerMultiProcessor
        {83, 24, 652, 636, 1},                  // managedMemory
        {89, 9, 676, 656, 1},                   // concurrentManagedAccess
        {95, 10, 688, 668, 1},                  // cooperativeLaunch
        {97, 75, 696, 672, 2 * kSharedMemory},  // sharedMemPerBlockOptin
        {115, 88, kNone, kNone, 1},             // memoryPoolsSupported
        {102, 89, kNone, kNone, 1},             // virtual memory management
    };
}

const char* device_name(const Runtime& runtime) {
    if (!kIsHip) {
        return "Stand-in CUDA GPU";
    }
    return runtime.integrated ? "Stand-in HIP APU" : "Stand-in HIP GPU";
}

void write_properties(const Runtime& runtime, char* properties, int device, Layout layout) {
    constexpr std::size_t kSizes[] = {1032, 1008, 1472};
    constexpr std::size_t kUuid = 256, kTotalMemory = 288, kArchitecture = 1160;
    runtime.check_device(device);
    std::memset(&at(properties), 0, kSizes[static_cast<int>(layout)]);
    std::strcpy(properties, device_name(runtime));
    properties[kUuid] = static_cast<char>(device + 1);
    std::memcpy(properties + kTotalMemory, &kDeviceMemory, sizeof(kDeviceMemory));
    for (const Fact& fact : facts_of(runtime, device)) {
        const int offset = layout == Layout::Cuda13 ? fact.cuda13_offset : fact.offset;
        if (offset != kNone) {
            std::memcpy(properties + offset, &fact.value, sizeof(fact.value));
        }
    }
    if (layout == Layout::Hip) {
        std::strcpy(properties + kArchitecture, runtime.integrated ? "gfx1151" : "gfx1100");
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

int checked_device(const Runtime& runtime, int device) {
    runtime.check_device(device);
    return device;
}

} // namespace

CALL(GetDeviceCount, (int* count), { at(count) = runtime.devices; })
CALL(GetDevice, (int* device), { at(device) = this_thread.device; })
CALL(SetDevice, (int device), { this_thread.device = checked_device(runtime, device); })
CALL(SetDeviceFlags, (unsigned), {})
CALL(GetDeviceFlags, (unsigned* flags), { at(flags) = 0; })

CALL(DeviceSynchronize, (), {
    runtime.streams.synchronize_device(this_thread.device);
    runtime.memory.release_pool(this_thread.device);
})

CALL(DeviceReset, (), { runtime.streams.synchronize_device(this_thread.device); })

CALL(DeviceGetAttribute, (int* value, int attribute, int device),
     { at(value) = attribute_of(runtime, attribute, device); })

CALL(DeviceGetPCIBusId, (char* text, int size, int device), {
    runtime.check_device(device);
    require(size > 0);
    std::snprintf(&at(text), static_cast<std::size_t>(size), "0000:%02x:00.0", device + 1);
})

CALL(MemGetInfo, (std::size_t* free_bytes, std::size_t* total_bytes), {
    const std::size_t used = runtime.memory.bytes_on(this_thread.device);
    at(free_bytes) = kDeviceMemory - std::min(used, kDeviceMemory);
    at(total_bytes) = kDeviceMemory;
})

CALL(DeviceCanAccessPeer, (int* can, int device, int peer),
     { at(can) = checked_device(runtime, device) != checked_device(runtime, peer); })

CALL(DeviceEnablePeerAccess, (int peer, unsigned), {
    require(checked_device(runtime, peer) != this_thread.device, Status::InvalidDevice);
    const bool is_new = runtime.peers.emplace(this_thread.device, peer).second;
    require(is_new, Status::PeerAccessAlreadyEnabled);
})

CALL(DeviceDisablePeerAccess, (int peer), {
    require(runtime.peers.erase({this_thread.device, peer}) == 1, Status::PeerAccessNotEnabled);
})

#ifdef HAZARD_HIP
DEFINE(hipGetDevicePropertiesR0600, (char* properties, int device),
       { write_properties(runtime, properties, device, Layout::Hip); })
DEFINE(hipInit, (unsigned), {})
DEFINE(hipDeviceGet, (int* device, int index), { at(device) = checked_device(runtime, index); })
DEFINE(hipDeviceGetName, (char* name, int size, int device),
       { write_name(runtime, name, size, device); })
#else
DEFINE(cudaGetDeviceProperties_v2, (char* properties, int device),
       { write_properties(runtime, properties, device, Layout::Cuda12); })
DEFINE(cudaGetDeviceProperties, (char* properties, int device),
       { write_properties(runtime, properties, device, Layout::Cuda13); })
DEFINE(cuInit, (unsigned), {})
DEFINE(cuDeviceGetCount, (int* count), { at(count) = runtime.devices; })
DEFINE(cuDeviceGet, (int* device, int index), { at(device) = checked_device(runtime, index); })
DEFINE(cuDeviceGetName, (char* name, int size, int device),
       { write_name(runtime, name, size, device); })
DEFINE(cuDeviceGetAttribute, (int* value, int attribute, int device),
       { at(value) = attribute_of(runtime, attribute, device); })
#endif

} // namespace hazard::standin
