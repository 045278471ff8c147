// Compiles only if the recorder's BLAS constants agree with the headers. On HIP only the data types
// come from AMD's own.
#include "blas.h"
#include "recorder/cuda_hip/blas/abi.h"

using namespace hazard::blas;

#define SAME(ours, theirs) static_assert((kIsHip ? ours.hip : ours.cuda) == int(theirs))
#define SAME_LAYOUT(ours, theirs) SAME(layout::ours, LT_CONSTANT(MATRIX_LAYOUT_##theirs))
#define SAME_MATMUL(ours, theirs) SAME(matmul::ours, LT_CONSTANT(MATMUL_DESC_##theirs))
#define REAL_AND_COMPLEX(name, bits)                                                               \
    static_assert(bits_of(DATA_TYPE(R_##name)) == bits && bits_of(DATA_TYPE(C_##name)) == 2 * bits)

REAL_AND_COMPLEX(4I, 4);
REAL_AND_COMPLEX(4U, 4);
REAL_AND_COMPLEX(8I, 8);
REAL_AND_COMPLEX(8U, 8);
REAL_AND_COMPLEX(16I, 16);
REAL_AND_COMPLEX(16U, 16);
REAL_AND_COMPLEX(16F, 16);
REAL_AND_COMPLEX(16BF, 16);
REAL_AND_COMPLEX(32I, 32);
REAL_AND_COMPLEX(32U, 32);
REAL_AND_COMPLEX(32F, 32);
REAL_AND_COMPLEX(64I, 64);
REAL_AND_COMPLEX(64U, 64);
REAL_AND_COMPLEX(64F, 64);

#ifndef CUDART_VERSION
static_assert(bits_of(HIP_R_8F_E4M3_FNUZ) == 8 && bits_of(HIP_R_8F_E5M2_FNUZ) == 8);
#else
static_assert(bits_of(CUDA_R_8F_E4M3) == 8 && bits_of(CUDA_R_8F_E5M2) == 8);
static_assert(bits_of(CUDA_R_8F_UE8M0) == 8 && bits_of(CUDA_R_4F_E2M1) == 4);

SAME(kNotTransposed, CUBLAS_OP_N);
SAME(kLeftSide, CUBLAS_SIDE_LEFT);
SAME(kLowerFill, CUBLAS_FILL_MODE_LOWER);
SAME(kUpperFill, CUBLAS_FILL_MODE_UPPER);
SAME(kUnitDiagonal, CUBLAS_DIAG_UNIT);
SAME(kHalfComputeTypes[0], CUBLAS_COMPUTE_16F);
SAME(kHalfComputeTypes[1], CUBLAS_COMPUTE_16F_PEDANTIC);
SAME(kHalfComputeTypes[2], CUDA_R_16F);

SAME_LAYOUT(kType, TYPE);
SAME_LAYOUT(kOrder, ORDER);
SAME_LAYOUT(kRows, ROWS);
SAME_LAYOUT(kColumns, COLS);
SAME_LAYOUT(kLeadingDimension, LD);
SAME_LAYOUT(kBatchCount, BATCH_COUNT);
SAME_LAYOUT(kBatchStride, STRIDED_BATCH_OFFSET);
SAME_LAYOUT(kPlaneOffset, PLANE_OFFSET);
SAME_LAYOUT(kBatchMode, BATCH_MODE);

SAME_MATMUL(kScaleType, SCALE_TYPE);
SAME_MATMUL(kPointerMode, POINTER_MODE);
SAME_MATMUL(kEpilogue, EPILOGUE);
SAME_MATMUL(kAlphaStride, ALPHA_VECTOR_BATCH_STRIDE);
SAME_MATMUL(kBias, BIAS_POINTER);
SAME_MATMUL(kBiasStride, BIAS_BATCH_STRIDE);
SAME_MATMUL(kBiasType, BIAS_DATA_TYPE);
SAME_MATMUL(kAuxiliary, EPILOGUE_AUX_POINTER);
SAME_MATMUL(kAuxiliaryLeadingDimension, EPILOGUE_AUX_LD);
SAME_MATMUL(kAuxiliaryStride, EPILOGUE_AUX_BATCH_STRIDE);
SAME_MATMUL(kAuxiliaryType, EPILOGUE_AUX_DATA_TYPE);
SAME_MATMUL(kScaleA, A_SCALE_POINTER);
SAME_MATMUL(kScaleB, B_SCALE_POINTER);
SAME_MATMUL(kScaleC, C_SCALE_POINTER);
SAME_MATMUL(kScaleD, D_SCALE_POINTER);
SAME_MATMUL(kScaleAuxiliary, EPILOGUE_AUX_SCALE_POINTER);
SAME_MATMUL(kScaleModeA, A_SCALE_MODE);
SAME_MATMUL(kScaleModeB, B_SCALE_MODE);
SAME_MATMUL(kScaleModeC, C_SCALE_MODE);
SAME_MATMUL(kScaleModeD, D_SCALE_MODE);
SAME_MATMUL(kScaleModeAuxiliary, EPILOGUE_AUX_SCALE_MODE);
SAME_MATMUL(kComputedScaleD, D_OUT_SCALE_POINTER);
SAME_MATMUL(kMaximumD, AMAX_D_POINTER);
SAME_MATMUL(kMaximumAuxiliary, EPILOGUE_AUX_AMAX_POINTER);

#define SAME_NUMBER(ours, theirs) static_assert(int(ours) == int(CUBLASLT_##theirs))

SAME_NUMBER(PointerMode::Host, POINTER_MODE_HOST);
SAME_NUMBER(PointerMode::Device, POINTER_MODE_DEVICE);
SAME_NUMBER(PointerMode::Vectors, POINTER_MODE_DEVICE_VECTOR);
SAME_NUMBER(PointerMode::AlphaVectorBetaZero, POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO);
SAME_NUMBER(PointerMode::AlphaVectorBetaHost, POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST);
SAME_NUMBER(layout::Order::Columns, ORDER_COL);
SAME_NUMBER(layout::Order::Rows, ORDER_ROW);
SAME_NUMBER(layout::BatchMode::Strided, BATCH_MODE_STRIDED);
SAME_NUMBER(layout::BatchMode::PointerArray, BATCH_MODE_POINTER_ARRAY);
SAME_NUMBER(matmul::ScaleMode::Scalar, MATMUL_MATRIX_SCALE_SCALAR_32F);
SAME_NUMBER(matmul::ScaleMode::Vector, MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
SAME_NUMBER(matmul::kAddsBias, EPILOGUE_BIAS);
SAME_NUMBER(matmul::kRelu | matmul::kHasAuxiliary, EPILOGUE_RELU_AUX);
SAME_NUMBER(matmul::kReluGradient | matmul::kHasAuxiliary, EPILOGUE_DRELU);
SAME_NUMBER(matmul::kGeluGradient | matmul::kHasAuxiliary, EPILOGUE_DGELU);
SAME_NUMBER(matmul::kBiasGradient | CUBLASLT_EPILOGUE_DGELU, EPILOGUE_DGELU_BGRAD);
SAME_NUMBER(matmul::kBiasGradientOfA, EPILOGUE_BGRADA);
SAME_NUMBER(matmul::kBiasGradientOfB, EPILOGUE_BGRADB);
#endif
