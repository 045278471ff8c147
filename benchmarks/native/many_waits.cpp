// many_waits SHAPE SITES STEPS: a correct program that waits at so many call sites in turn.
#include <array>
#include <string>
#include <utility>

#include "bare_cuda.h"

namespace {

constexpr size_t kMostSites = 1000;
constexpr size_t kSize = 64;

// The store keeps each instance apart from the others, and its call from being a jump.
volatile size_t last_site = 0;

template <size_t site> void wait_at(Stream stream, Event event) {
    MUST(event != nullptr ? cudaStreamWaitEvent(stream, event, 0) : cudaStreamSynchronize(stream));
    last_site = site;
}

template <size_t... sites> auto all_waits(std::index_sequence<sites...>) {
    return std::array{wait_at<sites>...};
}

} // namespace

int main(int count, char** arguments) {
    if (count < 4) {
        std::fputs("usage: many_waits SHAPE SITES STEPS\n", stderr);
        return 2;
    }
    const std::string shape = arguments[1];
    const size_t sites = std::stoul(arguments[2]);
    const auto waits = all_waits(std::make_index_sequence<kMostSites>());
    const Stream streams[] = {new_stream(), new_stream()};
    const Event event = new_event();
    char* device = device_memory(kSize);
    const char* pinned = pinned_memory(kSize);
    const bool alternates = shape == "needed" || shape == "covered" || shape == "streams";
    for (size_t step = 0; step < std::stoul(arguments[3]); ++step) {
        const Stream stream = streams[alternates ? step % 2 : 0];
        MUST(shape == "unproven" ? cudaMemcpyAsync(device, pinned, kSize, kToDevice, stream)
                                 : cudaMemsetAsync(device, 0, kSize, stream));
        if (shape == "streams") {
            MUST(cudaEventRecord(event, stream));
            waits.at(step % sites)(streams[(step + 1) % 2], event);
        } else {
            waits.at(step % sites)(stream, nullptr);
        }
        if (shape == "covered") {
            waits.at((step + 1) % sites)(stream, nullptr);
        }
    }
    MUST(cudaDeviceSynchronize());
}
