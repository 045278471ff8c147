#include "recorder/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <ctime>

namespace hazard {
namespace {

constexpr std::size_t kGrowthStep = 256 << 10;
constexpr std::size_t kSegmentSize = 8 << 20;
// A call's records stay in one segment, so the mapping leaves room for a very large graph.
constexpr std::size_t kMappingSize = 64 << 20;

// Growing past the limit would raise SIGXFSZ in the host.
bool within_file_limit(std::size_t size) {
    rlimit limit{};
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

} // namespace

std::uint64_t monotonic_time() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 +
           static_cast<std::uint64_t>(now.tv_nsec);
}

bool Spool::start_segment_if_due() {
    if (abandoned_ || (segment_ != nullptr && segment_->used < kSegmentSize)) {
        return false;
    }
    if (!open_segment()) {
        abandon();
    }
    return !abandoned_;
}

bool Spool::open_segment() {
    if (start_time_ == 0) {
        start_time_ = monotonic_time();
    }
    path_ = directory_ + "/" + std::to_string(getpid()) + "-" + std::to_string(start_time_) + "-" +
            std::to_string(sequence_) + ".segment";
    const int file = open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) {
        return false;
    }
    reserved_ = 0;
    void* mapping = reserve(sizeof(SegmentHeader))
                        ? mmap(nullptr, kMappingSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                        : MAP_FAILED;
    close(file);
    if (mapping == MAP_FAILED) {
        return false;
    }
    close_segment();
    segment_ = static_cast<SegmentHeader*>(mapping);
    *segment_ = {
        "HZSPOOL",   kSpoolVersion,        0, static_cast<std::uint32_t>(getpid()), sequence_++,
        start_time_, sizeof(SegmentHeader)};
    return true;
}

void Spool::close_segment() {
    if (segment_ != nullptr) {
        munmap(segment_, kMappingSize);
        segment_ = nullptr;
    }
}

// Disk space is claimed before it is touched, because a full disk turns a store into SIGBUS. The
// file is opened anew each time, because the host may close or reuse any descriptor.
bool Spool::reserve(std::size_t size) {
    if (size <= reserved_) {
        return true;
    }
    const std::size_t wanted = (size + kGrowthStep - 1) / kGrowthStep * kGrowthStep;
    if (wanted > kMappingSize || !within_file_limit(wanted)) {
        return false;
    }
    const int file = open(path_.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    const int error = posix_fallocate(file, static_cast<off_t>(reserved_),
                                      static_cast<off_t>(wanted - reserved_));
    close(file);
    if (error == 0) {
        reserved_ = wanted;
    }
    return error == 0;
}

void Spool::append(RecordType type, const Fields& fields) {
    append(type, fields.bytes().data(), fields.bytes().size());
}

void Spool::append(RecordType type, const void* payload, std::size_t size) {
    if (abandoned_) {
        return;
    }
    const RecordHeader header{type, static_cast<std::uint32_t>(size)};
    const std::size_t end = segment_->used + sizeof(header) + size;
    if (!reserve(end)) {
        abandon();
        return;
    }
    char* place = reinterpret_cast<char*>(segment_) + segment_->used;
    std::memcpy(place, &header, sizeof(header));
    std::memcpy(place + sizeof(header), payload, size);
    __atomic_store_n(&segment_->used, end, __ATOMIC_RELEASE);
}

void Spool::gap(std::string_view kind, const std::string& detail) {
    if (gaps_.insert(detail).second) {
        append(RecordType::Gap, Fields().text(kind).text(detail));
    }
}

void Spool::set_flag(std::uint32_t flag) {
    if (segment_ != nullptr) {
        __atomic_fetch_or(&segment_->flags, flag, __ATOMIC_RELEASE);
    }
}

bool Spool::belongs_to_this_process() const {
    return segment_ != nullptr && segment_->process == static_cast<std::uint32_t>(getpid());
}

void Spool::abandon() {
    abandoned_ = true;
    set_flag(kEventsLost);
}

void Spool::restart_in_child() {
    close_segment();
    sequence_ = 0;
    start_time_ = 0;
}

} // namespace hazard
