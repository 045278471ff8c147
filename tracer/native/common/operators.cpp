#include "common/operators.h"

#include <string_view>

namespace hazard::ggml {
namespace {

Indexing indexing_of(std::string_view name) {
    if (name == "GET_ROWS") {
        return {1, 0, 1};
    }
    if (name == "SET_ROWS") {
        return {1, kNoOperand, 1};
    }
    if (name == "MUL_MAT_ID") {
        return {2, 0, 2};
    }
    if (name == "ADD_ID") {
        return {2, 1, 1};
    }
    if (name == "SSM_SCAN") {
        return {6, 0, 3};
    }
    return {};
}

// An operator that is not named here reads all its operands and writes all its result.
Operator describe(const char* own_name) {
    const std::string_view name = own_name;
    Operator described;
    described.name = own_name;
    described.is_view = name == "NONE" || name == "VIEW" || name == "RESHAPE" ||
                        name == "PERMUTE" || name == "TRANSPOSE";
    described.writes_part = name == "SET_ROWS" || name == "SET" || name == "ACC";
    described.indexing = indexing_of(name);
    if (name == "CPY") {
        described.destination = 1;
    } else if (name == "SET_ROWS") {
        described.destination = 2;
    }
    return described;
}

} // namespace

Operator Operators::of(const Tensor& node) {
    const auto number = static_cast<std::size_t>(node.op);
    if (number >= by_number_.size()) {
        by_number_.resize(number + 1);
    }
    if (by_number_[number].name == nullptr) {
        by_number_[number] = describe(api_.op_name(node.op));
    }
    return by_number_[number];
}

bool Operators::runs(const Tensor& node) {
    const bool selected = !api_.flags_computed_nodes || (node.flags & kComputeFlag) != 0;
    return selected && node.elements() > 0 && !of(node).is_view;
}

} // namespace hazard::ggml
