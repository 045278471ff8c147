// What on_device.cpp and on_host.cpp provide to rig.h.
#pragma once

#include <stddef.h>

struct Extent {
    unsigned x = 1, y = 1, z = 1;
};

struct Geometry {
    Extent grid;
    Extent block;
    size_t shared_bytes = 0;
};

// Defined by the source that holds the kernels.
void launch_cases();

// The next element of an allocation. The range includes both ends, and zero.
long next_datum(long lowest, long highest);

void* allocate(const char* name, const void* contents, size_t size);

// With null `contents`, the variable keeps its value.
void add_variable(const char* name, void* variable, const void* contents, size_t size);

// Prints the case's line and forgets its allocations.
void finish_case(const char* name);

#ifndef __CUDACC__
extern Extent threadIdx, blockIdx, blockDim, gridDim;

// Calls `thread` once for each thread of the grid, one after the other.
void run_threads(const Geometry& geometry, void (*thread)(void*), void* closure);
#endif
