// The monotonic clock, for a caller that asks millions of times a second.
//
// The system's own reading waits for all earlier instructions. This one reads the system's clock
// again after 50 microseconds, and in between adds the processor's ticks. That also bounds the
// error where the ticks change their rate or differ between cores.
#pragma once

#include <algorithm>

#include "recorder/support/timestamps.h"

namespace hazard {

// For one thread at a time. Each time is later than the one before.
class EventClock {
  public:
    std::uint64_t now() {
        const std::uint64_t ticks = read_ticks() - anchor_.ticks;
        const std::uint64_t time = ticks < ticks_in_reach_
                                       ? anchor_.time + (ticks * tick_length_ >> kFractionBits)
                                       : set_anchor();
        return last_ = std::max(time, last_ + 1);
    }

  private:
    struct Reading {
        std::uint64_t time = 0;
        std::uint64_t ticks = 0;
    };

    // In nanoseconds.
    static constexpr std::uint64_t kReach = 50'000;
    static constexpr std::uint64_t kRatePeriod = 10'000'000;
    static constexpr int kFractionBits = 32;

    static std::uint64_t read_ticks() {
#ifdef __x86_64__
        return __builtin_ia32_rdtsc();
#else
        return 0;
#endif
    }

    // The ticks are read last, so that an interruption can only make later times too early.
    [[gnu::noinline]] std::uint64_t set_anchor() {
        anchor_ = {monotonic_time(), read_ticks()};
        if (anchor_.time - period_start_.time >= kRatePeriod) {
            measure_rate();
        }
        return anchor_.time;
    }

    // Only a period that was busy to its end counts: the machine may have slept in a longer one.
    void measure_rate() {
        const std::uint64_t time = anchor_.time - period_start_.time;
        const bool is_usable = time < 2 * kRatePeriod && anchor_.ticks > period_start_.ticks;
        const std::uint64_t ticks = anchor_.ticks - period_start_.ticks;
        if (is_usable) {
            tick_length_ = (time << kFractionBits) / ticks;
            ticks_in_reach_ = ticks / (time / kReach);
        }
        period_start_ = anchor_;
    }

    Reading anchor_;
    Reading period_start_;
    std::uint64_t tick_length_ = 0;    // In nanoseconds, with kFractionBits behind the point.
    std::uint64_t ticks_in_reach_ = 0; // 0 until the rate is known.
    std::uint64_t last_ = 0;
};

} // namespace hazard
