// guard_cost: times what --watch-reads makes dearer, on a runtime that does nothing.
// Prints the nanoseconds of each.
#include <cstring>

#include "bare_cuda.h"
#include "thread_time.h"

namespace {

constexpr std::size_t kPage = 4096;
constexpr std::size_t kLarge = 4 << 20;
constexpr int kToHost = 2;

template <class Action> void print_time(int repeats, Action action) {
    action();
    const double seconds = seconds_of([&] {
        for (int done = 0; done < repeats; ++done) {
            action();
        }
    });
    std::printf("%f ", seconds * 1e9 / repeats);
}

} // namespace

int main() {
    const Stream stream = new_stream();
    char* device = device_memory(kLarge);
    char* pinned = pinned_memory(kLarge);
    std::memset(pinned, 1, kLarge);
    const auto launch = [&] { launch_kernel(stream); };
    const auto download = [&](std::size_t offset, std::size_t size) {
        MUST(cudaMemcpyAsync(pinned + offset, device, size, kToHost, stream));
    };
    print_time(20000, launch);
    print_time(2000, [&] { download(0, 64), cudaStreamSynchronize(stream); });
    download(0, 64);
    print_time(2000, launch);
    print_time(2000, [&] { static_cast<void>(+static_cast<volatile char*>(pinned)[128]); });
    for (std::size_t range = 1; range < 16; ++range) {
        download(2 * range * kPage, 64);
    }
    print_time(200, launch);
    cudaStreamSynchronize(stream);
    download(0, kLarge);
    print_time(200, launch);
    cudaStreamSynchronize(stream);
}
