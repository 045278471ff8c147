// Appends records to this process's mapped segment files.
//
// A record is in the page cache as soon as it is appended, so no exit, crash or kill loses it.
#pragma once

#include <map>

#include "recorder/spool/flusher.h"

namespace hazard {

inline bool enters_wait(Operation operation) {
    return operation == Operation::Synchronize || operation == Operation::EventSynchronize ||
           operation == Operation::DeviceSynchronize;
}

class Spool {
  public:
    // Its other settings come from the environment.
    explicit Spool(const char* directory);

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
        if (is_durable_ && segment_ != nullptr && !segment_->is_flushed()) {
            segment_->flush();
        }
    }

    // Keeps a Ptx record in a file, which all processes share. Returns its name even if there is no
    // room for it, so that the collector misses it and says so. It needs no lock.
    std::string keep_ptx(std::string_view payload) const;

    // These three need no lock.
    bool is_durable() const { return is_durable_; }
    bool belongs_to_this_process() const { return owner_ == getpid(); }
    void mark_exited(int status);

    // Stops for good, and tells the reader that events are missing.
    void abandon() noexcept;
    bool abandoned() const { return abandoned_; }

    void before_fork() { flusher_.mutex.lock(); }
    void after_fork() { flusher_.mutex.unlock(); }

    // In the child of a fork: lets go of the parent's segments.
    void restart_in_child();

  private:
    inline void append_inlined(RecordType type, std::string_view payload);
    bool start_segment();
    void delete_oldest_segments();
    void write_file(const std::string& path, std::string_view bytes) const;
    void mark_loss_in_directory() const;
    std::string path_of(std::size_t sequence) const;

    const std::string directory_;
    const bool is_durable_;
    const std::uint64_t max_size_; // Of this process's segments together; 0 means no limit.
    const std::size_t segment_size_;
    Flusher flusher_;
    std::shared_ptr<Segment> segment_;
    std::deque<std::size_t> kept_sizes_; // Under a limit: of the newest segments, oldest first.
    SegmentHeader next_header_;
    std::atomic<pid_t> owner_{0};
    mutable std::atomic<std::uint64_t> size_of_files_{0};
    bool abandoned_ = false;
    std::map<std::string, GapKind, std::less<>> gaps_; // By their detail.
};

} // namespace hazard
