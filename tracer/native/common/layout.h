// Where the running ggml keeps each interface function and field, counted in words.
#pragma once

#include <bitset>
#include <string>

#include "common/ggml_library.h"
#include "common/ggml_types.h"

namespace hazard::ggml {

enum class Slot {
#define SLOT(name, ...) name,
#include "common/slots.def"
#undef SLOT
    Count
};

constexpr int kAbsent = -1;
constexpr int kMaxObjectWords = 48;

// Some words of an object, by position.
using Positions = std::bitset<kMaxObjectWords>;

struct Layout {
    std::array<int, static_cast<std::size_t>(Slot::Count)> slots;
    Positions unknown_backend_slots; // Those that slots.def does not account for.
    Positions unknown_buffer_slots;
    int backend_device;
    int buffer_type;
    int buffer_context;
    int buffer_usage;
    int type_device;
    int device_registry;
    std::size_t tensor_size;
    Word plain_buffer_clear; // Identifies buffers that ggml itself implements with memcpy.

    int index(Slot slot) const { return slots[static_cast<std::size_t>(slot)]; }

    // The function in a slot; 0 if it is empty or this build lacks it.
    Word get(const void* object, Slot slot) const {
        return index(slot) != kAbsent ? field(object, index(slot)) : 0;
    }

    template <class Function> void set(void* object, Slot slot, Function* function) const {
        if (index(slot) != kAbsent) {
            set_field(object, index(slot), to_word(function));
        }
    }

    Word call(const void* object, Slot slot, const Arguments& arguments) const {
        return arguments.forward(reinterpret_cast<AnyFunction>(get(object, slot)));
    }

    static Word field(const void* object, int position) {
        return __atomic_load_n(static_cast<const Word*>(object) + position, __ATOMIC_ACQUIRE);
    }

    static void set_field(void* object, int position, Word value) {
        __atomic_store_n(static_cast<Word*>(object) + position, value, __ATOMIC_RELEASE);
    }
};

// Asks `library` for its layout. Returns an empty string, or what could not be understood.
std::string probe_layout(Library library, Layout& layout);

} // namespace hazard::ggml
