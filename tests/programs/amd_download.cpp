// A download that is handed to the kernel while it is pending, as AMD's driver would take its
// pages. With RUNTIME defined, it is instead a HIP runtime that does nothing.
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#ifdef RUNTIME
extern "C" {
int hipHostMalloc(void** memory, size_t size) {
    *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}
int hipMalloc(void** memory, size_t size) {
    return hipHostMalloc(memory, size);
}
int hipMemcpyAsync() {
    return 0;
}
int hipDeviceSynchronize() {
    return 0;
}
}
#else
extern "C" {
int hipHostMalloc(void**, size_t, unsigned);
int hipMalloc(void**, size_t);
int hipMemcpyAsync(void*, const void*, size_t, int, void*);
int hipDeviceSynchronize();
}

int main() {
    constexpr size_t kSize = 4096;
    constexpr int kToHost = 2;
    void *pinned = nullptr, *device = nullptr;
    hipHostMalloc(&pinned, kSize, 0);
    hipMalloc(&device, kSize);
    hipMemcpyAsync(pinned, device, kSize, kToHost, nullptr);
    // The recorder hooks `write` and its like, but no call that reads a path.
    const bool faults = access(static_cast<char*>(pinned), F_OK) != 0 && errno == EFAULT;
    std::puts(faults ? "protected" : "open");
    hipDeviceSynchronize();
}
#endif
