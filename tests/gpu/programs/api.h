// What the pairs ask of a GPU. runtime_api.cu and driver_api.cpp each provide it.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>

namespace gpu {

using Stream = void*;
using Event = void*;
using Executable = void*;

// In floats. Drivers take short cuts with smaller transfers than a whole buffer's.
constexpr std::size_t kCount = 64 << 10;
constexpr std::size_t kSmallCount = 1024;
constexpr unsigned kThreads = 256;

[[noreturn]] inline void skip(const char* reason) {
    std::printf("skipped: %s\n", reason);
    std::exit(77);
}

inline void must(int status, const char* call) {
    if (status != 0) {
        std::fprintf(stderr, "%s answered %d\n", call, status);
        std::exit(9);
    }
}

bool is_hip();
void start();

float* device_memory();
float* pinned_memory();
void free_device_memory(float* memory);

Stream new_stream(); // Non-blocking.
Event new_event();
void record(Event event, Stream stream);
void follow(Stream stream, Event event);
void wait_for(Stream stream);
void wait_for_device();

void begin_capture(Stream stream);
Executable end_capture(Stream stream);
void launch(Executable executable, Stream stream);

void copy(float* to, const float* from, Stream stream, std::size_t count = kCount);
// These move kSmallCount floats. A batch reads its source in stream order.
void copy_as_batch(float* to, const float* from, Stream stream);
void copy_to_table(const float* from, Stream stream);
float* table_address();

// The kernels of kernels.h.
void launch_fill(float* out, float value, Stream stream);
void launch_add(const float* in, float* out, float amount, Stream stream);
void launch_spin(float* out, unsigned rounds, Stream stream);

} // namespace gpu
