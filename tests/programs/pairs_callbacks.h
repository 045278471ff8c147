// Host callbacks that tell the program when a buffer is free again.
#pragma once

#include <atomic>
#include <thread>

#include "pairs_graphs.h"

inline std::atomic<int> released{0};

inline void release_after(Stream stream) {
    MUST(GPU(LaunchHostFunc)(stream, [](void*) { ++released; }, nullptr));
}

inline void await_if_fixed(const Rig& rig, int releases) {
    while (rig.fixed && released < releases) {
        std::this_thread::yield();
    }
}

PROGRAM(recycle) {
    for (int step = 0; step < 20; ++step) {
        await_if_fixed(rig, step);
        rig.store();
        rig.upload(rig.one);
        release_after(rig.one);
    }
}

PROGRAM(recycle_in_graph) {
    const Executable graph = instantiated(rig.one, [&] {
        rig.upload(rig.one);
        release_after(rig.one);
    });
    for (int step = 0; step < 3; ++step) {
        await_if_fixed(rig, step);
        rig.store();
        launch(graph, rig.one);
    }
}

// Racy, it merely takes so long that the callback has come and gone.
PROGRAM(dawdle) {
    rig.upload(rig.one);
    release_after(rig.one);
    rig.wait_if_fixed(rig.one);
    std::this_thread::sleep_for(std::chrono::seconds(rig.fixed ? 0 : 2));
    rig.store();
}

PROGRAM(store_behind_callback) {
    release_after(rig.one);
    rig.upload(rig.one);
    rig.wait_if_fixed(rig.one);
    rig.store();
}
