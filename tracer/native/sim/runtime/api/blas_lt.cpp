// cuBLASLt and hipBLASLt. A descriptor keeps its attributes, and a product is skipped.
#include "recorder/cuda_hip/blas/abi.h"
#include "sim/runtime/api/exports.h"

namespace hazard::standin {
namespace {

struct LtDescriptor {
    static constexpr Status kWhenUnknown = Status::InvalidValue;
    // By their numbers. One that was never set reads as zero.
    std::map<int, std::uint64_t> attributes;
};

// An algorithm that needs no workspace, and is fit for the product.
using Heuristic = std::array<std::byte, kIsHip ? 56 : 96>;

int number_of(blas::Constant attribute) {
    return kIsHip ? attribute.hip : attribute.cuda;
}

LtDescriptor new_layout(unsigned type, size_t rows, size_t columns, size_t leading_dimension) {
    using namespace blas::layout;
    return {{{number_of(kType), type},
             {number_of(kRows), rows},
             {number_of(kColumns), columns},
             {number_of(kLeadingDimension), leading_dimension},
             {number_of(kBatchCount), 1}}};
}

LtDescriptor new_matmul(int, unsigned scale_type) {
    using namespace blas::matmul;
    constexpr std::uint64_t kUnsetType = ~std::uint64_t{0};
    constexpr std::uint64_t kDefaultEpilogue = 1;
    return {{{number_of(kScaleType), scale_type},
             {number_of(kEpilogue), kDefaultEpilogue},
             {number_of(kBiasType), kUnsetType},
             {number_of(kAuxiliaryType), kUnsetType}}};
}

LtDescriptor new_preference() {
    return {};
}

// The functions to export for a kind of descriptor, given one that returns a new one.
template <auto make> struct Constructors;
template <class... Parameters, LtDescriptor (*make)(Parameters...)> struct Constructors<make> {
    static void on_heap(LtDescriptor*& handle, Parameters... arguments) {
        handle = keep(make(arguments...));
    }

    // cuBLASLt can make one in the program's own memory, whose address is then the handle.
    static void in_place(void* handle, size_t, Parameters... arguments) {
        live_objects<LtDescriptor>()[handle] = std::make_shared<LtDescriptor>(make(arguments...));
    }
};

void set_attribute(LtDescriptor& descriptor, int number, const void* value, size_t size) {
    require(value != nullptr && size > 0);
    std::uint64_t& kept = descriptor.attributes[number] = 0;
    std::memcpy(&kept, value, std::min(size, sizeof(kept)));
}

void get_attribute(LtDescriptor& descriptor, int number, void* value, size_t size, size_t* given) {
    const std::uint64_t kept = descriptor.attributes[number];
    require(value != nullptr && size > 0 && size <= sizeof(kept));
    std::memcpy(value, &kept, size);
    put_if_wanted(given, size);
}

void choose_algorithm(Word, Word, Word, Word, Word, Word, Word, int, Heuristic& best, int& count) {
    best = {};
    count = 1;
}

// A handle of cuBLAS will do for one of cuBLASLt.
void multiply(void* blas, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
              Word, Word, Stream& stream) {
    require(blas != nullptr);
    submit(stream, {WorkKind::Kernel});
}

} // namespace

#define LT_DESCRIPTOR(name, make)                                                                  \
    BLAS_CALL(Lt##name##Create, Constructors<make>::on_heap)                                       \
    CUBLAS_CALL(Lt##name##Init_internal, Constructors<make>::in_place)                             \
    BLAS_CALL(Lt##name##Destroy, destroy<LtDescriptor>)                                            \
    BLAS_CALL(Lt##name##SetAttribute, set_attribute)                                               \
    BLAS_CALL(Lt##name##GetAttribute, get_attribute)

LT_DESCRIPTOR(MatrixLayout, new_layout)
LT_DESCRIPTOR(MatmulDesc, new_matmul)
LT_DESCRIPTOR(MatmulPreference, new_preference)
BLAS_CALL(LtMatmulAlgoGetHeuristic, choose_algorithm)
BLAS_CALL(LtMatmul, multiply)

} // namespace hazard::standin
