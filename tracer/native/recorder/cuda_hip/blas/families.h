// The parameters of each family of routines in routines.def, in their order.
#pragma once

#include "recorder/cuda_hip/blas/routines.h"

namespace hazard::blas::families {

inline Dimensions vector_of(std::int64_t length) {
    return {1, length};
}

// The routines of one vector take it for empty unless its increment is positive.
inline void require_positive_increment(Operand& vector) {
    vector.dimensions.columns = vector.leading_dimension > 0 ? vector.dimensions.columns : 0;
}

constexpr Family kGemm = [](RoutineReader& next) {
    const bool transposes_a = next.is_transposed();
    const bool transposes_b = next.is_transposed();
    const std::int64_t m = next.size();
    const std::int64_t n = next.size();
    const std::int64_t k = next.size();
    next.alpha();
    next.input("A", Dimensions{m, k}.transposed_if(transposes_a));
    next.input("B", Dimensions{k, n}.transposed_if(transposes_b));
    next.beta();
    next.output("C", {m, n});
};

constexpr Family kGemv = [](RoutineReader& next) {
    const bool is_transposed = next.is_transposed();
    const Dimensions stored{next.size(), next.size()};
    const Dimensions applied = stored.transposed_if(is_transposed);
    next.alpha();
    next.input("A", stored);
    next.input("x", vector_of(applied.columns));
    next.beta();
    next.output("y", vector_of(applied.columns > 0 ? applied.rows : 0));
};

constexpr Family kGer = [](RoutineReader& next) {
    const Dimensions updated{next.size(), next.size()};
    next.alpha();
    next.input("x", vector_of(updated.rows));
    next.input("y", vector_of(updated.columns));
    next.output("A", updated, Factor::Alpha);
};

// The square matrix that multiplies another from one side.
inline Dimensions square_beside(Dimensions other, bool is_left, Part part) {
    const std::int64_t size = is_left ? other.rows : other.columns;
    return {size, size, part};
}

constexpr Family kSymm = [](RoutineReader& next) {
    const bool is_left = next.is(kLeftSide);
    const Part part = next.fill();
    const Dimensions result{next.size(), next.size()};
    next.alpha();
    next.input("A", square_beside(result, is_left, part));
    next.input("B", result);
    next.beta();
    next.output("C", result);
};

constexpr Family kSyrk = [](RoutineReader& next) {
    const Part part = next.fill();
    const bool is_transposed = next.is_transposed();
    const Dimensions applied{next.size(), next.size()};
    next.alpha();
    next.input("A", applied.transposed_if(is_transposed));
    next.beta();
    next.output("C", {applied.rows, applied.rows, part});
};

// Reads what trsm and trmm share, up to A. Returns the dimensions of B.
inline Dimensions read_triangular(RoutineReader& next) {
    const bool is_left = next.is(kLeftSide);
    const Part part = next.fill();
    next.is_transposed();
    const Part strict = part == Part::Lower ? Part::StrictlyLower : Part::StrictlyUpper;
    const bool has_unit_diagonal = next.is(kUnitDiagonal);
    const Dimensions other{next.size(), next.size()};
    next.alpha();
    next.input("A", square_beside(other, is_left, has_unit_diagonal ? strict : part));
    return other;
}

constexpr Family kTrsm = [](RoutineReader& next) { next.output("B", read_triangular(next)); };

constexpr Family kTrmm = [](RoutineReader& next) {
    thread_local LibraryFunction get_version(nullptr, "hipRuntimeGetVersion");
    int version = 0;
    if (next.call.is_hip() && get_version(next.call, to_word(&version)) &&
        version < kFirstHipWithTrmmResult) {
        return kTrsm(next); // It works in place.
    }
    const Dimensions result = read_triangular(next);
    next.input("B", result);
    next.output("C", result);
};

constexpr Family kGeam = [](RoutineReader& next) {
    const bool transposes_a = next.is_transposed();
    const bool transposes_b = next.is_transposed();
    const Dimensions result{next.size(), next.size()};
    next.alpha();
    next.input("A", result.transposed_if(transposes_a));
    next.beta();
    next.input("B", result.transposed_if(transposes_b), Factor::Beta);
    next.output("C", result);
};

constexpr Family kAxpy = [](RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.alpha();
    next.input("x", length);
    next.output("y", length, Factor::Alpha);
};

constexpr Family kScal = [](RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.alpha();
    require_positive_increment(next.output("x", length));
};

constexpr Family kCopy = [](RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.input("x", length, Factor::None);
    next.output("y", length);
};

constexpr Family kDot = [](RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.input("x", length, Factor::None);
    next.input("y", length, Factor::None);
    next.result();
};

constexpr Family kNorm = [](RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    require_positive_increment(next.input("x", length, Factor::None));
    next.result();
};

} // namespace hazard::blas::families
