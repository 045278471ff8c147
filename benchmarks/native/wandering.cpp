// wandering EVENTS: correct work on four streams, chosen at random, so that no step ever repeats.
#include <cstdint>
#include <random>
#include <string>

#include "bare_cuda.h"

namespace {

constexpr int kLanes = 4;
constexpr size_t kBufferSize = 1 << 20;
constexpr size_t kLargestPiece = 4096;

enum class Action { kUpload, kMemset, kLaunch, kFollowAnother, kWait, kCount };

struct Lane {
    Stream stream = new_stream();
    Event done = new_event();
    char* device = device_memory(kBufferSize);
    char* pinned = pinned_memory(kBufferSize);
};

// Returns how many events that makes.
int act(const Lane (&lanes)[kLanes], std::mt19937& chance) {
    const Lane& lane = lanes[chance() % kLanes];
    const size_t offset = chance() % (kBufferSize - kLargestPiece);
    const size_t size = 1 + chance() % kLargestPiece;
    switch (static_cast<Action>(chance() % static_cast<unsigned>(Action::kCount))) {
    case Action::kUpload:
        MUST(cudaMemcpyAsync(lane.device + offset, lane.pinned + offset, size, kToDevice,
                             lane.stream));
        return 1;
    case Action::kMemset:
        MUST(cudaMemsetAsync(lane.device + offset, 0, size, lane.stream));
        return 1;
    case Action::kLaunch:
        launch_kernel(lane.stream);
        return 1;
    case Action::kFollowAnother:
        MUST(cudaEventRecord(lane.done, lane.stream));
        MUST(cudaStreamWaitEvent(lanes[chance() % kLanes].stream, lane.done, 0));
        return 2;
    default:
        MUST(cudaStreamSynchronize(lane.stream));
        return 2;
    }
}

} // namespace

int main(int count, char** arguments) {
    if (count < 2) {
        std::fputs("usage: wandering EVENTS\n", stderr);
        return 2;
    }
    const Lane lanes[kLanes];
    std::mt19937 chance(1);
    for (std::uint64_t left = std::stoull(arguments[1]), made = 0; made < left;) {
        made += act(lanes, chance);
    }
    for (const Lane& lane : lanes) {
        MUST(cudaStreamSynchronize(lane.stream));
    }
}
