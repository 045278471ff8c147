// A product by cuBLAS or hipBLAS. The library is opened on demand, since it may be absent and is
// slow to load.
#pragma once

#include "library.h"

namespace gpu {

class Blas {
  public:
    static constexpr int kSide = 64;

    // Of a square matrix and itself.
    void square(const float* matrix, float* result, Stream stream) const {
        const int as_it_is = is_hip() ? 111 : 0;
        const float one = 1, zero = 0;
        library_.call(is_hip() ? "hipblasSetStream" : "cublasSetStream_v2", handle_, stream);
        library_.call(is_hip() ? "hipblasSgemm" : "cublasSgemm_v2", handle_, as_it_is, as_it_is,
                      kSide, kSide, kSide, &one, matrix, kSide, matrix, kSide, &zero, result,
                      kSide);
    }

  private:
    const Library library_ =
        is_hip() ? Library({"libhipblas.so.3", "libhipblas.so.2", "libhipblas.so.1"},
                           "install hipBLAS, and add its folder to LD_LIBRARY_PATH")
                 : Library({"libcublas.so.13", "libcublas.so.12"},
                           "install cuBLAS, and add its folder to LD_LIBRARY_PATH");
    void* const handle_ = library_.make(is_hip() ? "hipblasCreate" : "cublasCreate_v2");
};

} // namespace gpu
