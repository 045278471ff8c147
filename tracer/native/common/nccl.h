// What the recorder and the stand-ins both know of NCCL and RCCL.
#pragma once

#include <cstddef>
#include <iterator>

namespace hazard {

// `type` is an ncclDataType_t. Those after bfloat16 have one byte.
constexpr std::size_t nccl_bytes(std::size_t count, int type) {
    constexpr std::size_t kSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    const auto index = static_cast<std::size_t>(type);
    return count * (index < std::size(kSizes) ? kSizes[index] : 1);
}

} // namespace hazard
