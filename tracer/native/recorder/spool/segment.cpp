#include "recorder/spool/segment.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "common/threads.h"

namespace hazard {
namespace {

constexpr std::size_t kGrowthStep = 256 << 10;
constexpr std::size_t kStepAhead = 1 << 20;
// A call's records stay in one segment, so the mapping leaves room for a very large graph.
constexpr std::size_t kMappingSize = 64 << 20;
constexpr std::uint64_t kMaxRoomLeft = 64 << 20;
constexpr int kPopulateWrite = 23; // MADV_POPULATE_WRITE, of Linux 5.14 and later.

// Growing past the limit would raise SIGXFSZ in the host.
bool within_file_limit(std::size_t size) {
    rlimit limit{};
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

// The last of a disk is left to the host's own files, and to a file system that copies on write:
// that needs new room for each flushed page that is touched again.
bool leaves_room(int file, std::size_t growth) {
    struct statfs disk{};
    if (fstatfs(file, &disk) != 0 || disk.f_blocks == 0) {
        return true;
    }
    const auto block = static_cast<std::uint64_t>(disk.f_bsize);
    return disk.f_bavail * block >= growth + std::min(kMaxRoomLeft, disk.f_blocks * block / 64);
}

} // namespace

std::shared_ptr<Segment> Segment::create(const std::string& path, const SegmentHeader& header,
                                         std::size_t planned_size) {
    auto segment = std::make_shared<Segment>(path, planned_size);
    const std::string draft = path.substr(0, path.rfind('.')) + ".new";
    const int file = open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) {
        return nullptr;
    }
    const bool mapped = segment->map(file);
    close(file);
    if (mapped) {
        *segment->header_ = header;
    }
    if (!mapped || std::rename(draft.c_str(), path.c_str()) != 0) {
        unlink(draft.c_str());
        return nullptr;
    }
    return segment;
}

// The lock lasts as long as the mapping. It tells a reader that the writer is alive, also from
// another container, where a process id would mean nothing.
bool Segment::map(int file) {
    if (!reserve_in(file, sizeof(SegmentHeader))) {
        return false;
    }
    void* mapping = mmap(nullptr, kMappingSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED) {
        return false;
    }
    header_ = static_cast<SegmentHeader*>(mapping);
    flock(file, LOCK_EX | LOCK_NB);
    return true;
}

void Segment::seal() {
    advise_in_background(MADV_DONTNEED, 0, reserved_);
}

void Segment::unmap() {
    if (header_ != nullptr) {
        munmap(header_, kMappingSize);
        header_ = nullptr;
    }
}

bool Segment::reserve(std::size_t size) {
    const int file = open(path_.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    const bool reserved = reserve_in(file, size);
    close(file);
    return reserved;
}

// The kernel's work for a new page costs more than all the records on it. So once a process has
// shown that it records much, its pages are made a step ahead, off the host's thread.
bool Segment::make_room(std::size_t size) {
    if (size > reserved_ && !reserve(size)) {
        return false;
    }
    next_check_ = reserved_;
    const bool is_busy = size > kGrowthStep || header_->sequence > 0;
    if (is_busy && reserved_ < planned_size_ &&
        reserve(std::min(reserved_ + kStepAhead, planned_size_))) {
        advise_in_background(kPopulateWrite, next_check_, reserved_);
    }
    return true;
}

// It is only advice: if it is late, or not taken, the host faults the pages in by itself.
void Segment::advise_in_background(int advice, std::size_t start, std::size_t end) {
    struct Job {
        std::shared_ptr<Segment> segment;
        int advice;
        std::size_t start;
        std::size_t end;
    };
    const auto body = [](void* argument) -> void* {
        const std::unique_ptr<Job> job(static_cast<Job*>(argument));
        char* pages = reinterpret_cast<char*>(job->segment->header_);
        madvise(pages + job->start, job->end - job->start, job->advice);
        return nullptr;
    };
    auto* job = new Job{shared_from_this(), advice, start, end};
    if (!start_quiet_thread(body, job)) {
        delete job;
    }
}

// Disk space is claimed before it is touched, because a full disk turns a store into SIGBUS.
bool Segment::reserve_in(int file, std::size_t size) {
    const std::size_t wanted = (size + kGrowthStep - 1) / kGrowthStep * kGrowthStep;
    const std::size_t growth = wanted - reserved_;
    if (wanted > kMappingSize || !within_file_limit(wanted) || !leaves_room(file, growth)) {
        return false;
    }
    int error = EINTR;
    while (error == EINTR) {
        error = posix_fallocate(file, static_cast<off_t>(reserved_), static_cast<off_t>(growth));
    }
    if (error == 0) {
        reserved_ = wanted;
    }
    return error == 0;
}

bool Segment::exists() const {
    return access(path_.c_str(), F_OK) == 0;
}

void Segment::set_flag(std::uint32_t flag) {
    __atomic_fetch_or(&header_->flags, flag, __ATOMIC_RELEASE);
}

void Segment::set_alive_at(std::uint64_t time) {
    __atomic_store_n(&header_->alive_at, time, __ATOMIC_RELAXED);
}

// Both only grow, so the sum changes whenever one does.
std::uint64_t Segment::revision() const {
    return __atomic_load_n(&header_->used, __ATOMIC_ACQUIRE) + flags();
}

bool Segment::is_flushed() const {
    return flushed_revision_ == revision();
}

void Segment::flush() {
    const std::uint64_t flushing = revision();
    msync(header_, __atomic_load_n(&header_->used, __ATOMIC_ACQUIRE), MS_SYNC);
    flushed_revision_ = flushing;
}

} // namespace hazard
