// The attributes of the descriptors that an Lt product takes.
//
// cuBLASLt is asked for them, since a program may keep one in its own memory and copy it. hipBLASLt
// does not tell a layout's type or size, so there the calls that set them are followed.
#pragma once

#include <optional>

#include "recorder/cuda_hip/blas/abi.h"
#include "recorder/cuda_hip/call.h"

namespace hazard::blas {

enum class DescriptorKind { Layout, Matmul };

// Never use it under the recorder's lock.
class Descriptor {
  public:
    Descriptor(const RuntimeCall& call, DescriptorKind kind, Word handle)
        : call_(call), kind_(kind), handle_(handle) {}

    // Nothing for an attribute that is not set, or that this version of the library lacks.
    template <class Value> std::optional<Value> find(Constant attribute) const {
        Value value{};
        return read(attribute, &value, sizeof(value)) ? std::optional(value) : std::nullopt;
    }

    template <class Value> Value get(Constant attribute, Value otherwise = {}) const {
        return find<Value>(attribute).value_or(otherwise);
    }

  private:
    bool read(Constant attribute, void* value, std::size_t size) const;

    const RuntimeCall& call_;
    DescriptorKind kind_;
    Word handle_;
};

// The hooks that follow hipBLASLt's descriptors.
void create_layout(RuntimeCall& call);
void create_matmul_description(RuntimeCall& call);
void set_attribute(RuntimeCall& call);
void destroy_descriptor(RuntimeCall& call);

} // namespace hazard::blas
