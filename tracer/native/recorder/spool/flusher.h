// Writes the spool to the disk twice a second, so that a power cut loses under a second of it.
//
// The host may be stuck in a wait, so this takes a thread. That thread blocks every signal and
// opens no descriptor. It exists only while events come or a wait is open, so it keeps no process
// alive, and an idle process has only threads of its own.
#pragma once

#include <deque>
#include <mutex>

#include "recorder/spool/segment.h"
#include "recorder/support/timestamps.h"

namespace hazard {

class Flusher {
  public:
    // From now on, records go to this segment.
    void follow(std::shared_ptr<Segment> segment) {
        const std::lock_guard lock(mutex);
        segments_.push_back(std::move(segment));
        if (segments_.size() > kMaxUnflushedSegments) {
            segments_.pop_front();
        }
    }

    // Call after each append. False if a thread was needed and could not be had. `running_` then
    // stays set, so that the attempt is not repeated at every event.
    bool wake() {
        return running_.load(std::memory_order_relaxed) || running_.exchange(true) ||
               start_quiet_thread([this] { run(); });
    }

    // While a wait is open, the segment is told the time: so a reader knows how long it lasted.
    void count_waits(int change) {
        open_waits_.store(open_waits_.load(std::memory_order_relaxed) + change,
                          std::memory_order_relaxed);
    }

    void stop_counting_waits() { open_waits_ = 0; }

    // Flags the open segment, and flushes on the calling thread, which may be in a signal handler.
    // The lock is only ever held for a moment, unless by the very code that was interrupted.
    void flush_with_flags(std::uint32_t flags) {
        std::unique_lock lock(mutex, std::defer_lock);
        if (!wait_until(kPatienceWithLock, [&] { return lock.try_lock(); }) || segments_.empty()) {
            return;
        }
        segments_.back()->set_flags(flags);
        for (const std::shared_ptr<Segment>& segment : segments_) {
            if (!segment->is_flushed() && segment->exists()) {
                segment->flush();
            }
        }
    }

    // In the child of a fork, which has neither the thread nor a right to these segments.
    void restart_in_child() {
        // The parent's thread may have held a share of one, which nobody here will give up.
        for (const std::shared_ptr<Segment>& segment : segments_) {
            segment->unmap();
        }
        segments_.clear();
        running_ = false;
        open_waits_ = 0;
    }

    std::mutex mutex; // It must be held across a fork.

  private:
    static constexpr std::chrono::milliseconds kPeriod{500};
    static constexpr std::chrono::milliseconds kPatienceWithLock{200};
    // Beyond this the disk is not keeping up, and the oldest are left to the kernel's own
    // writeback.
    static constexpr std::size_t kMaxUnflushedSegments = 64;

    // An append can see `running_` set just before it is cleared, and start no new thread. So this
    // one stays for one more round, and resumes if there is work and no new thread has started.
    void run() {
        pthread_setname_np(pthread_self(), "hazard-trace");
        bool is_stopping = false;
        for (auto round = std::chrono::steady_clock::now();;) {
            std::this_thread::sleep_until(round + kPeriod);
            round = std::chrono::steady_clock::now();
            const bool is_busy = flush_all();
            if (is_stopping && (!is_busy || running_.exchange(true))) {
                return;
            }
            is_stopping = !is_busy;
            if (is_stopping) {
                running_ = false;
            }
        }
    }

    // Returns whether there was anything to do.
    bool flush_all() {
        bool is_busy = false;
        for (std::shared_ptr<Segment> segment = oldest(); segment != nullptr;
             segment = next_after(*segment)) {
            if (!segment->is_flushed() || open_waits_.load(std::memory_order_relaxed) > 0) {
                is_busy = true;
                // One that has been consumed, or deleted for its age, need never reach the disk.
                if (segment->exists()) {
                    segment->set_alive_at(monotonic_time());
                    segment->release_full_pages();
                    segment->flush();
                }
            }
        }
        return is_busy;
    }

    std::shared_ptr<Segment> oldest() {
        const std::lock_guard lock(mutex);
        return segments_.empty() ? nullptr : segments_.front();
    }

    // The oldest that may need a flush, once `done` has had one. Null after the open segment.
    std::shared_ptr<Segment> next_after(const Segment& done) {
        const std::lock_guard lock(mutex);
        if (segments_.back().get() == &done) {
            return nullptr;
        }
        if (segments_.front().get() == &done && (done.is_flushed() || !done.exists())) {
            segments_.pop_front();
        }
        return segments_.front();
    }

    std::deque<std::shared_ptr<Segment>> segments_; // The last is the open one.
    std::atomic<bool> running_{false};
    std::atomic<int> open_waits_{0};
};

} // namespace hazard
