// A set of tensors, by address.
#pragma once

#include "common/ggml_types.h"
#include "recorder/support/flat_map.h"

namespace hazard {

class TensorSet {
  public:
    explicit TensorSet(std::size_t nodes) : places_(nodes + nodes / 2) {}

    bool contains(const ggml::Tensor* tensor) const { return places_.find(tensor) != 0; }

    // Returns whether it is new.
    bool insert(const ggml::Tensor* tensor) {
        ++insertions_;
        return places_.insert(tensor, insertions_) == insertions_;
    }

  private:
    struct Hash {
        std::size_t operator()(const ggml::Tensor* tensor) const {
            return Fingerprint::mix(to_word(tensor));
        }
    };

    FlatMap<const ggml::Tensor*, std::size_t, Hash> places_;
    std::size_t insertions_ = 0;
};

} // namespace hazard
