// One mapped file of the spool.
#pragma once

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <utility>

#include "common/threads.h"
#include "recorder/spool/records.h"
#include "recorder/support/open_file.h"

namespace hazard {

constexpr int kPopulateForWriting = 23; // MADV_POPULATE_WRITE, of Linux 5.14 and later.
constexpr std::uint64_t kMaxRoomLeft = 64 << 20;

// The value that makes a record, read as one little-endian number, a multiple of 2^32 - 1.
[[gnu::always_inline]] inline std::uint32_t check_of(RecordType type, std::string_view payload) {
    std::uint64_t sum = static_cast<std::uint32_t>(type) + payload.size();
    std::uint32_t word = 0;
    std::size_t done = 0;
#pragma GCC unroll 16
    for (; done + sizeof(word) <= payload.size(); done += sizeof(word)) {
        std::memcpy(&word, payload.data() + done, sizeof(word));
        sum += word;
    }
    word = 0;
    std::memcpy(&word, payload.data() + done, payload.size() - done);
    sum += word;
    sum = (sum & UINT32_MAX) + (sum >> 32);
    return ~static_cast<std::uint32_t>(sum + (sum >> 32));
}

// Growing past the process's limit would raise SIGXFSZ in the host. The last of a disk is left to
// the host's own files, and to a file system that copies on write: that needs new room for each
// flushed page that is touched again.
inline bool may_grow(const OpenFile& file, std::size_t size, std::size_t growth) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    struct statfs disk{};
    if (fstatfs(file.descriptor, &disk) != 0 || disk.f_blocks == 0) {
        return size + growth <= limit.rlim_cur;
    }
    const auto block = static_cast<std::uint64_t>(disk.f_bsize);
    const std::uint64_t spared = std::min(kMaxRoomLeft, disk.f_blocks * block / 64);
    return size + growth <= limit.rlim_cur && disk.f_bavail * block >= growth + spared;
}

class Segment : public std::enable_shared_from_this<Segment> {
  public:
    Segment(std::string file, std::size_t planned_size)
        : path(std::move(file)), planned_size_(planned_size) {}
    ~Segment() { unmap(); }
    Segment(const Segment&) = delete;
    Segment& operator=(const Segment&) = delete;

    // False if the file cannot be made. It appears under its path with its header complete.
    bool create(const SegmentHeader& header) {
        const std::string draft = path.substr(0, path.rfind('.')) + ".new";
        const OpenFile file(draft, O_RDWR | O_CREAT | O_EXCL);
        if (file.descriptor < 0) {
            return false;
        }
        const bool is_made = map(file, header) && std::rename(draft.c_str(), path.c_str()) == 0;
        if (!is_made) {
            unlink(draft.c_str());
        }
        return is_made;
    }

    // False if there is no room. Inlined, so that for an event the size is a constant.
    [[gnu::always_inline]] bool append(RecordType type, std::string_view payload) {
        const RecordHeader header{type, static_cast<std::uint32_t>(payload.size()),
                                  check_of(type, payload)};
        const std::size_t end = used_ + sizeof(header) + payload.size();
        if (end > next_check_ && !make_room(end)) {
            return false;
        }
        char* place = reinterpret_cast<char*>(header_) + used_;
        // These lines are in no cache, and the next unlock would wait for them.
        __builtin_prefetch(place + kPrefetchDistance, 1);
        __builtin_prefetch(place + kPrefetchDistance + kPrefetchDistance / 8, 1);
        std::memcpy(place, &header, sizeof(header));
        std::memcpy(place + sizeof(header), payload.data(), payload.size());
        used_ = end;
        __atomic_store_n(&header_->used, end, __ATOMIC_RELEASE);
        return true;
    }

    std::size_t used() const { return used_; }
    std::size_t size_on_disk() const { return reserved_; }

    // After the last append: gives the pages back, and leaves them to be flushed.
    void seal() { advise_in_background(MADV_DONTNEED, 0, reserved_); }

    void unmap() {
        if (header_ != nullptr) {
            munmap(std::exchange(header_, nullptr), kMappingSize);
        }
    }

    // Any thread may call the rest, at any time.
    bool exists() const { return access(path.c_str(), F_OK) == 0; }
    std::uint32_t flags() const { return __atomic_load_n(&header_->flags, __ATOMIC_ACQUIRE); }
    void set_flags(std::uint32_t flags) {
        __atomic_fetch_or(&header_->flags, flags, __ATOMIC_RELEASE);
    }
    void set_alive_at(std::uint64_t time) {
        __atomic_store_n(&header_->alive_at, time, __ATOMIC_RELAXED);
    }
    bool is_flushed() const { return flushed_revision_ == revision(); }

    // Call it ahead of a flush on another thread than the writer's. For each page that is still
    // mapped, the flush would interrupt the writer's processor; this does so once for them all.
    void release_full_pages() {
        const auto page = static_cast<std::size_t>(getpagesize());
        const std::size_t end = __atomic_load_n(&header_->used, __ATOMIC_ACQUIRE) / page * page;
        if (end > page) {
            madvise(reinterpret_cast<char*>(header_) + page, end - page, MADV_DONTNEED);
        }
    }

    void flush() {
        const std::uint64_t flushing = revision();
        msync(header_, __atomic_load_n(&header_->used, __ATOMIC_ACQUIRE), MS_SYNC);
        flushed_revision_ = flushing;
    }

    const std::string path;

  private:
    static constexpr std::size_t kPrefetchDistance = 512;
    static constexpr std::size_t kGrowthStep = 256 << 10;
    static constexpr std::size_t kStepAhead = 1 << 20;
    // A call's records stay in one segment, so the mapping leaves room for a very large graph.
    static constexpr std::size_t kMappingSize = 64 << 20;

    // Both only grow, so the sum changes whenever one does.
    std::uint64_t revision() const {
        return __atomic_load_n(&header_->used, __ATOMIC_ACQUIRE) + flags();
    }

    // The lock lasts as long as the mapping. It tells a reader that the writer is alive, also from
    // another container, where a process id would mean nothing.
    bool map(const OpenFile& file, const SegmentHeader& header) {
        if (!reserve(file, sizeof(header))) {
            return false;
        }
        void* mapping =
            mmap(nullptr, kMappingSize, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor, 0);
        if (mapping == MAP_FAILED) {
            return false;
        }
        header_ = new (mapping) SegmentHeader(header);
        flock(file.descriptor, LOCK_EX | LOCK_NB);
        return true;
    }

    // The kernel's work for a new page costs more than all the records on it. So once a process has
    // shown that it records much, its pages are made a step ahead, off the host's thread.
    [[gnu::noinline]] bool make_room(std::size_t size) {
        if (size > reserved_ && !reserve({path, O_RDWR}, size)) {
            return false;
        }
        next_check_ = reserved_;
        const bool is_busy = size > kGrowthStep || header_->sequence > 0;
        if (is_busy && reserved_ < planned_size_ &&
            reserve({path, O_RDWR}, std::min(reserved_ + kStepAhead, planned_size_))) {
            advise_in_background(kPopulateForWriting, next_check_, reserved_);
        }
        return true;
    }

    // Disk space is claimed before it is touched, because a full disk turns a store into SIGBUS.
    bool reserve(const OpenFile& file, std::size_t size) {
        const std::size_t wanted = (size + kGrowthStep - 1) / kGrowthStep * kGrowthStep;
        const std::size_t growth = wanted - reserved_;
        if (wanted > kMappingSize || !may_grow(file, reserved_, growth)) {
            return false;
        }
        int error = EINTR;
        while (error == EINTR) {
            error = posix_fallocate(file.descriptor, static_cast<off_t>(reserved_),
                                    static_cast<off_t>(growth));
        }
        reserved_ = error == 0 ? wanted : reserved_;
        return error == 0;
    }

    // It is only advice: if it is late, or not taken, the host faults the pages in by itself.
    void advise_in_background(int advice, std::size_t start, std::size_t end) {
        start_quiet_thread([segment = shared_from_this(), advice, start, end] {
            madvise(reinterpret_cast<char*>(segment->header_) + start, end - start, advice);
        });
    }

    const std::size_t planned_size_;
    SegmentHeader* header_ = nullptr;
    std::size_t used_ = sizeof(SegmentHeader);
    std::size_t reserved_ = 0;
    std::size_t next_check_ = 0;
    std::atomic<std::uint64_t> flushed_revision_{0};
};

} // namespace hazard
