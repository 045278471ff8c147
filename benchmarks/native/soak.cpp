// soak EVENTS [racy]: a long run on four streams, in which handles, buffers and offsets keep
// changing. It prints its resident memory in KiB at each tenth of the way, and its peak at the end.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string>

#include "bare_cuda.h"

namespace {

constexpr int kLanes = 4;
constexpr size_t kBufferSize = 1 << 20;
constexpr size_t kPiece = 256;
constexpr std::uint64_t kEventsPerRound = 7 * kLanes;
constexpr std::uint64_t kRoundsPerRenewal = 256;
constexpr std::uint64_t kRoundsPerCycle = kRoundsPerRenewal * (kLanes - 1);

struct Lane {
    Stream stream = new_stream();
    Event done = new_event();
    char* device = device_memory(kBufferSize);
    char* pinned = pinned_memory(kBufferSize);

    void release() const {
        MUST(cudaStreamDestroy(stream));
        MUST(cudaEventDestroy(done));
        MUST(cudaFree(device));
        MUST(cudaFreeHost(pinned));
    }
};

// Each lane uploads a piece, and the next lane overwrites it once that is done.
void run_round(const Lane (&lanes)[kLanes], std::uint64_t round, bool racy) {
    const size_t offset = round * 4099 % (kBufferSize - kPiece);
    for (int index = 0; index < kLanes; ++index) {
        const Lane& lane = lanes[index];
        const Stream next = lanes[(index + 1) % kLanes].stream;
        std::memset(lane.pinned + offset, static_cast<int>(round), kPiece);
        MUST(cudaMemcpyAsync(lane.device + offset, lane.pinned + offset, kPiece, kToDevice,
                             lane.stream));
        launch_kernel(lane.stream);
        MUST(cudaEventRecord(lane.done, lane.stream));
        if (!racy) {
            MUST(cudaStreamWaitEvent(next, lane.done, 0));
        }
        MUST(cudaMemsetAsync(lane.device + offset, 0, kPiece, next));
    }
    for (const Lane& lane : lanes) {
        MUST(cudaStreamSynchronize(lane.stream));
    }
}

void print_memory(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        if (line.rfind(field, 0) == 0) {
            std::printf("%s %ld\n", field.c_str(), std::stol(line.substr(field.size() + 1)));
        }
    }
}

} // namespace

int main(int count, char** arguments) {
    if (count < 2) {
        std::fputs("usage: soak EVENTS [racy]\n", stderr);
        return 2;
    }
    const std::uint64_t rounds = std::stoull(arguments[1]) / kEventsPerRound;
    const std::uint64_t cycles = std::max<std::uint64_t>(rounds / 10 / kRoundsPerCycle, 1);
    const std::uint64_t rounds_per_tenth = cycles * kRoundsPerCycle;
    Lane lanes[kLanes];
    for (std::uint64_t round = 1; round <= rounds; ++round) {
        run_round(lanes, round, count > 2 && round == 10);
        if (round % kRoundsPerRenewal == 0) {
            // The first lane lasts, and so is ordered after ever more streams that are gone.
            Lane& renewed = lanes[1 + round / kRoundsPerRenewal % (kLanes - 1)];
            renewed.release();
            renewed = Lane();
        }
        // How much of the buffers is resident depends on the place in the cycle.
        if (round % rounds_per_tenth == 0) {
            print_memory("RssAnon");
        }
    }
    print_memory("VmHWM");
}
