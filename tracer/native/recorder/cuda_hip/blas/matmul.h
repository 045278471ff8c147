// The operands of cublasLtMatmul and hipblasLtMatmul.
#pragma once

#include "recorder/cuda_hip/blas/operands.h"

namespace hazard::blas {

// Never under the recorder's lock: it asks the library.
Operands read_matmul(const RuntimeCall& call);

} // namespace hazard::blas
