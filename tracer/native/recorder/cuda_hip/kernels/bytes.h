// Reading an image of device code. Its size is not given, and nothing that it claims is trusted.
#pragma once

#include <algorithm>
#include <utility>

#include "recorder/cuda_hip/kernels/table.h"
#include "recorder/support/safe_copy.h"

namespace hazard::kernels {

struct Unreadable {};

inline void require(bool condition) {
    if (!condition) {
        throw Unreadable{};
    }
}

// Removes the first bytes, and returns them.
inline std::string_view take(std::string_view& bytes, std::size_t size) {
    require(size <= bytes.size());
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

template <class Value> Value take(std::string_view& bytes) {
    Value value;
    std::memcpy(&value, take(bytes, sizeof(value)).data(), sizeof(value));
    return value;
}

constexpr std::size_t kLargestRead = std::size_t{1} << 30;

// A stretch of this process's memory.
class Image {
  public:
    explicit Image(const char* start, std::size_t size = SIZE_MAX) : start_(start), size_(size) {}
    explicit Image(const std::string& bytes) : Image(bytes.data(), bytes.size()) {}

    Image part(std::size_t offset, std::size_t size) const {
        require(offset <= size_ && size <= size_ - offset);
        return Image(start_ + offset, size);
    }

    bool begins_with(std::string_view magic) const {
        std::string start(magic.size(), '\0');
        return size_ >= magic.size() && copy_safely(start.data(), start_, start.size()) &&
               start == magic;
    }

    std::string read(std::size_t offset, std::size_t size) const {
        require(size <= kLargestRead);
        const char* from = part(offset, size).start_;
        std::string bytes(size, '\0');
        require(copy_safely(bytes.data(), from, size));
        return bytes;
    }

    template <class Value> Value value(std::size_t offset) const {
        Value value;
        read(offset, sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
        return value;
    }

    // Up to the first zero. No read crosses a page, since the next may not be mapped.
    std::string text() const {
        constexpr std::size_t kSmallestPage = 4096;
        std::string text;
        while (text.size() < std::min(size_, kLargestRead)) {
            const std::size_t done = text.size();
            const std::size_t in_page =
                reinterpret_cast<std::size_t>(start_ + done) % kSmallestPage;
            text += read(done, std::min(kSmallestPage - in_page, size_ - done));
            if (const std::size_t end = text.find('\0', done); end != std::string::npos) {
                text.resize(end);
                break;
            }
        }
        return text;
    }

  private:
    const char* start_;
    std::size_t size_;
};

} // namespace hazard::kernels
