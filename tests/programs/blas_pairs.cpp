// `blas_pairs racy|fixed` runs every pair, each on memory of its own. `blas_pairs NAME` runs one of
// the other programs.
#include <map>
#include <string>
#include <thread>

#include "blas.h"

constexpr int kN = 8; // A square matrix of floats fills kSize bytes.
constexpr auto kPlain = BLAS_CONSTANT(OP_N);
constexpr auto kLeft = BLAS_CONSTANT(SIDE_LEFT);
constexpr auto kLower = BLAS_CONSTANT(FILL_MODE_LOWER);
constexpr auto kUpper = BLAS_CONSTANT(FILL_MODE_UPPER);
constexpr auto kNonUnit = BLAS_CONSTANT(DIAG_NON_UNIT);
constexpr auto kFloat = DATA_TYPE(R_32F);

struct BlasRig : Rig {
    float* a = device_floats(kN * kN);
    float* b = device_floats(kN * kN);
    float* c = device_floats(kN * kN);
    float* mapped = reinterpret_cast<float*>(pinned);
    Blas blas = blas_on(one);
    Blas other_blas = blas_on(two);

    // Inlined, so that each pair is a call site, and a finding, of its own.
    [[gnu::always_inline]] void multiply(Blas with, int rows, const float* left,
                                         float* result) const {
        MUST_BLAS(BLAS(Sgemm)(with, kPlain, kPlain, rows, kN, kN, &kOne, left, kN, b, kN, &kZero,
                              result, kN));
    }

    // Overwrites an operand on the other stream.
    void overwrite(void* operand) const {
        order_if_fixed(one, two);
        fill(operand, two);
    }
};

void gemm(const BlasRig& rig) {
    rig.multiply(rig.blas, kN, rig.a, rig.c);
    rig.overwrite(rig.a);
}

void gemm_ex(const BlasRig& rig) {
    MUST_BLAS(BLAS(GemmEx)(rig.blas, kPlain, kPlain, kN, kN, kN, &kOne, rig.a, DATA_TYPE(R_16F), kN,
                           rig.b, DATA_TYPE(R_16F), kN, &kZero, rig.c, kFloat, kN,
                           BLAS_CONSTANT(COMPUTE_32F), BLAS_CONSTANT(GEMM_DEFAULT)));
    rig.overwrite(rig.b);
}

void strided_batch(const BlasRig& rig) {
    MUST_BLAS(BLAS(SgemmStridedBatched)(rig.blas, kPlain, kPlain, 4, 4, 4, &kOne, rig.a, 4, 0LL,
                                        rig.b, 4, 16LL, &kZero, rig.c, 4, 16LL, 4));
    rig.overwrite(rig.c);
}

void gemv(const BlasRig& rig) {
    MUST_BLAS(BLAS(Sgemv)(rig.blas, kPlain, kN, kN, &kOne, rig.a, kN, rig.b, -2, &kZero, rig.c, 1));
    rig.overwrite(rig.b);
}

void ger(const BlasRig& rig) {
    MUST_BLAS(BLAS(Sger)(rig.blas, kN, kN, &kOne, rig.b, 1, rig.c, 1, rig.a, kN));
    rig.overwrite(rig.a);
}

void symm(const BlasRig& rig) {
    MUST_BLAS(BLAS(Ssymm)(rig.blas, kLeft, kLower, kN, kN, &kOne, rig.a, kN, rig.b, kN, &kZero,
                          rig.c, kN));
    rig.overwrite(rig.a);
}

void trmm(const BlasRig& rig) {
    MUST_BLAS(BLAS(Strmm)(rig.blas, kLeft, kLower, kPlain, kNonUnit, kN, kN, &kOne, rig.a, kN,
                          rig.b, kN, rig.c, kN));
    rig.overwrite(rig.c);
}

void trsm(const BlasRig& rig) {
    MUST_BLAS(BLAS(Strsm)(rig.blas, kLeft, kUpper, kPlain, kNonUnit, kN, kN, &kOne, rig.a, kN,
                          rig.b, kN));
    rig.overwrite(rig.b);
}

void axpy(const BlasRig& rig) {
    MUST_BLAS(BLAS(Saxpy)(rig.blas, kN, &kOne, rig.a, 1, rig.b, 1));
    rig.overwrite(rig.a);
}

void vector_copy(const BlasRig& rig) {
    MUST_BLAS(BLAS(Scopy)(rig.blas, kN, rig.a, 1, rig.b, 1));
    rig.overwrite(rig.b);
}

// In the pairs that follow, the fixed form needs no wait between the streams.

void halves_of_a_matrix(const BlasRig& rig) {
    rig.multiply(rig.blas, rig.fixed ? kN / 2 : kN / 2 + 1, rig.a, rig.c);
    rig.multiply(rig.other_blas, kN / 2, rig.a + kN / 2, rig.c + kN / 2);
}

// The upper triangle of the smaller matrix lies above the diagonal of the larger.
void triangles_of_a_matrix(const BlasRig& rig) {
    MUST_BLAS(BLAS(Ssyrk)(rig.blas, kLower, kPlain, kN, kN, &kOne, rig.a, kN, &kZero, rig.c, kN));
    MUST_BLAS(BLAS(Ssyrk)(rig.other_blas, kUpper, kPlain, kN - 1, kN, &kOne, rig.a, kN, &kZero,
                          rig.fixed ? rig.c + kN : rig.c, kN));
}

void interleaved_vectors(const BlasRig& rig) {
    MUST_BLAS(BLAS(Sscal)(rig.blas, kN, &kOne, rig.a, 2));
    MUST_BLAS(BLAS(Sscal)(rig.other_blas, kN, &kOne, rig.a + (rig.fixed ? 1 : 2), 2));
}

void multiple_of_zero(const BlasRig& rig) {
    MUST_BLAS(BLAS(Sgeam)(rig.blas, kPlain, kPlain, kN, kN, &kOne, rig.a, kN,
                          rig.fixed ? &kZero : &kOne, rig.b, kN, rig.c, kN));
    fill(rig.b, rig.two);
}

// Another thread changes a shared handle's stream before the product is given to it.
void shared_handle(const BlasRig& rig) {
    fill(rig.a, rig.one);
    std::thread([&] {
        MUST_BLAS(BLAS(SetStream)(rig.fixed ? rig.other_blas : rig.blas, rig.two));
    }).join();
    rig.multiply(rig.blas, kN, rig.a, rig.c);
}

void scalar_on_device(const BlasRig& rig) {
    if (!rig.fixed) {
        MUST_BLAS(BLAS(SetPointerMode)(rig.blas, BLAS_CONSTANT(POINTER_MODE_DEVICE)));
    }
    MUST_BLAS(BLAS(Sscal)(rig.blas, kN, rig.fixed ? &kOne : rig.b, rig.a, 1));
    fill(rig.b, rig.two);
}

// Only a result in host memory is waited for.
void result_on_device(const BlasRig& rig) {
    float result = 0;
    if (!rig.fixed) {
        MUST_BLAS(BLAS(SetPointerMode)(rig.blas, BLAS_CONSTANT(POINTER_MODE_DEVICE)));
    }
    MUST_BLAS(BLAS(Sdot)(rig.blas, kN, rig.a, 1, rig.b, 1, rig.fixed ? &result : rig.c));
    fill(rig.a, rig.two);
}

void norm_of_nothing(const BlasRig& rig) {
    float result = 0;
    rig.multiply(rig.blas, kN, rig.a, rig.c);
    MUST_BLAS(BLAS(Snrm2)(rig.blas, rig.fixed ? kN : 0, rig.c, 1, &result));
    fill(rig.a, rig.two);
}

void store_to_mapped_operand(const BlasRig& rig) {
    rig.multiply(rig.blas, kN / 2, rig.mapped, rig.c);
    ++rig.mapped[rig.fixed ? kN / 2 : kN];
}

void store_to_uploaded_matrix(const BlasRig& rig) {
    MUST_BLAS(BLAS(SetMatrixAsync)(kN / 2, kN, 4, rig.mapped, kN, rig.a, kN, rig.one));
    ++rig.mapped[rig.fixed ? kN / 2 : kN];
}

// The pairs that follow are fixed by a wait again.

void download(const BlasRig& rig) {
    rig.multiply(rig.blas, kN, rig.a, rig.c);
    rig.wait_if_fixed(rig.one);
    MUST_BLAS(BLAS(GetVector)(kN, 4, rig.c, kN, rig.pageable, 1));
}

void captured(const BlasRig& rig) {
    GPU(Graph_t) graph = nullptr;
    GPU(GraphExec_t) executable = nullptr;
    MUST(GPU(StreamBeginCapture)(rig.one, GPU(StreamCaptureModeGlobal)));
    rig.multiply(rig.blas, kN, rig.a, rig.c);
    MUST(GPU(StreamEndCapture)(rig.one, &graph));
    MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
    fill(rig.b, rig.two);
    wait_for(rig.two);
    MUST(GPU(GraphLaunch)(executable, rig.one));
    rig.overwrite(rig.a);
}

void lt_bias(const BlasRig& rig) {
    const LtMatrix a(rig.a, kFloat, kN, kN, kN);
    const LtMatrix d(rig.c, kFloat, kN, kN, kN);
    LtProduct product;
    product.set(LT_CONSTANT(MATMUL_DESC_EPILOGUE), LT_CONSTANT(EPILOGUE_BIAS));
    product.set(LT_CONSTANT(MATMUL_DESC_BIAS_POINTER), rig.b);
    product.run(a, a, d, d, rig.one);
    rig.overwrite(rig.b);
}

void shared_workspace(const BlasRig& rig) {
    MUST_BLAS(BLAS(SetWorkspace)(rig.blas, rig.device, kSize));
    MUST_BLAS(BLAS(SetWorkspace)(rig.other_blas, rig.fixed ? rig.other_device : rig.device, kSize));
    MUST_BLAS(BLAS(Sscal)(rig.blas, kN, &kOne, rig.a, 1));
    MUST_BLAS(BLAS(Sscal)(rig.other_blas, kN, &kOne, rig.b, 1));
}

// Destroying a handle is a wait in cuBLAS, and none in hipBLAS.
void destroyed_handle(const BlasRig& rig) {
    rig.multiply(rig.blas, kN, rig.a, rig.c);
    if (rig.fixed != kIsHip) {
        MUST_BLAS(BLAS(Destroy)(rig.other_blas));
    } else if (kIsHip) {
        wait_for(rig.one);
    }
    fill(rig.a, rig.two);
}

void destroyed_lt_handle(const BlasRig& rig) {
    const LtProduct product;
    rig.multiply(rig.blas, kN, rig.a, rig.c);
    if (rig.fixed != kIsHip) {
        MUST_BLAS(BLAS(LtDestroy)(product.library));
    } else if (kIsHip) {
        wait_for(rig.one);
    }
    fill(rig.a, rig.two);
}

void destroyed_on_another_device(const BlasRig& rig) {
    MUST(GPU(SetDevice)(1));
    const Blas elsewhere = blas_on(kLegacy);
    MUST(GPU(SetDevice)(0));
    rig.multiply(rig.blas, kN, rig.a, rig.c);
    MUST_BLAS(BLAS(Destroy)(elsewhere));
    rig.overwrite(rig.a);
}

void run_pairs(bool fixed) {
    for (const auto pair : {gemm,
                            gemm_ex,
                            strided_batch,
                            gemv,
                            ger,
                            symm,
                            trmm,
                            trsm,
                            axpy,
                            vector_copy,
                            halves_of_a_matrix,
                            triangles_of_a_matrix,
                            interleaved_vectors,
                            multiple_of_zero,
                            shared_handle,
                            scalar_on_device,
                            result_on_device,
                            norm_of_nothing,
                            store_to_mapped_operand,
                            store_to_uploaded_matrix,
                            download,
                            captured,
                            lt_bias,
                            shared_workspace,
                            destroyed_handle,
                            destroyed_lt_handle,
                            destroyed_on_another_device}) {
        BlasRig rig;
        rig.fixed = fixed;
        pair(rig);
        MUST(GPU(DeviceSynchronize)());
    }
}

void multiply_through_pointers(const BlasRig& rig, Blas with) {
    float* const* table = reinterpret_cast<float* const*>(rig.device);
    BLAS(SgemmBatched)(with, kPlain, kPlain, kN, kN, kN, &kOne, table, kN, table + 2, kN, &kZero,
                       table + 4, kN, 2);
}

void pointer_array(const BlasRig& rig) {
    multiply_through_pointers(rig, rig.blas);
}

void overwritten_pointer_array(const BlasRig& rig) {
    multiply_through_pointers(rig, rig.blas);
    rig.overwrite(rig.device);
}

void failed_call(const BlasRig& rig) {
    multiply_through_pointers(rig, nullptr);
    rig.overwrite(rig.device);
}

void unknown_type(const BlasRig& rig) {
    const volatile int type_of_the_future = 63;
    MUST_BLAS(BLAS(GemmEx)(rig.blas, kPlain, kPlain, kN, kN, kN, &kOne, rig.a,
                           static_cast<DataType>(type_of_the_future), kN, rig.b, kFloat, kN, &kZero,
                           rig.c, kFloat, kN, BLAS_CONSTANT(COMPUTE_32F),
                           BLAS_CONSTANT(GEMM_DEFAULT)));
}

void past_the_end_of_pinned_memory(const BlasRig& rig) {
    MUST_BLAS(BLAS(Saxpy)(rig.blas, 1 << 30, &kOne, rig.mapped, 1, rig.a, 0));
}

// More columns than are recorded one by one, in the upper half of a matrix.
void large_triangle(const BlasRig& rig) {
    constexpr int kOrder = 1100;
    float* matrix = device_floats(2 * kOrder * kOrder);
    MUST_BLAS(BLAS(Ssyrk)(rig.blas, kLower, kPlain, kOrder, 0, &kOne, rig.a, kOrder, &kZero, matrix,
                          2 * kOrder));
}

void copies(const BlasRig& rig) {
    const float values[] = {1, 0, 2, 0, 3};
    MUST_BLAS(BLAS(SetVector)(3, 4, values, 2, rig.a, 4));
#ifdef CUDART_VERSION
    MUST_BLAS(cublasGetMatrix_64(1, 3, 4, rig.a, 4, rig.mapped, 1));
#else
    MUST_BLAS(hipblasGetMatrix(1, 3, 4, rig.a, 4, rig.mapped, 1));
#endif
    std::printf("%g %g %g\n", rig.mapped[0], rig.mapped[1], rig.mapped[2]);
}

int main(int, char** arguments) {
    const std::map<std::string, void (*)(const BlasRig&)> others = {
        {"pointer_array", pointer_array},
        {"overwritten_pointer_array", overwritten_pointer_array},
        {"failed_call", failed_call},
        {"unknown_type", unknown_type},
        {"past_the_end_of_pinned_memory", past_the_end_of_pinned_memory},
        {"large_triangle", large_triangle},
        {"copies", copies},
    };
    const std::string name = arguments[1];
    if (others.count(name) != 0) {
        others.at(name)(BlasRig());
    } else {
        run_pairs(name == "fixed");
    }
    MUST(GPU(DeviceSynchronize)());
}
