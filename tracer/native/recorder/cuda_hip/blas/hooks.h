// The hooks of cuBLAS and hipBLAS.
#pragma once

#include "recorder/cuda_hip/blas/descriptors.h"
#include "recorder/cuda_hip/blas/routines.h"
#include "recorder/cuda_hip/hooks.h"

namespace hazard::blas {

void create_handle(RuntimeCall& call);
void destroy_handle(RuntimeCall& call);
void set_stream(RuntimeCall& call);
void set_workspace(RuntimeCall& call);

void launch_routine(RuntimeCall& call, Routine routine);
void launch_matmul(RuntimeCall& call);
void copy(RuntimeCall& call, Integers integers, Copied copied, Towards towards,
          runtime::Timing timing);

} // namespace hazard::blas
