#include "recorder/spool/spool.h"

#include <sys/stat.h>

#include <charconv>
#include <cinttypes>
#include <climits>
#include <cstdlib>
#include <numeric>

#include "recorder/spool/process_identity.h"
#include "recorder/support/hash.h"
#include "recorder/support/thread_ids.h"

namespace hazard {
namespace {

constexpr std::uint64_t kMinSegmentSize = 256 << 10;
constexpr std::uint64_t kMaxSegmentSize = 8 << 20;
// Of PTX, for one process. It does not count towards --max-size.
constexpr std::uint64_t kMostBytesInFiles = 256 << 20;

std::string_view setting(const char* name) {
    const char* text = std::getenv(name);
    return text != nullptr ? text : "";
}

// A value that is not a plain number is no limit: guessing a small one would delete events.
std::uint64_t read_max_size() {
    const std::string_view digits = setting("HAZARD_TRACE_MAX_SIZE");
    if (digits.find_first_not_of("0123456789") != std::string_view::npos) {
        dprintf(STDERR_FILENO, "hazard-trace: HAZARD_TRACE_MAX_SIZE is ignored; give it a number "
                               "of bytes, such as 2000000000\n");
        return 0;
    }
    std::uint64_t size = 0;
    return std::from_chars(digits.begin(), digits.end(), size).ec == std::errc() ? size : 0;
}

// The host may change its working directory.
std::string absolute(const char* path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) != nullptr ? resolved : path;
}

bool leaves_wait(Operation operation) {
    return operation == Operation::WaitEnd || operation == Operation::WaitFailed ||
           operation == Operation::WaitIgnored;
}

bool is_launch(Operation operation) {
    return operation == Operation::GraphLaunch || operation == Operation::KernelLaunch ||
           operation == Operation::GraphReplayEnd || operation == Operation::AllReduce;
}

} // namespace

Spool::Spool(const char* directory)
    : directory_(absolute(directory)), is_durable_(setting("HAZARD_TRACE_DURABLE") == "1"),
      max_size_(read_max_size()),
      segment_size_(max_size_ == 0 ? kMaxSegmentSize
                                   : std::clamp(max_size_ / 4, kMinSegmentSize, kMaxSegmentSize)) {}

std::string Spool::path_of(std::size_t sequence) const {
    return directory_ + "/" + std::to_string(next_header_.process) + "-" +
           std::to_string(next_header_.start_time) + "-" + std::to_string(sequence) + ".segment";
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
    } else if (max_size_ != 0) {
        delete_oldest_segments();
    }
    flush_if_durable();
    // Threads can go on after the exit handlers have run, and the process can end at any moment.
    next_header_.flags = segment_ != nullptr ? segment_->flags() : 0;
    const auto next = std::make_shared<Segment>(path_of(next_header_.sequence), segment_size_);
    if (!next->create(next_header_)) {
        abandon();
        return false;
    }
    ++next_header_.sequence;
    flusher_.follow(next);
    if (segment_ != nullptr) {
        next->set_flags(segment_->flags());
        segment_->seal();
    }
    segment_ = next;
    owner_ = getpid();
    if (is_durable_) {
        fsync(OpenFile(directory_, O_RDONLY | O_DIRECTORY).descriptor);
    }
    for (const auto& [detail, kind] : gaps_) {
        append(RecordType::Gap, packed(GapRecord{kind.name, detail}));
    }
    return !abandoned_;
}

// Makes room for another segment like the open one, which stays. A consumer deletes the oldest
// first, so those that it has taken are always the ones that would go here.
void Spool::delete_oldest_segments() {
    kept_sizes_.push_back(segment_->size_on_disk());
    auto needed = std::accumulate(kept_sizes_.begin(), kept_sizes_.end(), kept_sizes_.back());
    for (; kept_sizes_.size() > 1 && needed > max_size_; kept_sizes_.pop_front()) {
        unlink(path_of(next_header_.sequence - kept_sizes_.size()).c_str());
        needed -= kept_sizes_.front();
    }
}

[[gnu::always_inline]] inline void Spool::append_inlined(RecordType type,
                                                         std::string_view payload) {
    if (abandoned_) {
        return;
    }
    if (!segment_->append(type, payload)) {
        abandon();
    } else if (!flusher_.wake()) {
        gap(gaps::kFlush, "no thread could be started to flush the recording, so a power cut can "
                          "lose more than its last second");
    }
}

void Spool::append(const EventRecord& event) {
    append_inlined(RecordType::Event, {reinterpret_cast<const char*>(&event), sizeof(event)});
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
    append_inlined(type, payload);
}

void Spool::gap(GapKind kind, std::string_view detail) {
    if (gaps_.find(detail) == gaps_.end()) {
        gaps_.emplace(detail, kind);
        append(RecordType::Gap, packed(GapRecord{kind.name, detail}));
    }
}

std::string Spool::keep_ptx(std::string_view payload) const {
    Fingerprint print;
    print.add_bytes(payload.data(), payload.size());
    const std::string name = print.text() + ".ptx";
    const std::string path = directory_ + "/" + name;
    if (access(path.c_str(), F_OK) != 0 &&
        (size_of_files_ += payload.size()) <= kMostBytesInFiles) {
        const RecordHeader header{RecordType::Ptx, static_cast<std::uint32_t>(payload.size()),
                                  check_of(RecordType::Ptx, payload)};
        write_file(path, packed(header).append(payload));
    }
    return name;
}

// The file gets its name only once it is whole.
void Spool::write_file(const std::string& path, std::string_view bytes) const {
    const std::string draft = path + "." + std::to_string(thread_id());
    const OpenFile file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    const bool is_whole =
        may_grow(file, 0, bytes.size()) &&
        write(file.descriptor, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()) &&
        (!is_durable_ || fsync(file.descriptor) == 0);
    if (!is_whole || rename(draft.c_str(), path.c_str()) != 0) {
        unlink(draft.c_str());
    }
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
        segment_->set_flags(kEventsLost);
        segment_->flush();
    }
    if (segment_ == nullptr || !segment_->exists()) {
        mark_loss_in_directory();
    }
}

// An empty file takes no block, and mknod takes no descriptor. Failing that, a mode bit that means
// nothing on a directory takes no room at all. This allocates nothing: memory may be what ran out.
void Spool::mark_loss_in_directory() const {
    const char* directory = directory_.c_str();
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
    kept_sizes_.clear();
    owner_ = 0;
}

} // namespace hazard
