// Appends records to this process's mapped segment files.
//
// A record is in the page cache as soon as it is appended, so no exit, crash or kill loses it.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "recorder/spool/flusher.h"
#include "recorder/support/timestamps.h"

namespace hazard {

struct SpoolSettings {
    std::string directory;
    bool is_durable = false;
    std::uint64_t max_size = 0; // Of this process's segments together; 0 means no limit.

    static SpoolSettings from_environment(const char* directory);
};

class Spool {
  public:
    explicit Spool(SpoolSettings settings);

    // Starts a segment if none is open or the open one is large enough. After true, the caller
    // defines again all that later records refer to, so that each segment stands alone.
    bool start_segment_if_due() {
        constexpr std::size_t kUsualCall = 4096;
        const bool is_due = segment_ == nullptr || segment_->used() + kUsualCall > segment_size_;
        return is_due && start_segment();
    }

    void append(const EventRecord& event);
    void append(RecordType type, std::string_view payload);

    // States a gap in coverage, once in each segment.
    void gap(GapKind kind, std::string_view detail);

    // In a durable recording, puts all that is recorded on the disk. Launches and waits do this as
    // they are appended; call it ahead of one that is recorded only after it has been made.
    void flush_if_durable() {
        if (settings_.is_durable && segment_ != nullptr && !segment_->is_flushed()) {
            segment_->flush();
        }
    }

    // These three need no lock.
    bool is_durable() const { return settings_.is_durable; }
    void mark_exited(int status);
    bool belongs_to_this_process() const;

    // Stops for good, and tells the reader that events are missing.
    void abandon() noexcept;
    bool abandoned() const { return abandoned_; }

    void before_fork() { flusher_.before_fork(); }
    void after_fork() { flusher_.after_fork(); }

    // In the child of a fork: lets go of the parent's segments.
    void restart_in_child();

  private:
    struct SealedSegment {
        std::string path;
        std::size_t size;
    };

    inline void append(RecordType type, const char* payload, std::size_t size);
    bool start_segment();
    void seal_segment();
    void delete_oldest_segments();
    void state_gaps();
    void mark_loss_in_directory() const;
    std::string path_with(const std::string& ending) const;

    const SpoolSettings settings_;
    const std::size_t segment_size_;
    Flusher flusher_;
    std::shared_ptr<Segment> segment_;
    std::deque<SealedSegment> sealed_;
    std::uint64_t sealed_size_ = 0;
    SegmentHeader next_header_{};
    std::atomic<std::uint32_t> owner_{0};
    bool abandoned_ = false;
    std::map<std::string, std::string, std::less<>> gap_kinds_; // By their detail.
};

} // namespace hazard
