// The flags and structs of the runtimes that are read. CUDA and HIP have them alike, and
// tests/programs/runtime_abi_check.cpp compares them with the headers.
#pragma once

#include <cstddef>

namespace hazard::runtime {

constexpr int kNonBlockingFlag = 1;
constexpr int kExternalFlag = 1;
constexpr int kSyncMemopsFlag = 0x80;
constexpr int kWriteCombinedFlag = 4;

enum class CopyKind : int { HostToHost, HostToDevice, DeviceToHost, DeviceToDevice, Inferred };

struct Extent {
    std::size_t width; // In bytes.
    std::size_t rows;
    std::size_t slices;
};

struct PitchedPointer {
    const char* start;
    std::size_t pitch;
    std::size_t width;
    std::size_t rows;
};

struct VolumeSide {
    const void* array;
    Extent position;
    PitchedPointer memory;
};

struct VolumeCopy {
    VolumeSide source;
    VolumeSide destination;
    Extent extent;
    CopyKind kind;
};

struct PeerVolumeCopy {
    VolumeSide source;
    int source_device;
    VolumeSide destination;
    int destination_device;
    Extent extent;
};

struct LaunchConfiguration {
    unsigned grid[3];
    unsigned block[3];
    std::size_t shared_memory;
    const void* stream;
};

} // namespace hazard::runtime
