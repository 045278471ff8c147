// Where an operator's schema says too much or too little about what it touches.
//
// On a device this list is short, because an operator counts only if it launches something itself.
// That leaves out views, `record_stream` and the argument of `ones_like`.
#pragma once

#include "common/modules.h"
#include "recorder/pytorch/abi.h"

namespace hazard::pytorch {

// clang-format off
constexpr std::string_view kPickingOperators[] = {
    "index", "_unsafe_index", "_unsafe_masked_index", "index_select", "gather", "take",
    "take_along_dim", "masked_select", "embedding", "embedding_bag", "_embedding_bag",
    "_embedding_bag_forward_only", "embedding_renorm_", "index_put_", "_index_put_impl_",
    "index_add_", "index_copy_", "index_fill_", "index_reduce_", "scatter_", "scatter_add_",
    "scatter_reduce_", "put_", "masked_scatter_", "nll_loss_forward", "nll_loss2d_forward",
    "grid_sampler_2d", "grid_sampler_3d", "fill_diagonal_", "tril_", "triu_", "tril", "triu",
};

constexpr std::string_view kShapeOperators[] = {
    "resize_", "resize_as_", "set_", "set_data", "record_stream", "type_as", "result_type", "size",
    "stride", "numel", "dim", "detach_", "t_", "transpose_", "swapaxes_", "swapdims_", "squeeze_",
    "unsqueeze_", "as_strided_", "rename_", "requires_grad_", "retain_grad", "empty",
    "_assert_tensor_metadata", "_shape_as_tensor", "_debug_has_internal_overlap",
};
// clang-format on

class OperatorRules {
  public:
    explicit OperatorRules(const FunctionSchema& schema) : schema_(schema) {}

    std::string_view name() const { return schema_.name.view(); }
    bool is_built_in() const { return starts_with(name(), "aten::"); }

    // The schemas of collectives, and those that are inferred from a C++ signature, mark no writes.
    bool states_effects() const {
        const auto is_written = [](const SchemaArgument& one) { return one.is_written(); };
        return is_built_in() ||
               (!has("c10d") && !starts_with(name(), "symm_mem::") &&
                (schema_.returns.size() > 0 ||
                 std::any_of(schema_.arguments.begin(), schema_.arguments.end(), is_written)));
    }

    // Whether it touches only those parts of its first argument that other data picks.
    bool picks_from_first() const { return is_among(kPickingOperators); }

    bool writes(const SchemaArgument& argument, const Items<IValue>& inputs) const {
        if (argument.is_written()) { // A fused optimizer changes gradients only to unscale them.
            const bool is_gradient =
                argument.name.view() == "grads" && starts_with(name(), "aten::_fused");
            const IValue* scale = is_gradient ? find("grad_scale", inputs) : nullptr;
            return scale == nullptr || scale->tensor() != nullptr;
        }
        if (starts_with(argument.name.view(), "running_") && is_built_in() && !has("backward")) {
            const IValue* training = find("training", inputs);
            return training != nullptr ? training->flag() : has("_stats") || has("with_update");
        }
        return false;
    }

    // For the host, where no launch tells whether it looked at the elements.
    bool needs_only_shapes() const {
        const auto is_viewed = [](const SchemaArgument& one) {
            return one.alias != nullptr && !one.is_written();
        };
        return std::any_of(schema_.arguments.begin(), schema_.arguments.end(), is_viewed) ||
               has("_like") || has("::new_") || has("::is_") || has("::_has_") || has("::sym_") ||
               is_among(kShapeOperators);
    }

    // Tensor.tolist and Tensor.numpy are no operators. This is the last that they call.
    bool hands_out_elements() const { return name() == "aten::resolve_neg"; }

    bool only_allocates() const { return starts_with(name(), "aten::empty"); }

  private:
    bool has(std::string_view part) const { return name().find(part) != std::string_view::npos; }

    template <class Names> bool is_among(const Names& names) const {
        return is_built_in() &&
               std::count(std::begin(names), std::end(names), name().substr(6)) > 0;
    }

    const IValue* find(std::string_view argument, const Items<IValue>& inputs) const {
        for (std::size_t index = 0; index < inputs.size(); ++index) {
            if (schema_.arguments.first[index].name.view() == argument) {
                return inputs.first + index;
            }
        }
        return nullptr;
    }

    const FunctionSchema& schema_;
};

} // namespace hazard::pytorch
