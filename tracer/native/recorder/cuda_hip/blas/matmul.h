// The operands of cublasLtMatmul and hipblasLtMatmul.
#pragma once

#include "recorder/cuda_hip/blas/descriptors.h"

namespace hazard::blas {

constexpr int kFloatBits = 32;
constexpr const char* kUnreadDescriptor = "has operands whose descriptors could not be read";
constexpr const char* kBlockScales = "has scales for blocks or batches";

// Never use it under the recorder's lock: it asks the library.
class MatmulReader {
  public:
    explicit MatmulReader(const RuntimeCall& call)
        : call_(call), description_{call, DescriptorKind::Matmul, call.words[matmul::Description]},
          epilogue_(description_.get<unsigned>(matmul::kEpilogue)),
          pointer_mode_(description_.get<PointerMode>(matmul::kPointerMode)) {}

    Operands read() {
        const std::optional<int> scale_type = description_.find<int>(matmul::kScaleType);
        if (!scale_type) {
            operands_.why_incomplete = kUnreadDescriptor;
        }
        scalar_bits_ = scale_type ? bits_of(*scale_type) : kUnknownType;
        const std::optional<Matrix> result = read_matrix("D", Mode::Write, matmul::D);
        if (result && result->operand.is_empty()) {
            return operands_;
        }
        add_inputs();
        if (result) {
            result_ = *result;
            operands_.add(result_.operand);
            add_scalars();
            add_bias();
            add_auxiliary();
            add_scales();
        }
        operands_.add(
            workspace_at(call_.words[matmul::Workspace], call_.words[matmul::WorkspaceSize]));
        return operands_;
    }

  private:
    struct Matrix {
        Operand operand;
        Dimensions dimensions; // As the program counts them, whatever the order in memory.
    };

    std::optional<Matrix> read_matrix(const char* name, Mode mode, std::size_t argument) {
        const Descriptor described{call_, DescriptorKind::Layout, call_.words[argument + 1]};
        const auto type = described.find<int>(layout::kType);
        const auto rows = described.find<std::int64_t>(layout::kRows);
        const auto columns = described.find<std::int64_t>(layout::kColumns);
        const auto leading_dimension = described.find<std::int64_t>(layout::kLeadingDimension);
        if (!type || !rows || !columns || !leading_dimension) {
            operands_.why_incomplete = kUnreadDescriptor;
            return std::nullopt;
        }
        const auto order = described.get<layout::Order>(layout::kOrder);
        const auto batch_mode = described.get<layout::BatchMode>(layout::kBatchMode);
        if (order > layout::Order::Rows || batch_mode > layout::BatchMode::PointerArray ||
            described.get<std::int64_t>(layout::kPlaneOffset) != 0) {
            operands_.why_incomplete = "has operands in tiles, planes or groups";
            return std::nullopt;
        }
        const Dimensions dimensions{*rows, *columns};
        const Batch batch{described.get<int>(layout::kBatchCount, 1),
                          described.get<std::int64_t>(layout::kBatchStride),
                          batch_mode == layout::BatchMode::PointerArray};
        return Matrix{{name, mode, call_.pointer(argument), bits_of(*type),
                       dimensions.transposed_if(order == layout::Order::Rows), *leading_dimension,
                       batch},
                      dimensions};
    }

    // Returns the bits of its elements.
    int add_input(const char* name, std::size_t argument) {
        const std::optional<Matrix> matrix =
            call_.words[argument] != 0 ? read_matrix(name, Mode::Read, argument) : std::nullopt;
        if (matrix) {
            operands_.add(matrix->operand);
        }
        return matrix ? matrix->operand.bits : kUnknownType;
    }

    void add_inputs() {
        if (pointer_mode_ != PointerMode::Host ||
            !is_zero(call_.pointer(matmul::Alpha), scalar_bits_)) {
            input_bits_ = add_input("A", matmul::A);
            add_input("B", matmul::B);
        }
        const bool has_beta_on_host =
            pointer_mode_ == PointerMode::Host || pointer_mode_ == PointerMode::AlphaVectorBetaHost;
        if (pointer_mode_ != PointerMode::AlphaVectorBetaZero &&
            !(has_beta_on_host && is_zero(call_.pointer(matmul::Beta), scalar_bits_))) {
            add_input("C", matmul::C);
        }
    }

    const char* address_in(Constant attribute) const {
        return description_.get<const char*>(attribute);
    }

    // cuBLASLt gives such a stride 64 bits, and hipBLASLt gives the bias's 32.
    Batch batch_with(Constant stride) const {
        const std::optional<std::int64_t> wide = description_.find<std::int64_t>(stride);
        return {result_.operand.batch.count, wide ? *wide : description_.get<int>(stride)};
    }

    void add_scalars() {
        if (pointer_mode_ == PointerMode::Host) {
            return;
        }
        const Dimensions length{pointer_mode_ == PointerMode::Device ? 1 : result_.dimensions.rows};
        operands_.add({"alpha", Mode::Read, call_.pointer(matmul::Alpha), scalar_bits_, length, 0,
                       batch_with(matmul::kAlphaStride)});
        if (pointer_mode_ == PointerMode::Device || pointer_mode_ == PointerMode::Vectors) {
            operands_.add({"beta", Mode::Read, call_.pointer(matmul::Beta), scalar_bits_, length});
        }
    }

    // An epilogue's operand has D's type unless it is given one. With inputs of 8 bits or fewer the
    // default depends on the kernel, and is at most a float.
    void add_with_type(Operand operand, Constant type) {
        operand.bits = bits_of(description_.get<int>(type, kAbsent));
        if (operand.bits == kUnknownType) {
            operand.exact = input_bits_ > 8;
            operand.bits = operand.exact ? result_.operand.bits : kFloatBits;
        }
        operands_.add(operand);
    }

    void add_bias() {
        using namespace matmul;
        const bool is_written =
            (epilogue_ & (kBiasGradient | kBiasGradientOfA | kBiasGradientOfB)) != 0;
        if (is_written || (epilogue_ & kAddsBias) != 0) {
            const auto [rows, columns, part] = result_.dimensions;
            const Dimensions length{(epilogue_ & kBiasGradientOfB) != 0 ? columns : rows};
            add_with_type({"bias", is_written ? Mode::Write : Mode::Read, address_in(kBias),
                           kUnknownType, length, 0, batch_with(kBiasStride)},
                          kBiasType);
        }
    }

    // cuBLASLt keeps one bit of each element for ReLU. Otherwise it is a matrix like D.
    void add_auxiliary() {
        using namespace matmul;
        if ((epilogue_ & kHasAuxiliary) == 0) {
            return;
        }
        const bool is_read = (epilogue_ & (kReluGradient | kGeluGradient)) != 0;
        Operand mask{"auxiliary matrix", is_read ? Mode::Read : Mode::Write, address_in(kAuxiliary),
                     1};
        mask.dimensions = result_.dimensions;
        mask.leading_dimension = description_.get<std::int64_t>(kAuxiliaryLeadingDimension);
        mask.batch = batch_with(kAuxiliaryStride);
        if (!call_.is_hip() && (epilogue_ & (kRelu | kReluGradient)) != 0) {
            operands_.add(mask);
        } else {
            add_with_type(mask, kAuxiliaryType);
        }
    }

    void add_floats(const char* name, Mode mode, Constant pointer, std::int64_t count = 1) {
        operands_.add({name, mode, address_in(pointer), kFloatBits, {count}});
    }

    void add_scale(const char* name, Constant pointer, Constant mode_attribute,
                   std::int64_t vector_length = 0) {
        if (address_in(pointer) == nullptr) {
            return;
        }
        const auto mode = description_.get<matmul::ScaleMode>(mode_attribute);
        const bool is_vector = mode == matmul::ScaleMode::Vector && vector_length > 0;
        add_floats(name, Mode::Read, pointer, is_vector ? vector_length : 1);
        if (is_vector ? result_.operand.batch.count > 1 : mode != matmul::ScaleMode::Scalar) {
            operands_.why_incomplete = kBlockScales;
        }
    }

    void add_scales() {
        using namespace matmul;
        const auto [rows, columns, part] = result_.dimensions;
        add_scale("scale of A", kScaleA, kScaleModeA, rows);
        add_scale("scale of B", kScaleB, kScaleModeB, columns);
        add_scale("scale of C", kScaleC, kScaleModeC);
        add_scale("scale of D", kScaleD, kScaleModeD);
        add_scale("auxiliary scale", kScaleAuxiliary, kScaleModeAuxiliary);
        add_floats("scale of A", Mode::Read, kScaleVectorA, rows);
        add_floats("scale of B", Mode::Read, kScaleVectorB, columns);
        add_floats("maximum of D", Mode::Write, kMaximumD);
        add_floats("auxiliary maximum", Mode::Write, kMaximumAuxiliary);
        if (address_in(kComputedScaleD) != nullptr) {
            operands_.why_incomplete = kBlockScales;
        }
    }

    const RuntimeCall& call_;
    const Descriptor description_;
    const unsigned epilogue_;
    const PointerMode pointer_mode_;
    int scalar_bits_ = kUnknownType;
    int input_bits_ = kUnknownType;
    Matrix result_{};
    Operands operands_;
};

} // namespace hazard::blas
