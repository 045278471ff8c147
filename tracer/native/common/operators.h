// What ggml's operators do to memory. They are renumbered between builds, so they go by name.
#pragma once

#include "common/ggml_api.h"

namespace hazard::ggml {

constexpr int kNoOperand = -1;

// How much of its result an operator writes.
enum class Writes {
    All,
    Part,    // In place, it leaves some of it as it was.
    Nothing, // It is a view or an input, and touches no memory.
};

// An operator that picks slices of one operand by the integers in another.
struct Indexing {
    int indices = kNoOperand;
    int table = kNoOperand; // kNoOperand with indices set: the slices are the result's.
    int axis = 0;
};

struct Operator {
    const char* name = nullptr;
    Writes writes = Writes::All;
    Indexing indexing = {};
    int destination = kNoOperand; // An operand that only names where the result goes.

    bool is_indexed() const { return indexing.indices != kNoOperand; }
    bool scatters() const { return is_indexed() && indexing.table == kNoOperand; }
};

// An operator that is not listed reads all its operands and writes all its result.
constexpr Operator kSpecialOperators[] = {
    {"NONE", Writes::Nothing},
    {"VIEW", Writes::Nothing},
    {"RESHAPE", Writes::Nothing},
    {"PERMUTE", Writes::Nothing},
    {"TRANSPOSE", Writes::Nothing},
    {"SET", Writes::Part},
    {"ACC", Writes::Part},
    {"CPY", Writes::All, {}, 1},
    {"SET_ROWS", Writes::Part, {1, kNoOperand, 1}, 2},
    {"GET_ROWS", Writes::All, {1, 0, 1}},
    {"MUL_MAT_ID", Writes::All, {2, 0, 2}},
    {"ADD_ID", Writes::All, {2, 1, 1}},
    {"SSM_SCAN", Writes::All, {6, 0, 3}},
};

// The running build's operators, by its numbers.
class Operators {
  public:
    explicit Operators(const Api& api) : api_(api) {}

    Operator of(const Tensor& node) {
        const auto number = static_cast<std::size_t>(node.op);
        while (number >= by_number_.size()) {
            by_number_.push_back(named(api_.op_name(static_cast<int>(by_number_.size()))));
        }
        return by_number_[number];
    }

    // Whether a backend does any work for this node.
    bool runs(const Tensor& node) {
        const bool selected = !api_.flags_computed_nodes || (node.flags & kComputeFlag) != 0;
        return selected && node.elements() > 0 && of(node).writes != Writes::Nothing;
    }

  private:
    static Operator named(const char* name) {
        for (const Operator& special : kSpecialOperators) {
            if (name != nullptr && std::strcmp(special.name, name) == 0) {
                return special;
            }
        }
        return {name};
    }

    const Api& api_;
    std::vector<Operator> by_number_;
};

} // namespace hazard::ggml
