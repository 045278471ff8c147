// Writes the spool to the disk twice a second, so that a power cut loses under a second of it.
//
// The host may be stuck in a wait, so this takes a thread. That thread blocks every signal and
// opens no descriptor. It exists only while events come or a wait is open, so it keeps no process
// alive, and an idle process has only threads of its own.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "recorder/spool/segment.h"

namespace hazard {

class Flusher {
  public:
    // From now on, records go to this segment.
    void follow(std::shared_ptr<Segment> segment);

    // Call after each append. False if a thread was needed and could not be had.
    bool wake() { return running_.load(std::memory_order_relaxed) || start(); }

    // While a wait is open, the segment is told the time: so a reader knows how long it lasted.
    void count_waits(int change) {
        open_waits_.store(open_waits_.load(std::memory_order_relaxed) + change,
                          std::memory_order_relaxed);
    }

    void stop_counting_waits() { open_waits_ = 0; }

    // Flags the open segment, and flushes on the calling thread, which may be in a signal handler.
    void flush_with_flags(std::uint32_t flags);

    void before_fork() { mutex_.lock(); }
    void after_fork() { mutex_.unlock(); }

    // In the child of a fork, which has neither the thread nor a right to these segments.
    void restart_in_child();

  private:
    bool start();
    void run();
    bool flush_all();
    std::shared_ptr<Segment> oldest();
    bool drop_if_sealed(const std::shared_ptr<Segment>& segment);

    std::mutex mutex_;
    std::deque<std::shared_ptr<Segment>> segments_; // The last is the open one.
    std::atomic<bool> running_{false};
    std::atomic<int> open_waits_{0};
};

} // namespace hazard
