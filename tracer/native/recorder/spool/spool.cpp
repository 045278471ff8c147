#include "recorder/spool/spool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "recorder/spool/process_identity.h"

namespace hazard {
namespace {

constexpr std::uint64_t kMinSegmentSize = 256 << 10;
constexpr std::uint64_t kMaxSegmentSize = 8 << 20;

std::size_t segment_size_for(std::uint64_t max_size) {
    return max_size == 0 ? kMaxSegmentSize
                         : std::clamp(max_size / 4, kMinSegmentSize, kMaxSegmentSize);
}

// A value that is not a plain number is no limit: guessing a small one would delete events.
std::uint64_t read_max_size() {
    const char* text = std::getenv("HAZARD_TRACE_MAX_SIZE");
    const std::string_view digits = text != nullptr ? text : "";
    if (digits.find_first_not_of("0123456789") != std::string_view::npos) {
        dprintf(STDERR_FILENO, "hazard-trace: HAZARD_TRACE_MAX_SIZE is ignored; give it a number "
                               "of bytes, such as 2000000000\n");
        return 0;
    }
    std::uint64_t size = 0;
    return std::from_chars(digits.begin(), digits.end(), size).ec == std::errc() ? size : 0;
}

bool enters_wait(Operation operation) {
    return operation == Operation::Synchronize || operation == Operation::EventSynchronize ||
           operation == Operation::DeviceSynchronize;
}

bool leaves_wait(Operation operation) {
    return operation == Operation::WaitEnd || operation == Operation::WaitFailed;
}

bool is_launch(Operation operation) {
    return operation == Operation::GraphLaunch || operation == Operation::KernelLaunch ||
           operation == Operation::GraphReplayEnd || operation == Operation::AllReduce;
}

void flush_directory(const std::string& path) {
    const int directory = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0) {
        fsync(directory);
        close(directory);
    }
}

} // namespace

// The path is made absolute, since the host may change its working directory.
SpoolSettings SpoolSettings::from_environment(const char* directory) {
    char resolved[PATH_MAX];
    const char* durable = std::getenv("HAZARD_TRACE_DURABLE");
    return {realpath(directory, resolved) != nullptr ? resolved : directory,
            durable != nullptr && std::string_view(durable) == "1", read_max_size()};
}

Spool::Spool(SpoolSettings settings)
    : settings_(std::move(settings)), segment_size_(segment_size_for(settings_.max_size)) {}

std::string Spool::path_with(const std::string& ending) const {
    return settings_.directory + "/" + std::to_string(next_header_.process) + "-" +
           std::to_string(next_header_.start_time) + ending;
}

bool Spool::start_segment() {
    if (abandoned_) {
        return false;
    }
    if (segment_ == nullptr) {
        const std::uint64_t now = monotonic_time();
        const auto process = static_cast<std::uint32_t>(getpid());
        next_header_ = {kSpoolMagic, kSpoolVersion,         0,           process, 0,
                        now,         sizeof(SegmentHeader), wall_time(), now,     process_birth()};
    }
    flush_if_durable();
    delete_oldest_segments();
    const std::string path = path_with("-" + std::to_string(next_header_.sequence) + ".segment");
    std::shared_ptr<Segment> next = Segment::create(path, next_header_, segment_size_);
    if (next == nullptr) {
        abandon();
        return false;
    }
    ++next_header_.sequence;
    seal_segment();
    // Threads can go on after the exit handlers have run.
    next->set_flag(segment_ != nullptr ? segment_->flags() : 0);
    flusher_.follow(next);
    segment_ = std::move(next);
    owner_ = next_header_.process;
    if (settings_.is_durable) {
        flush_directory(settings_.directory);
    }
    state_gaps();
    return !abandoned_;
}

void Spool::seal_segment() {
    if (segment_ == nullptr) {
        return;
    }
    segment_->seal();
    if (settings_.max_size != 0) {
        sealed_.push_back({segment_->path(), segment_->size_on_disk()});
        sealed_size_ += segment_->size_on_disk();
    }
}

// Makes room for the segment that is about to start. A consumer deletes the oldest first, so those
// that it has taken are always the ones that would go here.
void Spool::delete_oldest_segments() {
    const std::size_t open_size = segment_ != nullptr ? segment_->size_on_disk() : 0;
    while (!sealed_.empty() && sealed_size_ + 2 * open_size > settings_.max_size) {
        unlink(sealed_.front().path.c_str());
        sealed_size_ -= sealed_.front().size;
        sealed_.pop_front();
    }
}

[[gnu::always_inline]] inline void Spool::append(RecordType type, const char* payload,
                                                 std::size_t size) {
    if (abandoned_) {
        return;
    }
    if (!segment_->append(type, payload, size)) {
        abandon();
    } else if (!flusher_.wake()) {
        gap(gaps::kFlush, "no thread could be started to flush the recording, so a power cut can "
                          "lose more than its last second");
    }
}

void Spool::append(const EventRecord& event) {
    append(RecordType::Event, reinterpret_cast<const char*>(&event), sizeof(event));
    if (abandoned_) {
        return;
    }
    if (leaves_wait(event.operation)) {
        flusher_.count_waits(-1);
    } else if (enters_wait(event.operation)) {
        flusher_.count_waits(1);
        flush_if_durable();
    } else if (is_launch(event.operation)) {
        flush_if_durable();
    }
}

void Spool::append(RecordType type, std::string_view payload) {
    append(type, payload.data(), payload.size());
}

void Spool::gap(GapKind kind, std::string_view detail) {
    if (gap_kinds_.find(detail) == gap_kinds_.end()) {
        gap_kinds_.emplace(detail, kind.name);
        append(RecordType::Gap, packed(GapRecord{kind.name, detail}));
    }
}

void Spool::state_gaps() {
    for (const auto& [detail, kind] : gap_kinds_) {
        append(RecordType::Gap, packed(GapRecord{kind, detail}));
    }
}

bool Spool::belongs_to_this_process() const {
    return owner_ == static_cast<std::uint32_t>(getpid());
}

void Spool::mark_exited(int status) {
    const auto low_byte = static_cast<std::uint32_t>(status) & 0xff;
    flusher_.flush_with_flags(kProcessExited | kHasExitStatus | low_byte << 8);
}

void Spool::abandon() noexcept {
    if (std::exchange(abandoned_, true)) {
        return;
    }
    flusher_.stop_counting_waits();
    if (segment_ != nullptr) {
        segment_->set_flag(kEventsLost);
        segment_->flush();
    }
    if (segment_ == nullptr || !segment_->exists()) {
        mark_loss_in_directory();
    }
}

// An empty file takes no block, and mknod takes no descriptor. Failing that, a mode bit that means
// nothing on a directory takes no room at all. This allocates nothing: memory may be what ran out.
void Spool::mark_loss_in_directory() const {
    const char* directory = settings_.directory.c_str();
    char marker[PATH_MAX];
    std::snprintf(marker, sizeof(marker), "%s/%d-%" PRIu64 ".lost", directory, getpid(),
                  next_header_.start_time);
    if (mknod(marker, S_IFREG | 0600, 0) == 0) {
        return;
    }
    const int reason = errno;
    struct stat status{};
    const bool is_directory = stat(directory, &status) == 0 && S_ISDIR(status.st_mode);
    if (!is_directory || chmod(directory, (status.st_mode & ALLPERMS) | S_ISUID) != 0) {
        dprintf(STDERR_FILENO,
                "hazard-trace: not recording: cannot write in %s: %s; set HAZARD_TRACE_SPOOL to a "
                "folder that this program may write in\n",
                directory, std::strerror(reason));
    }
}

// If the parent had given up, so has the child: its tables stopped following the program then.
void Spool::restart_in_child() {
    flusher_.restart_in_child();
    segment_.reset();
    sealed_.clear();
    sealed_size_ = 0;
    owner_ = 0;
}

} // namespace hazard
