// Lt products of many shapes, each 4 by 3 by 2, in the order that test_blas_operands.py expects.
// Every operand lies in one allocation, at a multiple of 1000 bytes.
#include "blas.h"

#define LAYOUT(name) LT_CONSTANT(MATRIX_LAYOUT_##name)
#define MATMUL(name) LT_CONSTANT(MATMUL_DESC_##name)

char* place(int index) {
    static char* const memory = reinterpret_cast<char*>(device_floats(4000));
    return memory + 1000 * index;
}

struct Product : LtProduct {
    explicit Product(DataType input = DATA_TYPE(R_16F))
        : a(place(0), input, 4, 2, 6), b(place(1), input, 2, 3, 2) {}
    ~Product() { run(a, b, c, d, kLegacy); }

    LtMatrix a;
    LtMatrix b;
    LtMatrix c{place(2), DATA_TYPE(R_32F), 4, 3, 4};
    LtMatrix d{place(3), DATA_TYPE(R_32F), 4, 3, 5};
};

void plain() {
    Product product;
}

void row_major_batch_without_c() {
    Product product;
    for (LtMatrix* matrix : {&product.a, &product.b, &product.c, &product.d}) {
        matrix->set(LAYOUT(BATCH_COUNT), 2);
    }
    product.d.set(LAYOUT(ORDER), LT_CONSTANT(ORDER_ROW));
    product.d.set(LAYOUT(STRIDED_BATCH_OFFSET), std::int64_t{50});
    product.beta = &kZero;
}

void bias_and_workspace() {
    Product product;
    product.set(MATMUL(EPILOGUE), LT_CONSTANT(EPILOGUE_BIAS));
    product.set(MATMUL(BIAS_POINTER), place(4));
    product.workspace = place(5);
    product.workspace_size = 100;
}

void bias_without_its_epilogue() {
    Product product;
    product.set(MATMUL(BIAS_POINTER), place(4));
}

void bias_gradient_of_b() {
    Product product;
    product.set(MATMUL(EPILOGUE), LT_CONSTANT(EPILOGUE_BGRADB));
    product.set(MATMUL(BIAS_POINTER), place(4));
    product.set(MATMUL(BIAS_DATA_TYPE), DATA_TYPE(R_16F));
}

void gelu_gradient() {
    Product product;
    product.set(MATMUL(EPILOGUE), LT_CONSTANT(EPILOGUE_DGELU_BGRAD));
    product.set(MATMUL(BIAS_POINTER), place(4));
    product.set(MATMUL(EPILOGUE_AUX_POINTER), place(5));
    product.set(MATMUL(EPILOGUE_AUX_LD), std::int64_t{8});
}

void relu_with_auxiliary() {
    Product product;
    product.set(MATMUL(EPILOGUE), LT_CONSTANT(EPILOGUE_RELU_AUX));
    product.set(MATMUL(EPILOGUE_AUX_POINTER), place(5));
    product.set(MATMUL(EPILOGUE_AUX_LD), std::int64_t{128});
}

void scales() {
    Product product(DATA_TYPE(R_8I));
    product.set(MATMUL(A_SCALE_POINTER), place(4));
    product.set(MATMUL(B_SCALE_POINTER), place(5));
    product.set(MATMUL(B_SCALE_MODE), LT_CONSTANT(MATMUL_MATRIX_SCALE_OUTER_VEC_32F));
    product.set(MATMUL(AMAX_D_POINTER), place(6));
}

void scalars_on_device() {
    Product product;
    product.set(MATMUL(POINTER_MODE), LT_CONSTANT(POINTER_MODE_DEVICE));
    product.alpha = place(4);
    product.beta = place(5);
}

void alpha_vector() {
    Product product;
    product.set(MATMUL(POINTER_MODE), LT_CONSTANT(POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST));
    product.alpha = place(4);
    product.beta = &kZero;
}

void block_scales() {
    Product product;
    product.set(MATMUL(A_SCALE_POINTER), place(4));
    product.set(MATMUL(A_SCALE_MODE), LT_CONSTANT(MATMUL_MATRIX_SCALE_VEC32_UE8M0));
}

void pointer_array() {
    Product product;
    product.a.set(LAYOUT(BATCH_MODE), 1);
}

void tiles() {
    Product product;
    product.a.set(LAYOUT(ORDER), kIsHip ? 100 : 2);
}

void unknown_layout() {
    const LtProduct product;
    const LtMatrix d(place(3), DATA_TYPE(R_32F), 4, 3, 5);
    const decltype(d.layout) unknown = nullptr;
    MUST_BLAS(BLAS(LtMatmul)(product.library, product.description, &kOne, place(0), unknown,
                             place(1), unknown, &kZero, nullptr, unknown, d.address, d.layout,
                             nullptr, nullptr, size_t{0}, kLegacy));
}

int main() {
    for (const auto product :
         {plain, row_major_batch_without_c, bias_and_workspace, bias_without_its_epilogue,
          bias_gradient_of_b, gelu_gradient, relu_with_auxiliary, scales, scalars_on_device,
          alpha_vector, block_scales, pointer_array, tiles, unknown_layout}) {
        product();
    }
    MUST(GPU(DeviceSynchronize)());
}
