#include "recorder/spool/flusher.h"

#include <cerrno>

#include "common/threads.h"
#include "recorder/support/timestamps.h"

namespace hazard {
namespace {

constexpr std::uint64_t kPeriod = 500'000'000;
// Beyond this the disk is not keeping up, and the oldest are left to the kernel's own writeback.
constexpr std::size_t kMaxUnflushedSegments = 64;
constexpr int kLockAttempts = 200;
constexpr std::uint64_t kLockPause = 1'000'000;

void sleep_until(std::uint64_t time) {
    const timespec deadline{static_cast<time_t>(time / 1'000'000'000),
                            static_cast<long>(time % 1'000'000'000)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, nullptr) == EINTR) {
    }
}

} // namespace

void Flusher::follow(std::shared_ptr<Segment> segment) {
    const std::lock_guard lock(mutex_);
    segments_.push_back(std::move(segment));
    if (segments_.size() > kMaxUnflushedSegments) {
        segments_.pop_front();
    }
}

// After a failure `running_` stays set, so that the attempt is not repeated at every event.
bool Flusher::start() {
    if (running_.exchange(true)) {
        return true;
    }
    const auto body = [](void* flusher) -> void* {
        pthread_setname_np(pthread_self(), "hazard-trace");
        static_cast<Flusher*>(flusher)->run();
        return nullptr;
    };
    return start_quiet_thread(body, this);
}

// An append can just miss the resignation, and start no successor. So the thread stays for one
// more round, and resumes if there is work that no successor has taken on.
void Flusher::run() {
    bool has_resigned = false;
    for (std::uint64_t round = monotonic_time();;) {
        sleep_until(round + kPeriod);
        round = monotonic_time();
        const bool is_busy = flush_all();
        if (has_resigned && (!is_busy || running_.exchange(true))) {
            return;
        }
        has_resigned = !is_busy;
        if (has_resigned) {
            running_ = false;
        }
    }
}

std::shared_ptr<Segment> Flusher::oldest() {
    const std::lock_guard lock(mutex_);
    return segments_.empty() ? nullptr : segments_.front();
}

// Returns whether there are newer segments to flush.
bool Flusher::drop_if_sealed(const std::shared_ptr<Segment>& segment) {
    const std::lock_guard lock(mutex_);
    if (segments_.back() == segment) {
        return false;
    }
    if (segments_.front() == segment && (segment->is_flushed() || !segment->exists())) {
        segments_.pop_front();
    }
    return true;
}

// Returns whether there was anything to do.
bool Flusher::flush_all() {
    bool is_busy = false;
    while (const std::shared_ptr<Segment> segment = oldest()) {
        if (!segment->is_flushed() || open_waits_.load(std::memory_order_relaxed) > 0) {
            is_busy = true;
            // One that has been consumed, or deleted for its age, need never reach the disk.
            if (segment->exists()) {
                segment->set_alive_at(monotonic_time());
                segment->flush();
            }
        }
        if (!drop_if_sealed(segment)) {
            break;
        }
    }
    return is_busy;
}

// The lock is only ever held for a moment, unless by the very code that a signal has interrupted.
void Flusher::flush_with_flags(std::uint32_t flags) {
    std::unique_lock lock(mutex_, std::defer_lock);
    for (int attempt = 0; attempt < kLockAttempts && !lock.try_lock(); ++attempt) {
        sleep_until(monotonic_time() + kLockPause);
    }
    if (!lock.owns_lock() || segments_.empty()) {
        return;
    }
    segments_.back()->set_flag(flags);
    for (const std::shared_ptr<Segment>& segment : segments_) {
        if (!segment->is_flushed() && segment->exists()) {
            segment->flush();
        }
    }
}

void Flusher::restart_in_child() {
    // The parent's thread may have held a share of one, which nobody here will give up.
    for (const std::shared_ptr<Segment>& segment : segments_) {
        segment->unmap();
    }
    segments_.clear();
    running_ = false;
    open_waits_ = 0;
}

} // namespace hazard
