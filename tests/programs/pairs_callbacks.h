// Host callbacks that tell the program when a buffer is free again.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "pairs_graphs.h"

// It sleeps, since a thread that spins on a busy machine can be too late to show that it waited.
class Releases {
  public:
    void add() {
        const std::lock_guard<std::mutex> lock(mutex_);
        ++count_;
        changed_.notify_all();
    }

    void await(int count) {
        std::unique_lock<std::mutex> lock(mutex_);
        changed_.wait(lock, [&] { return count_ >= count; });
    }

  private:
    std::mutex mutex_;
    std::condition_variable changed_;
    int count_ = 0;
};

inline Releases& released = *new Releases;

inline void release_after(Stream stream) {
    MUST(GPU(LaunchHostFunc)(stream, [](void*) { released.add(); }, nullptr));
}

inline void await_if_fixed(const Rig& rig, int releases) {
    released.await(rig.fixed ? releases : 0);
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

PROGRAM(store_behind_callback) {
    release_after(rig.one);
    rig.upload(rig.one);
    rig.wait_if_fixed(rig.one);
    rig.store();
}

// Racy, the callback that fills the source is on another stream than the upload.
PROGRAM(filled_from_another_stream) {
    MUST(GPU(LaunchHostFunc)(
        rig.fixed ? rig.one : rig.two, [](void* data) { static_cast<Rig*>(data)->store(); }, &rig));
    rig.upload(rig.one);
    wait_for(rig.two);
}

PROGRAM(unrelated_callback) {
    release_after(rig.two);
    rig.upload(rig.one);
    rig.wait_if_fixed(rig.one);
    rig.store();
}

// Racy, the host waits for the first of two releases, and reuses the buffer of the second.
PROGRAM(wrong_release) {
    copy(rig.other_device, rig.other_pinned, rig.two);
    // Another function than the second's, which would be held only briefly once this was awaited.
    MUST(
        GPU(LaunchHostFunc)(rig.fixed ? rig.one : rig.two, [](void*) { released.add(); }, nullptr));
    rig.upload(rig.one);
    release_after(rig.one);
    released.await(rig.fixed ? 2 : 1);
    rig.store();
}

// Racy, it sleeps where it should wait.
PROGRAM(sleep_as_wait) {
    rig.upload(rig.one);
    release_after(rig.one);
    await_if_fixed(rig, 1);
    std::this_thread::sleep_for(std::chrono::seconds(rig.fixed ? 0 : 1));
    rig.store();
}

// It takes so long that the callback has come and gone. Fixed, that has no work to order.
PROGRAM(dawdle) {
    rig.upload(rig.one);
    rig.wait_if_fixed(rig.one);
    release_after(rig.one);
    std::this_thread::sleep_for(std::chrono::seconds(2));
    rig.store();
}
