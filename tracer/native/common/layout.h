// Where the running ggml keeps each interface function and field, counted in words.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "common/ggml_types.h"

namespace hazard::ggml {

enum class Slot {
    BackendName,
    BackendFree,
    SetAsync,
    GetAsync,
    Set2dAsync,
    Get2dAsync,
    CopyAsync,
    Synchronize,
    PlanCreate,
    PlanFree,
    PlanCompute,
    GraphCompute,
    EventRecord,
    EventWait,

    BufferFree,
    BufferBase,
    InitTensor,
    Memset,
    Set,
    Get,
    Set2d,
    Get2d,
    SetBatch,
    GetBatch,
    Copy,
    CopyBatch,
    Clear,
    Reset,

    TypeName,
    TypeAllocate,
    TypeAlignment,
    TypeIsHost,

    DeviceName,
    DeviceDescription,
    DeviceMemory,
    DeviceKind,
    DeviceProperties,
    DeviceNewBackend,
    DeviceBufferType,
    DeviceHostBufferType,
    DeviceSupportsOp,
    DeviceSupportsBufferType,
    DeviceOffloadsOp,
    EventNew,
    EventFree,
    EventSynchronize,

    RegistryName,
    RegistryDeviceCount,
    RegistryDevice,
    RegistryProcedure,

    Count
};

// The slots of one kind of object, as a span of the enumeration.
struct SlotGroup {
    Slot first;
    Slot last;
};

constexpr SlotGroup kBackendSlots{Slot::BackendName, Slot::EventWait};
constexpr SlotGroup kBufferSlots{Slot::BufferFree, Slot::Reset};

constexpr int kAbsent = -1;
constexpr int kMaxObjectWords = 48;

struct Layout {
    std::array<int, static_cast<std::size_t>(Slot::Count)> slots;
    int backend_device;
    int buffer_type;
    int buffer_context;
    int type_device;
    int device_registry;
    std::size_t tensor_size;
    Word plain_buffer_clear; // Identifies buffers that ggml itself implements with memcpy.

    int index(Slot slot) const { return slots[static_cast<std::size_t>(slot)]; }
    bool has(Slot slot) const { return index(slot) != kAbsent; }

    Word get(const void* object, Slot slot) const {
        return has(slot) ? field(object, index(slot)) : 0;
    }

    template <class Function> void set(void* object, Slot slot, Function* function) const {
        if (has(slot)) {
            set_field(object, index(slot), to_word(function));
        }
    }

    Word call(const void* object, Slot slot, const Arguments& arguments) const {
        return arguments.forward(reinterpret_cast<AnyFunction>(get(object, slot)));
    }

    PaddedTensor copy_tensor(const Tensor& tensor) const {
        PaddedTensor copy;
        std::memcpy(&copy, &tensor, tensor_size);
        return copy;
    }

    // Whether one of the group's slots is the word at `position`.
    bool names(SlotGroup group, int position) const;

    static Word field(const void* object, int position) {
        return __atomic_load_n(static_cast<const Word*>(object) + position, __ATOMIC_ACQUIRE);
    }

    static void set_field(void* object, int position, Word value) {
        __atomic_store_n(static_cast<Word*>(object) + position, value, __ATOMIC_RELEASE);
    }
};

// Asks `library` for its layout. Returns an empty string, or what could not be understood.
std::string probe_layout(void* library, Layout& layout);

} // namespace hazard::ggml
