// Prints how many microseconds some calls take: a name, a tab and the fastest of several rounds.
#pragma once

#include <chrono>

#include "rig.h"

namespace gpu {

template <class Calls> void print_time(const char* name, int repeats, Calls calls) {
    using Clock = std::chrono::steady_clock;
    constexpr int kRounds = 10;
    auto fastest = Clock::duration::max();
    for (int round = 0; round < kRounds; ++round) {
        const auto start = Clock::now();
        for (int repeat = 0; repeat < repeats; ++repeat) {
            calls();
        }
        fastest = std::min(fastest, Clock::now() - start);
        wait_for_device();
    }
    const std::chrono::duration<double, std::micro> time = fastest;
    std::printf("%s\t%f\n", name, time.count() / repeats);
}

inline void print_call_times(const Rig& rig) {
    const auto kernels = [&] {
        for (int number = 0; number < 100; ++number) {
            launch_spin(rig.x, 0, rig.one);
        }
    };
    const auto step = [&](auto compute) {
        copy(rig.x, rig.pinned, rig.one, kSmallCount);
        compute();
        copy(rig.pinned + kSmallCount, rig.x, rig.one, kSmallCount);
        wait_for(rig.one);
    };
    begin_capture(rig.one);
    kernels();
    const Executable graph = end_capture(rig.one);

    // Few enough that the driver's queue does not fill, which would time the GPU instead.
    print_time("A kernel launch", 200, [&] { launch_spin(rig.x, 0, rig.one); });
    print_time("An event record", 200, [&] { record(rig.event, rig.one); });
    print_time("An upload of 256 KiB and its wait", 20, [&] {
        copy(rig.x, rig.pinned, rig.one);
        wait_for(rig.one);
    });
    print_time("A step: upload, 100 empty kernels, download, wait", 5, [&] { step(kernels); });
    print_time("The same, with the kernels in a graph", 5,
               [&] { step([&] { launch(graph, rig.one); }); });
}

} // namespace gpu
