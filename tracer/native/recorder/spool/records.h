// The spool format. tracer/spool/records.py reads it, and the two change together.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace hazard {

// Ids count from 1 within a process, and 0 means none.
using BufferId = std::uint32_t;
using QueueId = std::uint32_t;
using GpuEventId = std::uint32_t;
using StackId = std::uint32_t;
using FootprintId = std::uint32_t;
using CallId = std::uint32_t;
using EventNumber = std::uint64_t;

// In an access, buffer 0 is memory that no buffer holds, and the offset is an address.
constexpr BufferId kOrdinaryMemory = 0;

constexpr std::uint32_t kSpoolVersion = 1;
constexpr std::uint32_t kEventsLost = 1;
constexpr std::uint32_t kProcessExited = 2;
constexpr std::uint32_t kHasExitStatus = 4; // It is then in the flags' second byte.

struct SegmentHeader {
    char magic[8];
    std::uint32_t version;
    std::uint32_t flags;
    std::uint32_t process;
    std::uint32_t sequence;
    std::uint64_t start_time;
    std::uint64_t used;      // Bytes that hold whole records, this header included.
    std::uint64_t wall_time; // The date at `start_time`, whose own clock restarts with the machine.
    std::uint64_t alive_at;  // When the process was last seen, with events coming or a wait open.
    std::uint64_t birth; // The same after exec, and another where a pid is reused. 0 if unknown.
};

enum class RecordType : std::uint32_t {
    Event = 1,
    Process,
    Queue,
    Buffer,
    Stack,
    Footprint,
    Gap,
    Call,
    Module,
    Rows, // Belongs to the event that follows it.
};

struct RecordHeader {
    RecordType type;
    std::uint32_t size;
    std::uint32_t check; // See check_of. A power cut can leave any page of a segment unwritten.
};

enum class Operation : std::uint16_t {
    BufferAlloc = 1,
    BufferFree,
    BufferClear,
    TensorSet,
    TensorGet,
    TensorMemset,
    TensorCopy,
    TensorSetAsync,
    TensorGetAsync,
    TensorCopyAsync,
    GraphLaunch,
    HostGraph,
    HostStore,
    Synchronize,
    EventSynchronize,
    WaitEnd,
    EventNew,
    EventFree,
    EventRecord,
    EventWait,
    QueueNew,
    QueueFree,
    Memcpy,
    MemcpyAsync,
    MemcpyPeer,
    MemcpyPeerAsync,
    Memset,
    MemsetAsync,
    KernelLaunch,
    HostFunction,
    AllReduce,
    GraphReplay,
    GraphReplayEnd,
    DeviceSynchronize,
    WaitFailed,
    BufferAllocAsync,
    BufferFreeAsync,
    HostFree,
    HostRead,
    MemcpyBatchAsync,
    MemoryGone,
};

enum class Form : std::uint16_t { Single, Strided, Batch };
enum class Mode : std::uint8_t { Read, Write, Free };
enum class Memory : std::uint8_t { Device, Pinned, Host, Managed };
enum class Layer : std::uint8_t { Cuda, Hip };
enum class QueueKind : std::uint8_t { Backend, Legacy, Blocking, PerThread, NonBlocking, Branch };

struct EventRecord {
    EventNumber number = 0;
    EventNumber related = 0;
    std::uint64_t time = 0;
    std::uint32_t thread = 0;
    StackId stack = 0;
    FootprintId footprint = 0;
    QueueId queue = 0;
    QueueId source_queue = 0;
    BufferId buffer = 0;
    GpuEventId gpu_event = 0;
    Operation operation{};
    Form form = Form::Single;
    CallId call = 0;
    std::uint32_t unused = 0;
};

static_assert(sizeof(SegmentHeader) == 64 && sizeof(EventRecord) == 64);

// Packs the fields of a record whose size varies. Text is a 16-bit length and its bytes.
class Fields {
  public:
    template <class Number> Fields& number(Number value) {
        bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
        return *this;
    }

    template <class... Numbers> Fields& numbers(Numbers... values) {
        char packed[(sizeof(values) + ...)];
        char* next = packed;
        ((std::memcpy(next, &values, sizeof(values)), next += sizeof(values)), ...);
        return raw({packed, sizeof(packed)});
    }

    Fields& raw(std::string_view bytes) {
        bytes_.append(bytes);
        return *this;
    }

    Fields& text(std::string_view value) {
        value = value.substr(0, UINT16_MAX);
        number(static_cast<std::uint16_t>(value.size()));
        bytes_.append(value);
        return *this;
    }

    const std::string& bytes() const { return bytes_; }

  private:
    std::string bytes_;
};

} // namespace hazard
