// What each device says about itself.
#include <cstdio>

#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

constexpr int kNone = -1;

// Where a field is in each generation of the device properties. HIP 6 extends CUDA 12's.
struct Offsets {
    int cuda12, cuda13, hip5;
};

struct PropertiesLayout {
    std::size_t size;
    int Offsets::* generation;
    int uuid, total_memory, architecture;
};

constexpr PropertiesLayout kCuda12{1032, &Offsets::cuda12, 256, 288, kNone};
constexpr PropertiesLayout kCuda13{1008, &Offsets::cuda13, 256, 288, kNone};
constexpr PropertiesLayout kHip5{792, &Offsets::hip5, kNone, 256, 396};
constexpr PropertiesLayout kHip6{1472, &Offsets::cuda12, 256, 288, 1160};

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
std::vector<Fact> facts_of(int device) {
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
        {18, 16, {396, 388, 652}, state().integrated},  // integrated
        {19, 3, {400, 392, 388}, 1},                    // canMapHostMemory
        {33, 67, {584, 568, 368}, device + 1},          // pciBusID
        {41, 85, {604, 588, kNone}, 1},                 // unifiedAddressing
        {37, 59, {612, 592, kNone}, 384},               // memoryBusWidth
        {38, 19, {616, 596, kNone}, 6 << 20},           // l2CacheSize
        {39, 57, {624, 604, 344}, 1536},                // maxThreadsPerMultiProcessor
        {81, 10002, {640, 624, kNone}, 100 << 10},      // sharedMemPerMultiprocessor
        {82, 72, {648, 632, kNone}, 64 << 10},          // regsPerMultiprocessor
        {83, 24, {652, 636, 772}, 1},                   // managedMemory
        {89, 9, {676, 656, 780}, 1},                    // concurrentManagedAccess
        {95, 10, {688, 668, 656}, 1},                   // cooperativeLaunch
        {97, 75, {696, 672, kNone}, 2 * kSharedMemory}, // sharedMemPerBlockOptin
        {106, 25, {712, 688, kNone}, 16},               // maxBlocksPerMultiProcessor
        {115, 88, {kNone, kNone, kNone}, 1},            // memoryPoolsSupported
        {102, 89, {kNone, kNone, kNone}, 1},            // virtual memory management
    };
}

const char* device_name() {
    if (!kIsHip) {
        return "Stand-in CUDA GPU";
    }
    return state().integrated ? "Stand-in HIP APU" : "Stand-in HIP GPU";
}

template <const PropertiesLayout& layout> void get_properties(char& properties, Device device) {
    const auto put = [start = &properties](int offset, const auto& value) {
        if (offset != kNone) {
            std::memcpy(start + offset, &value, sizeof(value));
        }
    };
    std::memset(&properties, 0, layout.size);
    std::strcpy(&properties, device_name());
    put(layout.uuid, device + 1);
    put(layout.total_memory, kDeviceMemory);
    put(layout.architecture, state().integrated ? "gfx1151" : "gfx1100");
    for (const Fact& fact : facts_of(device)) {
        put(fact.offsets.*layout.generation, fact.value);
    }
}

void get_device_attribute(int& value, int attribute, Device device) {
    require(attribute >= 0);
    value = 0;
    for (const Fact& fact : facts_of(device)) {
        if (attribute == (kIsHip ? fact.hip_attribute : fact.cuda_attribute)) {
            value = fact.value;
        }
    }
}

} // namespace

HIP_CALL(Init, do_nothing)
EARLY_CU_CALL(Init, [](unsigned flags) {
    require(flags == 0);
    state().started = true;
})

QUERY_CALL(GetDeviceCount, [](int& count) { count = state().devices; })
CU_CALL(DeviceGetCount, like::cudaGetDeviceCount)
DRIVER_CALL(DeviceGet, [](int& device, Device index) { device = index; })

HIP_CALL(GetDeviceProperties, get_properties<kHip5>)
HIP_CALL(GetDevicePropertiesR0600, get_properties<kHip6>)
CUDA_CALL(GetDeviceProperties_v2, get_properties<kCuda12>)
CUDA_CALL(GetDeviceProperties, get_properties<kCuda13>)
COMMON_CALL(DeviceGetAttribute, get_device_attribute)
COMMON_CALL(DeviceCanAccessPeer, [](int& can, Device device, Device peer) { can = device != peer; })

DRIVER_CALL(DeviceGetName, [](char& name, int size, Device) {
    require(size > 0);
    std::snprintf(&name, static_cast<size_t>(size), "%s", device_name());
})
COMMON_CALL(DeviceGetPCIBusId, [](char& text, int size, Device device) {
    require(size > 0);
    std::snprintf(&text, static_cast<size_t>(size), "0000:%02x:00.0", device + 1);
})
REVISED_DRIVER_CALL(DeviceGetUuid,
                    [](Uuid& uuid, Device device) { uuid = {static_cast<char>(device + 1)}; })
DRIVER_CALL(DeviceComputeCapability, [](int& major, int& minor, Device) {
    major = kMajor;
    minor = kMinor;
})

DRIVER_V2_CALL(DeviceTotalMem, [](size_t& size, Device) { size = kDeviceMemory; })
CALL(MemGetInfo, [](size_t& free_bytes, size_t& total_bytes) {
    free_bytes = state().memory.free_bytes_on(current_context().device);
    total_bytes = kDeviceMemory;
})
CU_CALL(MemGetInfo_v2, like::cudaMemGetInfo)

COMMON_CALL(ProfilerStart, do_nothing)
COMMON_CALL(ProfilerStop, do_nothing)

} // namespace hazard::standin
