// The objects that the program holds by an opaque pointer, which is their address.
//
// The type of such an object has a member kWhenUnknown: the error for a handle that names none.
#pragma once

#include <memory>
#include <unordered_map>

#include "sim/runtime/core/status.h"

namespace hazard::standin {

// Never destroyed: programs release their objects from static destructors.
template <class Object> auto& live_objects() {
    static auto& all = *new std::unordered_map<const void*, std::shared_ptr<Object>>;
    return all;
}

template <class Object> Object* keep(std::shared_ptr<Object> shared) {
    live_objects<Object>().emplace(shared.get(), shared);
    return shared.get();
}

template <class Object> Object* keep(Object object) {
    return keep(std::make_shared<Object>(std::move(object)));
}

template <class Object> const std::shared_ptr<Object>& share(Object* handle) {
    const auto found = live_objects<Object>().find(handle);
    require(found != live_objects<Object>().end(), Object::kWhenUnknown);
    return found->second;
}

template <class Object> void create(Object*& handle) {
    handle = keep(Object{});
}

template <class Object> void destroy(Object* handle) {
    require(live_objects<Object>().erase(handle) == 1, Object::kWhenUnknown);
}

template <class Value, class = void> constexpr bool kHasHandle = false;
template <class Value>
constexpr bool kHasHandle<Value, std::void_t<decltype(Value::kWhenUnknown)>> = true;

// What an argument refers to, be it a handle or a plain pointer. Streams and contexts overload it.
template <class Value> Value& resolve(Value* pointer) {
    if constexpr (kHasHandle<Value>) {
        return *share(pointer);
    } else {
        require(pointer != nullptr);
        return *pointer;
    }
}

} // namespace hazard::standin
