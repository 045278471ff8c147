// Times one memcpy and one ubatch in turn. Prints the seconds of both, one line for each round.
#pragma once

#include <cstdio>
#include <cstring>
#include <vector>

#include "thread_time.h"

constexpr std::size_t kWatched = 64 << 20;

template <class Ubatch> void time_watching(void* inputs, Ubatch ubatch) {
    std::vector<char> copy(kWatched, 1);
    for (int round = 0; round < 21; ++round) {
        std::memset(inputs, round, kWatched);
        const double copying = seconds_of([&] {
            std::memcpy(copy.data(), inputs, kWatched);
            asm volatile("" : : "r"(copy.data()) : "memory");
        });
        std::memset(inputs, round, kWatched);
        std::printf("%f %f\n", copying, seconds_of(ubatch));
    }
}
