// A fast 128-bit hash. It detects change, and is no defence against an adversary.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

namespace hazard {

class Fingerprint {
  public:
    // Long inputs are taken in blocks of this size, at about the speed of memory.
    static constexpr std::size_t kBlockSize = 320;

    void add(std::uint64_t first, std::uint64_t second) {
        low_ = mix(low_ ^ first);
        high_ = mix(high_ ^ second);
    }

    void add(const Fingerprint& other) { add(other.low_, other.high_); }

    void add_bytes(const char* bytes, std::size_t size) {
        const char* end = bytes + size;
        if (size >= kBlockSize) {
            add_adjacent_blocks(bytes, size / kBlockSize);
            bytes = end - size % kBlockSize;
        }
        std::uint64_t words[2];
        for (; end - bytes >= static_cast<std::ptrdiff_t>(sizeof(words)); bytes += sizeof(words)) {
            std::memcpy(words, bytes, sizeof(words));
            add(words[0], words[1]);
        }
        const auto rest = static_cast<std::size_t>(end - bytes);
        const std::size_t half = rest / 2;
        add(short_word(bytes, half), short_word(bytes + half, rest - half));
        add(size, size);
    }

    // One block from each of these addresses.
    void add_blocks(const void* const* blocks, std::size_t count);

    bool operator==(const Fingerprint& other) const {
        return low_ == other.low_ && high_ == other.high_;
    }

    std::string text() const { return std::to_string(low_) + "-" + std::to_string(high_); }

    struct Hash {
        std::size_t operator()(const Fingerprint& print) const noexcept {
            return print.low_ ^ mix(print.high_);
        }
    };

    // One-to-one, so a change to a single word always changes the result.
    static constexpr std::uint64_t mix(std::uint64_t value) {
        constexpr std::uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
        value *= kOddMultiplier;
        return value ^ (value >> 29);
    }

  private:
    void add_adjacent_blocks(const char* bytes, std::size_t count);

    // Up to eight bytes, without the call that a memcpy of unknown size would be.
    static std::uint64_t short_word(const char* bytes, std::size_t size) {
        std::uint32_t ends[2] = {};
        if (size >= sizeof(ends[0])) {
            std::memcpy(&ends[0], bytes, sizeof(ends[0]));
            std::memcpy(&ends[1], bytes + size - sizeof(ends[1]), sizeof(ends[1]));
        } else {
            for (std::size_t index = 0; index < size; ++index) {
                ends[0] = ends[0] << 8 | static_cast<std::uint8_t>(bytes[index]);
            }
        }
        return std::uint64_t{ends[1]} << 32 | ends[0];
    }

    std::uint64_t low_ = 1;
    std::uint64_t high_ = 2;
};

} // namespace hazard
