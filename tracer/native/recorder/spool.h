// Appends records to this process's mapped segment files.
//
// A record is in the page cache as soon as it is appended, so no exit, crash or kill loses it.
#pragma once

#include <set>
#include <string>

#include "recorder/records.h"

namespace hazard {

std::uint64_t monotonic_time();

class Spool {
  public:
    explicit Spool(std::string directory) : directory_(std::move(directory)) {}

    // Starts a segment if none is open or the open one is large enough. After true, the caller
    // defines again all that later records refer to, so that each segment stands alone.
    bool start_segment_if_due();

    void append(const EventRecord& event) { append(RecordType::Event, &event, sizeof(event)); }
    void append(RecordType type, const Fields& fields);

    // States a gap in coverage, once.
    void gap(std::string_view kind, const std::string& detail);

    void mark_exited() { set_flag(kProcessExited); }

    // Stops for good, and tells the reader that events are missing.
    void abandon();
    bool abandoned() const { return abandoned_; }
    bool belongs_to_this_process() const;

    // In the child of a fork: lets go of the parent's segment.
    void restart_in_child();

  private:
    void append(RecordType type, const void* payload, std::size_t size);
    bool open_segment();
    void close_segment();
    bool reserve(std::size_t size);
    void set_flag(std::uint32_t flag);

    std::string directory_;
    std::string path_;
    SegmentHeader* segment_ = nullptr;
    std::size_t reserved_ = 0;
    std::uint32_t sequence_ = 0;
    std::uint64_t start_time_ = 0;
    bool abandoned_ = false;
    std::set<std::string> gaps_;
};

} // namespace hazard
