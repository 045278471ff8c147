// A list of indices as its evenly rising stretches. For the rows of a cache that is far shorter.
#pragma once

#include <cstdint>
#include <optional>

#include "recorder/support/small_vector.h"

namespace hazard {

// A negative index has its top bit set.
struct Progression {
    std::uint64_t first;
    std::uint64_t step;
    std::uint64_t count;

    bool has_negative_index() const { return __uint128_t{step} * (count - 1) + first > INT64_MAX; }
};

using Progressions = SmallVector<Progression, 2>;

template <class Index> class IndexReader {
  public:
    IndexReader(const char* bytes, std::size_t size) : bytes_(bytes), end_(size / sizeof(Index)) {}

    // Nothing if the list has too little order to be kept short.
    std::optional<Progressions> take_all() {
        Progressions all;
        while (position_ < end_ && all.size() < kMaxProgressions) {
            all.push_back(take_progression());
        }
        return position_ == end_ ? std::optional(std::move(all)) : std::nullopt;
    }

  private:
    static constexpr std::size_t kMaxProgressions = 1 << 17;

    std::uint64_t at(std::size_t position) const {
        Index index;
        std::memcpy(&index, bytes_ + position * sizeof(Index), sizeof(Index));
        return static_cast<std::uint64_t>(index);
    }

    Progression take_progression() {
        const std::size_t start = position_;
        const std::uint64_t first = at(start);
        const bool rises = start + 1 < end_ && at(start + 1) > first;
        const std::uint64_t step = rises ? at(start + 1) - first : 1;
        std::size_t next = start + 1;
#pragma GCC unroll 8
        for (std::uint64_t expected = first + step; next < end_; ++next, expected += step) {
            if (at(next) != expected) {
                break;
            }
        }
        position_ = next;
        return {first, step, next - start};
    }

    const char* const bytes_;
    const std::size_t end_;
    std::size_t position_ = 0;
};

inline std::optional<Progressions> read_indices(const char* bytes, std::size_t size,
                                                std::size_t index_size) {
    return index_size == sizeof(std::int64_t) ? IndexReader<std::int64_t>(bytes, size).take_all()
                                              : IndexReader<std::int32_t>(bytes, size).take_all();
}

// `count` indices, after the first `skipped`.
inline Progressions part_of(const Progressions& all, std::uint64_t skipped, std::uint64_t count) {
    Progressions part;
    for (const Progression& one : all) {
        const std::uint64_t passed = std::min(skipped, one.count);
        const std::uint64_t taken = std::min(count, one.count - passed);
        if (taken > 0) {
            part.push_back({one.first + passed * one.step, taken > 1 ? one.step : 1, taken});
        }
        skipped -= passed;
        count -= taken;
    }
    return part;
}

} // namespace hazard
