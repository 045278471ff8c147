// cuBLASLt and hipBLASLt. A descriptor keeps its attributes, and a product is skipped.
#include <algorithm>
#include <map>

#include "recorder/cuda_hip/blas/abi.h"
#include "sim/runtime/api/blas.h"

namespace hazard::standin {
namespace {

struct LtHandle {};

// By their numbers. One that was never set reads as zero.
using LtAttributes = std::map<int, std::uint64_t>;

Handles<LtHandle>& lt_handles() {
    static auto* const all = new Handles<LtHandle>(Status::InvalidResourceHandle);
    return *all;
}

// By address, since cuBLASLt can make one in the program's own memory.
std::map<Handle, LtAttributes>& lt_descriptors() {
    static auto* const all = new std::map<Handle, LtAttributes>;
    return *all;
}

int number_of(blas::Constant attribute) {
    return kIsHip ? attribute.hip : attribute.cuda;
}

LtAttributes layout_attributes(unsigned type, std::uint64_t rows, std::uint64_t columns,
                               std::uint64_t leading_dimension) {
    using namespace blas::layout;
    return {{number_of(kType), type},
            {number_of(kRows), rows},
            {number_of(kColumns), columns},
            {number_of(kLeadingDimension), leading_dimension},
            {number_of(kBatchCount), 1}};
}

LtAttributes matmul_attributes(unsigned scale_type) {
    using namespace blas::matmul;
    constexpr std::uint64_t kUnsetType = ~std::uint64_t{0};
    constexpr std::uint64_t kDefaultEpilogue = 1;
    return {{number_of(kScaleType), scale_type},
            {number_of(kEpilogue), kDefaultEpilogue},
            {number_of(kBiasType), kUnsetType},
            {number_of(kAuxiliaryType), kUnsetType}};
}

void create_descriptor(Handle* descriptor, LtAttributes attributes) {
    Handle& created = at(descriptor);
    created = new std::byte;
    lt_descriptors()[created] = std::move(attributes);
}

void destroy_descriptor(Handle descriptor) {
    require(lt_descriptors().erase(descriptor) == 1);
    delete static_cast<std::byte*>(descriptor);
}

LtAttributes& attributes_of(Handle descriptor) {
    const auto found = lt_descriptors().find(descriptor);
    require(found != lt_descriptors().end());
    return found->second;
}

void set_attribute(Handle descriptor, int number, const void* value, std::size_t size) {
    require(value != nullptr && size > 0);
    std::uint64_t& kept = attributes_of(descriptor)[number] = 0;
    std::memcpy(&kept, value, std::min(size, sizeof(kept)));
}

void get_attribute(Handle descriptor, int number, void* value, std::size_t size,
                   std::size_t* written) {
    const std::uint64_t kept = attributes_of(descriptor)[number];
    require(value != nullptr && size > 0 && size <= sizeof(kept));
    std::memcpy(value, &kept, size);
    put_if_wanted(written, size);
}

// An algorithm that needs no workspace, and is fit for the product.
using Heuristic = std::array<std::byte, kIsHip ? 56 : 96>;

} // namespace

BLAS_CALL(LtCreate, (Handle * blas), { at(blas) = lt_handles().add({}); })
BLAS_CALL(LtDestroy, (Handle blas), {
    lt_handles().remove(blas);
    wait_as_destroy_does(runtime);
})

BLAS_CALL(LtMatrixLayoutCreate,
          (Handle * layout, unsigned type, std::uint64_t rows, std::uint64_t columns,
           std::uint64_t leading_dimension),
          { create_descriptor(layout, layout_attributes(type, rows, columns, leading_dimension)); })
BLAS_CALL(LtMatmulDescCreate, (Handle * description, int, unsigned scale_type),
          { create_descriptor(description, matmul_attributes(scale_type)); })
BLAS_CALL(LtMatmulPreferenceCreate, (Handle * preference), { create_descriptor(preference, {}); })

#define LT_DESCRIPTOR(name)                                                                        \
    BLAS_CALL(Lt##name##Destroy, (Handle handle), { destroy_descriptor(handle); })                 \
    BLAS_CALL(Lt##name##SetAttribute,                                                              \
              (Handle handle, int number, const void* value, std::size_t size),                    \
              { set_attribute(handle, number, value, size); })                                     \
    BLAS_CALL(Lt##name##GetAttribute,                                                              \
              (Handle handle, int number, void* value, std::size_t size, std::size_t* written),    \
              { get_attribute(handle, number, value, size, written); })

LT_DESCRIPTOR(MatrixLayout)
LT_DESCRIPTOR(MatmulDesc)
LT_DESCRIPTOR(MatmulPreference)

BLAS_CALL(LtMatmulAlgoGetHeuristic,
          (Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Heuristic* best,
           int* count),
          {
              at(best) = {};
              at(count) = 1;
          })

// A handle of cuBLAS will do for one of cuBLASLt.
BLAS_CALL(LtMatmul,
          (Handle blas, Handle, void*, void*, Handle, void*, Handle, void*, void*, Handle, void*,
           Handle, void*, void*, std::size_t, Handle stream),
          {
              require(blas != nullptr);
              runtime.streams.submit(runtime.stream(stream), {WorkKind::Kernel});
          })

#ifndef HAZARD_HIP
BLAS_CALL(LtMatrixLayoutInit_internal,
          (Handle layout, std::size_t, unsigned type, std::uint64_t rows, std::uint64_t columns,
           std::uint64_t leading_dimension),
          { lt_descriptors()[layout] = layout_attributes(type, rows, columns, leading_dimension); })
BLAS_CALL(LtMatmulDescInit_internal, (Handle description, std::size_t, int, unsigned scale_type),
          { lt_descriptors()[description] = matmul_attributes(scale_type); })
BLAS_CALL(LtMatmulPreferenceInit_internal, (Handle preference),
          { lt_descriptors()[preference] = {}; })

HAZARD_EXPORT std::size_t cublasLtGetVersion() {
    return static_cast<std::size_t>(blas_version());
}

HAZARD_EXPORT const char* cublasLtGetStatusString(BlasStatus status) {
    return describe(status);
}
#endif

} // namespace hazard::standin
