// What the columns of routines.def mean, and the reading of a call's operands by them.
#pragma once

#include "recorder/cuda_hip/blas/operands.h"

namespace hazard::blas {

// The routines of one family have the same parameters, in their plain form.
enum class Family : std::uint8_t {
    Gemm,
    Gemv,
    Ger,
    Symm,
    Syrk,
    Trmm,
    Trsm,
    Geam,
    Axpy,
    Scal,
    Copy,
    Dot,
    Norm,
};

// Either batched form has its count after the last operand.
enum class Batching : std::uint8_t {
    Single,
    Strided,      // Each operand's stride follows its leading dimension or increment.
    PointerArray, // Each operand is an array of pointers.
};

// Of sizes, leading dimensions, increments and counts. A batch's stride always has 64 bits.
enum class Integers : std::uint8_t { Narrow, Wide };

// The bits of an element of each kind of operand, or one of the two constants below.
struct Types {
    std::int16_t input;
    std::int16_t output;
    std::int16_t scalar; // Alpha, beta, and a reduction's result.
};

constexpr std::int16_t kTypeFollows = -1;   // The next argument is the operand's data type.
constexpr std::int16_t kByComputeType = -2; // The argument after the operands and count decides.

namespace types {

constexpr Types kH{16, 16, 16};
constexpr Types kS{32, 32, 32};
constexpr Types kD{64, 64, 64};
constexpr Types kC{64, 64, 64};
constexpr Types kZ{128, 128, 128};
constexpr Types kRealScalarC{64, 64, 32};
constexpr Types kRealScalarZ{128, 128, 64};
constexpr Types kHalfToHalf{16, 16, 32};
constexpr Types kHalfToSingle{16, 32, 32};
constexpr Types kExS{kTypeFollows, kTypeFollows, 32};
constexpr Types kExC{kTypeFollows, kTypeFollows, 64};
constexpr Types kExComputed{kTypeFollows, kTypeFollows, kByComputeType};
constexpr Types kEx{kTypeFollows, kTypeFollows, kTypeFollows};

} // namespace types

struct Routine {
    Integers integers;
    Family family;
    Types types;
    Batching batching;
};

// Never under the recorder's lock: it asks the library for the handle's pointer mode.
Operands read_routine(const RuntimeCall& call, Routine routine);

// The shape of SetVector, GetMatrix and their like.
enum class Copied { Vector, Matrix };
enum class Towards { Device, Host };

struct HostCopy {
    Operands operands;
    Form form;
    std::size_t stream_argument; // Of the asynchronous form.
};

HostCopy read_copy(const RuntimeCall& call, Integers integers, Copied copied, Towards towards);

} // namespace hazard::blas
