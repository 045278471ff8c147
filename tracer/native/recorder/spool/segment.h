// One mapped file of the spool.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <string>

#include "recorder/spool/records.h"

namespace hazard {

// The value that makes a record, read as one little-endian number, a multiple of 2^32 - 1.
[[gnu::always_inline]] inline std::uint32_t check_of(RecordType type, const char* payload,
                                                     std::size_t size) {
    std::uint64_t sum = static_cast<std::uint32_t>(type) + size;
    std::uint32_t word = 0;
    std::size_t done = 0;
#pragma GCC unroll 16
    for (; done + sizeof(word) <= size; done += sizeof(word)) {
        std::memcpy(&word, payload + done, sizeof(word));
        sum += word;
    }
    word = 0;
    std::memcpy(&word, payload + done, size - done);
    sum += word;
    sum = (sum & UINT32_MAX) + (sum >> 32);
    return ~static_cast<std::uint32_t>(sum + (sum >> 32));
}

// It keeps no descriptor, because the host may close or reuse any.
class Segment : public std::enable_shared_from_this<Segment> {
  public:
    // Null if the file cannot be made. It appears under `path` with its header complete.
    static std::shared_ptr<Segment> create(const std::string& path, const SegmentHeader& header,
                                           std::size_t planned_size);

    Segment(std::string path, std::size_t planned_size)
        : path_(std::move(path)), planned_size_(planned_size) {}
    ~Segment() { unmap(); }
    Segment(const Segment&) = delete;
    Segment& operator=(const Segment&) = delete;

    // False if there is no room. Inlined, so that for an event the size is a constant.
    [[gnu::always_inline]] bool append(RecordType type, const char* payload, std::size_t size) {
        const RecordHeader header{type, static_cast<std::uint32_t>(size),
                                  check_of(type, payload, size)};
        const std::size_t end = used_ + sizeof(header) + size;
        if (end > next_check_ && !make_room(end)) {
            return false;
        }
        char* place = reinterpret_cast<char*>(header_) + used_;
        // These lines are in no cache, and the next unlock would wait for them.
        __builtin_prefetch(place + kPrefetchDistance, 1);
        __builtin_prefetch(place + kPrefetchDistance + kPrefetchDistance / 8, 1);
        std::memcpy(place, &header, sizeof(header));
        std::memcpy(place + sizeof(header), payload, size);
        used_ = end;
        __atomic_store_n(&header_->used, end, __ATOMIC_RELEASE);
        return true;
    }

    const std::string& path() const { return path_; }
    std::size_t used() const { return used_; }
    std::size_t size_on_disk() const { return reserved_; }

    // After the last append: gives the pages back, and leaves them to be flushed.
    void seal();
    void unmap();

    // Any thread may call these, at any time.
    bool exists() const;
    std::uint32_t flags() const { return __atomic_load_n(&header_->flags, __ATOMIC_ACQUIRE); }
    void set_flag(std::uint32_t flag);
    void set_alive_at(std::uint64_t time);
    bool is_flushed() const;
    void flush();

  private:
    static constexpr std::size_t kPrefetchDistance = 512;

    bool map(int file);
    bool make_room(std::size_t size);
    bool reserve(std::size_t size);
    bool reserve_in(int file, std::size_t size);
    void advise_in_background(int advice, std::size_t start, std::size_t end);
    std::uint64_t revision() const;

    const std::string path_;
    const std::size_t planned_size_;
    SegmentHeader* header_ = nullptr;
    std::size_t used_ = sizeof(SegmentHeader);
    std::size_t reserved_ = 0;
    std::size_t next_check_ = 0;
    std::atomic<std::uint64_t> flushed_revision_{0};
};

} // namespace hazard
