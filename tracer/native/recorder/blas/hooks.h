// The hooks of cuBLAS and hipBLAS.
#pragma once

#include "recorder/runtime/call.h"

namespace hazard::runtime {

constexpr std::size_t kMatmulStream = 15;

void create_blas(RuntimeCall& call);
void destroy_blas(RuntimeCall& call);
void set_blas_stream(RuntimeCall& call);
void launch_blas(RuntimeCall& call);

} // namespace hazard::runtime
