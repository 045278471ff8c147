// What ggml's operators do to memory. They are renumbered between builds, so they go by name.
#pragma once

#include <vector>

#include "common/ggml_api.h"

namespace hazard::ggml {

constexpr int kNoOperand = -1;

// An operator that picks slices of one operand by the integers in another.
struct Indexing {
    int indices = kNoOperand;
    int table = kNoOperand; // kNoOperand with indices set: the slices are the result's.
    int axis = 0;
};

struct Operator {
    const char* name = nullptr;
    bool is_view = false;         // Touches no memory.
    bool writes_part = false;     // In place, it leaves some of its result as it was.
    int destination = kNoOperand; // An operand that only names where the result goes.
    Indexing indexing;

    bool is_indexed() const { return indexing.indices != kNoOperand; }
    bool scatters() const { return is_indexed() && indexing.table == kNoOperand; }
};

class Operators {
  public:
    explicit Operators(const Api& api) : api_(api) {}

    Operator of(const Tensor& node);

    // Whether a backend does any work for this node.
    bool runs(const Tensor& node);

  private:
    const Api& api_;
    std::vector<Operator> by_number_;
};

} // namespace hazard::ggml
