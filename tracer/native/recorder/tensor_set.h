// A set of tensors, by address, in one allocation.
#pragma once

#include <vector>

#include "common/ggml_types.h"
#include "recorder/fingerprint.h"

namespace hazard {

class TensorSet {
  public:
    explicit TensorSet(std::size_t expected) {
        std::size_t size = 16;
        while (size < 4 * expected) {
            size *= 2;
        }
        slots_.resize(size);
    }

    bool contains(const ggml::Tensor* tensor) const { return slots_[slot_of(tensor)] != nullptr; }

    // Returns whether it is new.
    bool insert(const ggml::Tensor* tensor) {
        const std::size_t slot = slot_of(tensor);
        if (slots_[slot] != nullptr) {
            return false;
        }
        slots_[slot] = tensor;
        if (++count_ > slots_.size() / 2) {
            grow();
        }
        return true;
    }

  private:
    std::size_t slot_of(const ggml::Tensor* tensor) const {
        const std::size_t mask = slots_.size() - 1;
        std::size_t slot = Fingerprint::mix(to_word(tensor)) & mask;
        while (slots_[slot] != nullptr && slots_[slot] != tensor) {
            slot = (slot + 1) & mask;
        }
        return slot;
    }

    void grow() {
        std::vector<const ggml::Tensor*> members(2 * slots_.size());
        members.swap(slots_);
        for (const ggml::Tensor* tensor : members) {
            if (tensor != nullptr) {
                slots_[slot_of(tensor)] = tensor;
            }
        }
    }

    std::vector<const ggml::Tensor*> slots_;
    std::size_t count_ = 0;
};

} // namespace hazard
