// The attributes of the descriptors that an Lt product takes.
//
// cuBLASLt is asked for them, since a program may keep one in its own memory and copy it. hipBLASLt
// does not tell a layout's type or size, so there the calls that set them are followed.
#pragma once

#include "recorder/cuda_hip/blas/operands.h"

namespace hazard::blas {

// The bytes of each of a descriptor's attributes, by its number.
using Attributes = std::map<int, std::string>;

// Only under the recorder's lock.
inline std::unordered_map<Word, Attributes>& followed_descriptors() {
    static auto& all = *new std::unordered_map<Word, Attributes>;
    return all;
}

template <class Value> std::string bytes_of(Value value) {
    return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

inline void create_layout(Recorder&, const RuntimeCall& call) {
    followed_descriptors()[call.result(0)] = {
        {layout::kType.hip, bytes_of(call.integer(1))},
        {layout::kRows.hip, bytes_of(call.words[2])},
        {layout::kColumns.hip, bytes_of(call.words[3])},
        {layout::kLeadingDimension.hip, bytes_of(call.words[4])},
    };
}

inline void create_matmul_description(Recorder&, const RuntimeCall& call) {
    followed_descriptors()[call.result(0)] = {{matmul::kScaleType.hip, bytes_of(call.integer(2))}};
}

inline void set_attribute(Recorder&, const RuntimeCall& call) {
    const std::size_t size = std::min(call.words[3], sizeof(Word));
    followed_descriptors()[call.words[0]][call.integer(1)].assign(call.pointer(2), size);
}

inline void destroy_descriptor(Recorder&, const RuntimeCall& call) {
    followed_descriptors().erase(call.words[0]);
}

enum class DescriptorKind { Layout, Matmul };

// Never use it under the recorder's lock.
struct Descriptor {
    const RuntimeCall& call;
    DescriptorKind kind;
    Word handle;

    // Nothing for an attribute that is not set, or that this version of the library lacks.
    template <class Value> std::optional<Value> find(Constant attribute) const {
        Value value{};
        const int number = number_for(call, attribute);
        const bool is_set = number != kAbsent && handle != 0 && read(number, &value, sizeof(value));
        return is_set ? std::optional(value) : std::nullopt;
    }

    template <class Value> Value get(Constant attribute, Value otherwise = {}) const {
        return find<Value>(attribute).value_or(otherwise);
    }

    bool read(int number, void* value, std::size_t size) const {
        thread_local LibraryFunction of_layout("cublasLtMatrixLayoutGetAttribute", nullptr);
        thread_local LibraryFunction of_matmul("cublasLtMatmulDescGetAttribute", nullptr);
        std::size_t written = 0;
        if (!call.is_hip()) {
            LibraryFunction& ask = kind == DescriptorKind::Layout ? of_layout : of_matmul;
            return ask(call, handle, static_cast<Word>(number), to_word(value), size,
                       to_word(&written));
        }
        with_recorder([&](Recorder&) {
            written = followed_descriptors()[handle][number].copy(static_cast<char*>(value), size);
        });
        return written == size;
    }
};

} // namespace hazard::blas
