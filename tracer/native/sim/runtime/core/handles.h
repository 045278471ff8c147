// The objects that the program holds by an opaque pointer.
#pragma once

#include <memory>
#include <unordered_map>

#include "sim/runtime/core/status.h"

namespace hazard::standin {

using Handle = void*;

template <class Object> class Handles {
  public:
    explicit Handles(Status when_unknown) : when_unknown_(when_unknown) {}

    Handle add(Object object) {
        auto shared = std::make_shared<Object>(std::move(object));
        return objects_.emplace(shared.get(), shared).first->first;
    }

    const std::shared_ptr<Object>& share(Handle handle) const {
        const auto found = objects_.find(handle);
        require(found != objects_.end(), when_unknown_);
        return found->second;
    }

    Object& operator[](Handle handle) const { return *share(handle); }
    void remove(Handle handle) { require(objects_.erase(handle) == 1, when_unknown_); }

  private:
    const Status when_unknown_;
    std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

} // namespace hazard::standin
