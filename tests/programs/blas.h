// One spelling for cuBLAS and hipBLAS. The tests have no headers of hipBLAS, so the little of it
// that they use is declared here, with the numbers of ROCm 6 and 7.
#pragma once

#include <cstdint>

#include "gpu.h"

#ifdef CUDART_VERSION
#include <cublasLt.h>
#include <cublas_v2.h>
#define BLAS(name) cublas##name
#define BLAS_CONSTANT(name) CUBLAS_##name
#define LT_CONSTANT(name) CUBLASLT_##name
#define DATA_TYPE(name) CUDA_##name
using DataType = cudaDataType;
#else
#include <hip/library_types.h>
#define BLAS(name) hipblas##name
#define BLAS_CONSTANT(name) HIPBLAS_##name
#define LT_CONSTANT(name) HIPBLASLT_##name
#define DATA_TYPE(name) HIP_##name
using DataType = hipDataType;

using hipblasHandle_t = void*;
using hipblasLtHandle_t = void*;
using hipblasLtMatrixLayout_t = void*;
using hipblasLtMatmulDesc_t = void*;
using hipblasLtMatmulPreference_t = void*;

struct hipblasLtMatmulHeuristicResult_t {
    std::uint64_t algo[3];
    size_t workspaceSize;
    int state;
    float wavesCount;
    int reserved[4];
};

enum {
    HIPBLAS_OP_N = 111,
    HIPBLAS_FILL_MODE_UPPER = 121,
    HIPBLAS_FILL_MODE_LOWER = 122,
    HIPBLAS_DIAG_NON_UNIT = 131,
    HIPBLAS_SIDE_LEFT = 141,
    HIPBLAS_POINTER_MODE_HOST = 0,
    HIPBLAS_POINTER_MODE_DEVICE = 1,
    HIPBLAS_COMPUTE_32F = 2,
    HIPBLAS_GEMM_DEFAULT = 160,
    HIPBLASLT_ORDER_ROW = 1,
    HIPBLASLT_POINTER_MODE_DEVICE = 1,
    HIPBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST = 4,
    HIPBLASLT_EPILOGUE_BIAS = 4,
    HIPBLASLT_EPILOGUE_RELU_AUX = 130,
    HIPBLASLT_EPILOGUE_DGELU_BGRAD = 208,
    HIPBLASLT_EPILOGUE_BGRADB = 512,
    HIPBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0 = 2,
    HIPBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F = 3,
    HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 0,
    HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 1,
    HIPBLASLT_MATRIX_LAYOUT_ORDER = 3,
    HIPBLASLT_MATRIX_LAYOUT_BATCH_MODE = 7,
    HIPBLASLT_MATMUL_DESC_EPILOGUE = 2,
    HIPBLASLT_MATMUL_DESC_BIAS_POINTER = 3,
    HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE = 4,
    HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER = 5,
    HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER = 6,
    HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER = 10,
    HIPBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD = 11,
    HIPBLASLT_MATMUL_DESC_POINTER_MODE = 13,
    HIPBLASLT_MATMUL_DESC_AMAX_D_POINTER = 14,
    HIPBLASLT_MATMUL_DESC_A_SCALE_MODE = 31,
    HIPBLASLT_MATMUL_DESC_B_SCALE_MODE = 32,
};

// Callers give each argument its width.
using Untyped = int(...);
extern "C" Untyped hipblasCreate, hipblasDestroy, hipblasSetStream, hipblasSetPointerMode,
    hipblasSetWorkspace, hipblasSgemm, hipblasSgemmStridedBatched, hipblasSgemmBatched,
    hipblasGemmEx, hipblasSgemv, hipblasSger, hipblasSsymm, hipblasSsyrk, hipblasStrmm,
    hipblasStrsm, hipblasSgeam, hipblasSaxpy, hipblasSscal, hipblasScopy, hipblasSdot, hipblasSnrm2,
    hipblasSetMatrixAsync, hipblasGetMatrix, hipblasGetVector, hipblasSetVector, hipblasLtCreate,
    hipblasLtDestroy, hipblasLtMatrixLayoutCreate, hipblasLtMatrixLayoutSetAttribute,
    hipblasLtMatrixLayoutDestroy, hipblasLtMatmulDescCreate, hipblasLtMatmulDescSetAttribute,
    hipblasLtMatmulDescDestroy, hipblasLtMatmulPreferenceCreate, hipblasLtMatmulPreferenceDestroy,
    hipblasLtMatmulAlgoGetHeuristic, hipblasLtMatmul;
#endif

#define MUST_BLAS(call) MUST(static_cast<GPU(Error_t)>(call))

using Blas = BLAS(Handle_t);

constexpr float kOne = 1;
constexpr float kZero = 0;

inline Blas blas_on(Stream stream) {
    Blas blas = nullptr;
    MUST_BLAS(BLAS(Create)(&blas));
    MUST_BLAS(BLAS(SetStream)(blas, stream));
    return blas;
}

inline float* device_floats(size_t count) {
    void* memory = nullptr;
    MUST(GPU(Malloc)(&memory, count * sizeof(float)));
    return static_cast<float*>(memory);
}

struct LtMatrix {
    LtMatrix(void* start, DataType type, std::uint64_t rows, std::uint64_t columns,
             std::int64_t leading_dimension)
        : address(start) {
        MUST_BLAS(BLAS(LtMatrixLayoutCreate)(&layout, type, rows, columns, leading_dimension));
    }
    LtMatrix(const LtMatrix&) = delete;
    ~LtMatrix() { MUST_BLAS(BLAS(LtMatrixLayoutDestroy)(layout)); }

    template <class Attribute, class Value> void set(Attribute attribute, Value value) {
        MUST_BLAS(BLAS(LtMatrixLayoutSetAttribute)(layout, attribute, &value, sizeof(value)));
    }

    void* address;
    BLAS(LtMatrixLayout_t) layout = nullptr;
};

struct LtProduct {
    LtProduct() {
        MUST_BLAS(BLAS(LtCreate)(&library));
        MUST_BLAS(
            BLAS(LtMatmulDescCreate)(&description, BLAS_CONSTANT(COMPUTE_32F), DATA_TYPE(R_32F)));
    }
    LtProduct(const LtProduct&) = delete;
    ~LtProduct() { MUST_BLAS(BLAS(LtMatmulDescDestroy)(description)); }

    template <class Attribute, class Value> void set(Attribute attribute, Value value) {
        MUST_BLAS(BLAS(LtMatmulDescSetAttribute)(description, attribute, &value, sizeof(value)));
    }

    void run(const LtMatrix& a, const LtMatrix& b, const LtMatrix& c, const LtMatrix& d,
             Stream stream) const {
        BLAS(LtMatmulPreference_t) preference = nullptr;
        BLAS(LtMatmulHeuristicResult_t) best;
        int count = 0;
        MUST_BLAS(BLAS(LtMatmulPreferenceCreate)(&preference));
        MUST_BLAS(BLAS(LtMatmulAlgoGetHeuristic)(library, description, a.layout, b.layout, c.layout,
                                                 d.layout, preference, 1, &best, &count));
        MUST_BLAS(BLAS(LtMatmulPreferenceDestroy)(preference));
        MUST_BLAS(BLAS(LtMatmul)(library, description, alpha, a.address, a.layout, b.address,
                                 b.layout, beta, c.address, c.layout, d.address, d.layout,
                                 &best.algo, workspace, workspace_size, stream));
    }

    BLAS(LtHandle_t) library = nullptr;
    BLAS(LtMatmulDesc_t) description = nullptr;
    const void* alpha = &kOne;
    const void* beta = &kOne;
    void* workspace = nullptr;
    size_t workspace_size = 0;
};
