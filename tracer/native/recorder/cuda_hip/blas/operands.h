// The matrices, vectors and scalars of one BLAS call, and the bytes that they are.
#pragma once

#include "recorder/cuda_hip/blas/abi.h"
#include "recorder/cuda_hip/call.h"

namespace hazard::blas {

inline int number_for(const RuntimeCall& call, Constant constant) {
    return call.function.layer == Layer::Cuda ? constant.cuda : constant.hip;
}

// The part of a square matrix that a routine refers to. A strict one leaves the diagonal out.
enum class Part { Whole, Lower, Upper, StrictlyLower, StrictlyUpper };

struct Dimensions {
    std::int64_t rows = 1;
    std::int64_t columns = 1;
    Part part = Part::Whole;

    Dimensions transposed_if(bool is_transposed) const {
        return is_transposed ? Dimensions{columns, rows} : *this;
    }
};

struct Batch {
    std::int64_t count = 1;
    std::int64_t stride = 0; // In elements.
    bool is_pointer_array = false;
};

// A column-major matrix. A vector is one row, with its increment as the leading dimension.
struct Operand {
    const char* name;
    Mode mode;
    const char* address;
    int bits; // Of one element.
    Dimensions dimensions = {};
    std::int64_t leading_dimension = 0;
    Batch batch = {};
    bool exact = true;
    Side side = Side::Device;

    bool is_empty() const {
        return address == nullptr || dimensions.rows <= 0 || dimensions.columns <= 0 ||
               batch.count <= 0;
    }
};

// The library may use any of it, or none.
Operand workspace_at(Word address, Word size);

struct Operands {
    // Leaves an empty one out. Of one that cannot be known, it keeps what can, and says why.
    void add(const Operand& operand);

    SmallVector<Operand, 20> known;
    const char* why_incomplete = nullptr; // Follows the function's name in a gap.
    bool waits = false;                   // The call returns a result to host memory.
};

// Whether this scalar in host memory is zero, so that what it multiplies is not referred to.
bool is_zero(const char* scalar, int bits);

Spans spans_of(Recorder& recorder, const RuntimeFunction& function, const Operands& operands);

} // namespace hazard::blas
