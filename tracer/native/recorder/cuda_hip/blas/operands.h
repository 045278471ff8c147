// The matrices, vectors and scalars of one BLAS call.
#pragma once

#include <cmath>

#include "recorder/cuda_hip/blas/abi.h"
#include "recorder/cuda_hip/queries.h"
#include "recorder/support/safe_copy.h"

namespace hazard::blas {

inline int number_for(const RuntimeCall& call, Constant constant) {
    return call.is_hip() ? constant.hip : constant.cuda;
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

    // Computed in floating point, which wild arguments cannot overflow.
    bool fits_in_memory() const {
        constexpr double kAddressSpace = 0x1p47;
        const auto size = [](std::int64_t number) { return std::abs(static_cast<double>(number)); };
        const double elements = size(dimensions.rows) +
                                size(dimensions.columns) * size(leading_dimension) +
                                size(batch.count) * size(batch.stride);
        return elements * bits / 8 < kAddressSpace;
    }
};

// The library may use any of it, or none.
inline Operand workspace_at(Word address, Word size) {
    Operand workspace{"workspace", Mode::Write, reinterpret_cast<const char*>(address), 8};
    workspace.dimensions.rows = static_cast<std::int64_t>(size);
    workspace.exact = false;
    return workspace;
}

struct Operands {
    SmallVector<Operand, 20> known;
    const char* why_incomplete = nullptr; // Follows the function's name in a gap.
    bool waits = false;                   // The call returns a result to host memory.

    // Leaves an empty one out. Of one that cannot be known, it keeps what can, and says why.
    void add(const Operand& operand) {
        if (operand.is_empty()) {
            return;
        }
        if (operand.batch.is_pointer_array) {
            add({operand.name,
                 Mode::Read,
                 operand.address,
                 8 * sizeof(void*),
                 {operand.batch.count}});
            why_incomplete = "finds its operands through pointers in device memory";
        } else if (operand.bits == kUnknownType) {
            why_incomplete = "has operands of an unknown data type";
        } else if (!operand.fits_in_memory()) {
            why_incomplete = "has operands that are larger than any memory";
        } else {
            known.push_back(operand);
        }
    }
};

// Whether this scalar in host memory is zero, so that what it multiplies is not referred to.
inline bool is_zero(const char* scalar, int bits) {
    char value[16] = {};
    const auto size = static_cast<std::size_t>(bits / 8);
    return size > 0 && size <= sizeof(value) && copy_safely(value, scalar, size) &&
           std::all_of(value, value + size, [](char byte) { return byte == 0; });
}

} // namespace hazard::blas
