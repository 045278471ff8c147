// A fast 128-bit hash of bytes. It detects change, and is no defence against an adversary.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace hazard {

class Fingerprint {
  public:
    void add(std::uint64_t first, std::uint64_t second) {
        low_ = mix(low_ ^ first);
        high_ = mix(high_ ^ second);
    }

    void add_bytes(const char* bytes, std::size_t size) {
        std::uint64_t words[2];
        const char* end = bytes + size;
        for (; end - bytes >= static_cast<std::ptrdiff_t>(sizeof(words)); bytes += sizeof(words)) {
            std::memcpy(words, bytes, sizeof(words));
            add(words[0], words[1]);
        }
        std::memset(words, 0, sizeof(words));
        std::memcpy(words, bytes, static_cast<std::size_t>(end - bytes));
        add(words[0], words[1]);
        add(size, size);
    }

    bool operator==(const Fingerprint& other) const {
        return low_ == other.low_ && high_ == other.high_;
    }

    struct Hash {
        std::size_t operator()(const Fingerprint& print) const {
            return print.low_ ^ mix(print.high_);
        }
    };

  private:
    // One-to-one, so a change to a single word always changes the result.
    static std::uint64_t mix(std::uint64_t value) {
        constexpr std::uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
        value *= kOddMultiplier;
        return value ^ (value >> 29);
    }

    std::uint64_t low_ = 1;
    std::uint64_t high_ = 2;
};

} // namespace hazard
