// The flags and structs of the runtimes that are read. CUDA and HIP have them alike, and
// tests/programs/runtime_abi_check.cpp compares them with the headers.
#pragma once

#include <cstddef>

namespace hazard::runtime {

constexpr int kCuda13 = 13000; // As the runtime and the driver count their versions.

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

enum class DriverMemory : int { Host = 1, Device, Array, Unified };

struct DriverRowsSide {
    std::size_t byte, row;
    DriverMemory type;
    const char *host, *device;
    const void* array;
    std::size_t pitch;
};

struct DriverRowsCopy {
    DriverRowsSide source;
    DriverRowsSide destination;
    std::size_t width, rows;
};

struct DriverVolumeSide {
    Extent position;
    std::size_t level;
    DriverMemory type;
    const char *host, *device;
    const void *array, *context;
    std::size_t pitch, rows;
};

// The one for a copy between peers is laid out alike.
struct DriverVolumeCopy {
    DriverVolumeSide source;
    DriverVolumeSide destination;
    Extent extent;
};

constexpr std::size_t kMemoryTypeAttribute = 2;

// When a copy in a batch reads its source.
enum class SourceOrder : int { Stream = 1, DuringCall, Any };

struct BatchAttributes {
    SourceOrder source_order;
    int hints[4];
    unsigned flags;
};

constexpr int kPointerOperand = 1;

struct BatchOperand {
    int type;
    const char* start;
    std::size_t row_length; // These two are 0 where the rows or slices have no gaps.
    std::size_t rows;
    int hint[2];
};

struct BatchVolumeCopy {
    BatchOperand source;
    BatchOperand destination;
    Extent extent;
    SourceOrder source_order;
    unsigned flags;
};

// The keys of a launch's `extra` list.
constexpr std::size_t kExtraBuffer = 1;
constexpr std::size_t kExtraBufferSize = 2;

constexpr std::size_t kLookUpLegacy = 1;
constexpr std::size_t kLookUpPerThread = 2;

// The driver's has its stream in the same place.
struct LaunchConfiguration {
    unsigned grid[3];
    unsigned block[3];
    std::size_t shared_memory;
    const void* stream;
};

} // namespace hazard::runtime
