// The numbers in cuBLAS's and hipBLAS's headers. tests/programs/blas_abi_check.cpp checks them.
#pragma once

#include <cstddef>

namespace hazard::blas {

// One constant, as each library numbers it.
struct Constant {
    int cuda;
    int hip;
};

constexpr int kAbsent = -1; // That library has no such constant.

constexpr Constant kNotTransposed{0, 111};
constexpr Constant kLeftSide{0, 141};
constexpr Constant kLowerFill{0, 122};
constexpr Constant kUpperFill{1, 121};
constexpr Constant kUnitDiagonal{1, 132};

// A handle has only the first two.
enum class PointerMode { Host, Device, Vectors, AlphaVectorBetaZero, AlphaVectorBetaHost };

constexpr int kUnknownType = 0;

// The bits of one element. cudaDataType and hipDataType agree. hipblasDatatype_t, which names
// without _v2 take before ROCm 7, is 150 to 169, so the value alone tells which is meant.
constexpr int bits_of(int data_type) {
    struct Size {
        int data_type;
        int bits;
    };
    constexpr Size kSizes[] = {
        {0, 32},   {1, 64},   {2, 16},   {3, 8},    {4, 64},   {5, 128},   {6, 32},   {7, 16},
        {8, 8},    {9, 16},   {10, 32},  {11, 64},  {12, 32},  {13, 64},   {14, 16},  {15, 32},
        {16, 4},   {17, 8},   {18, 4},   {19, 8},   {20, 16},  {21, 32},   {22, 16},  {23, 32},
        {24, 64},  {25, 128}, {26, 64},  {27, 128}, {28, 8},   {29, 8},    {30, 8},   {33, 4},
        {150, 16}, {151, 32}, {152, 64}, {153, 32}, {154, 64}, {155, 128}, {160, 8},  {161, 8},
        {162, 32}, {163, 32}, {164, 16}, {165, 16}, {166, 64}, {167, 64},  {168, 16}, {169, 32},
        {1000, 8}, {1001, 8},
    };
    for (const Size& size : kSizes) {
        if (size.data_type == data_type) {
            return size.bits;
        }
    }
    return kUnknownType;
}

// The compute types of GemmEx that make alpha and beta 16 bits: plain, pedantic, and the data type
// that older versions take in their place.
constexpr Constant kHalfComputeTypes[] = {{64, 0}, {65, 1}, {2, 150}};

// From ROCm 6 on, trmm has a third matrix for its result.
constexpr int kFirstHipWithTrmmResult = 60'000'000;

namespace layout {

constexpr Constant kType{0, 2};
constexpr Constant kOrder{1, 3};
constexpr Constant kRows{2, 4};
constexpr Constant kColumns{3, 5};
constexpr Constant kLeadingDimension{4, 6};
constexpr Constant kBatchCount{5, 0};
constexpr Constant kBatchStride{6, 1};
constexpr Constant kPlaneOffset{7, kAbsent};
constexpr Constant kBatchMode{8, 7};

enum class Order { Columns, Rows };
enum class BatchMode { Strided, PointerArray };

} // namespace layout

namespace matmul {

// hipBLASLt takes this only at creation, so its number there is the recorder's own.
constexpr Constant kScaleType{1, -2};
constexpr Constant kPointerMode{2, 13};
constexpr Constant kEpilogue{7, 2};
constexpr Constant kAlphaStride{14, kAbsent};
constexpr Constant kBias{8, 3};
constexpr Constant kBiasStride{10, 23};
constexpr Constant kBiasType{26, 4};
constexpr Constant kAuxiliary{11, 10};
constexpr Constant kAuxiliaryLeadingDimension{12, 11};
constexpr Constant kAuxiliaryStride{13, 12};
constexpr Constant kAuxiliaryType{22, 22};
constexpr Constant kScaleA{17, 5};
constexpr Constant kScaleB{18, 6};
constexpr Constant kScaleC{19, 7};
constexpr Constant kScaleD{20, 8};
constexpr Constant kScaleAuxiliary{23, 9};
constexpr Constant kScaleModeA{31, 31};
constexpr Constant kScaleModeB{32, 32};
constexpr Constant kScaleModeC{33, kAbsent};
constexpr Constant kScaleModeD{34, kAbsent};
constexpr Constant kScaleModeAuxiliary{35, kAbsent};
constexpr Constant kComputedScaleD{36, kAbsent};
constexpr Constant kMaximumD{21, 14};
constexpr Constant kMaximumAuxiliary{24, kAbsent};
// Only ROCm 6 has these. Later they number two floats, which are too short to be pointers.
constexpr Constant kScaleVectorA{kAbsent, 102};
constexpr Constant kScaleVectorB{kAbsent, 103};

enum class ScaleMode { Scalar = 0, Vector = 3 };

// The bits of an epilogue.
constexpr unsigned kRelu = 2;
constexpr unsigned kAddsBias = 4;
constexpr unsigned kReluGradient = 8;
constexpr unsigned kBiasGradient = 16;
constexpr unsigned kGeluGradient = 64;
constexpr unsigned kHasAuxiliary = 128;
constexpr unsigned kBiasGradientOfA = 256;
constexpr unsigned kBiasGradientOfB = 512;

// The arguments of cublasLtMatmul and hipblasLtMatmul. Each matrix's layout follows it.
enum Argument : std::size_t {
    Description = 1,
    Alpha = 2,
    A = 3,
    B = 5,
    Beta = 7,
    C = 8,
    D = 10,
    Workspace = 13,
    WorkspaceSize = 14,
    Stream = 15,
};

} // namespace matmul
} // namespace hazard::blas
