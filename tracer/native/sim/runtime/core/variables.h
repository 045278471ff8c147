// The __device__ and __constant__ variables of a program or a module.
#pragma once

#include <map>

#include "sim/runtime/core/memory.h"

namespace hazard::standin {

// Each device has its own instance, from its first use. No image is read, so it starts as zeros.
class Variable {
  public:
    explicit Variable(std::size_t size) : size_(size) {}

    std::size_t size() const { return size_; }

    std::byte* address_on(Memory& memory, int device) {
        void*& address = addresses_[device];
        if (address == nullptr) {
            address = memory.allocate(MemoryKind::Variable, device, size_);
        }
        return static_cast<std::byte*>(address);
    }

    void release(Memory& memory) const {
        for (const auto& [device, address] : addresses_) {
            memory.forget(address, size_);
        }
    }

  private:
    std::size_t size_;
    std::map<int, void*> addresses_;
};

} // namespace hazard::standin
