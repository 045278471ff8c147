// Prints what a runtime answers on a machine that may have no GPU.
#include "gpu.h"

int main() {
    void* memory = nullptr;
    const int allocated = GPU(Malloc)(&memory, kSize);
    const int waited = GPU(StreamSynchronize)(kLegacy);
    std::printf("%d %d\n", allocated, waited);
}
