// A graph that can run later, on the program's own CPU backend.
#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "common/operators.h"

namespace hazard::simulator {

class GraphJob {
  public:
    // Copies the tensor structs, which the caller reuses. Their data is read when the job runs.
    explicit GraphJob(ggml::Graph* graph);

    // Returns how many indices were out of range. A race can make them so; the CPU backend would
    // abort on one, where a GPU carries on.
    std::size_t run(ggml::Backend* cpu);

  private:
    ggml::Tensor* duplicate(const ggml::Tensor& tensor);
    ggml::Tensor* copy_of(const ggml::Tensor* original);
    std::size_t queue_indexed(ggml::Tensor& node, const ggml::Operator& op);
    void queue_valid_rows(const ggml::Tensor& node, std::int64_t limit);
    void flush(ggml::Backend* cpu);

    ggml::Operators operators_;
    std::deque<ggml::PaddedTensor> tensors_;
    std::deque<std::vector<char>> private_indices_;
    std::unordered_map<const ggml::Tensor*, ggml::Tensor*> copies_;
    std::vector<ggml::Tensor*> nodes_;
    std::unordered_set<const ggml::Tensor*> computed_indices_;
    std::vector<ggml::Tensor*> ready_;
};

} // namespace hazard::simulator
