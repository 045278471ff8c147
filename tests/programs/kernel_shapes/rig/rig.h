// Allocations and launches for a source that builds both with nvcc and with the host's compiler.
//
// A case is one launch, with the allocations and variables named since the previous launch. The
// source defines `launch_cases`, and is linked with on_device.cpp or with on_host.cpp.
#pragma once

#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "backend.h"

#ifdef __CUDACC__
#define DYNAMIC_SHARED(Type, name) extern __shared__ Type name[]
#else
#include "host_builtins.h"
#endif

// Elements past those asked for, so that "to the allocation's end" is never the exact answer.
constexpr size_t kSpareElements = 64;

template <class T> T* upload(const char* name, const T* contents, size_t count) {
    return static_cast<T*>(allocate(name, contents, count * sizeof(T)));
}

template <class T> void fill_between(T* elements, size_t count, long lowest, long highest) {
    for (size_t i = 0; i < count; ++i) {
        elements[i] = static_cast<T>(next_datum(lowest, highest));
    }
}

template <class T> T* values(const char* name, size_t count, long lowest, long highest) {
    T* contents = new T[count + kSpareElements];
    fill_between(contents, count + kSpareElements, lowest, highest);
    T* allocation = upload(name, contents, count + kSpareElements);
    delete[] contents;
    return allocation;
}

inline float* floats(const char* name, size_t count) {
    return values<float>(name, count, -100, 100);
}

inline int* indices(const char* name, size_t count, int limit) {
    return values<int>(name, count, 0, limit - 1);
}

// The `rows + 1` rising offsets of a sparse matrix whose rows have at most `longest` entries.
inline int* row_starts(const char* name, int rows, int longest) {
    int* contents = new int[rows + 1 + kSpareElements]();
    for (int row = 0; row < rows; ++row) {
        contents[row + 1] = contents[row] + static_cast<int>(next_datum(0, longest));
    }
    int* allocation = upload(name, contents, rows + 1 + kSpareElements);
    delete[] contents;
    return allocation;
}

// A variable of device code that the runtime is never told about.
template <class T> void declare_variable(const char* name, T& variable) {
    add_variable(name, &variable, nullptr, sizeof variable);
}

// A variable of device code that the host fills, as with cudaMemcpyToSymbol.
template <class T, size_t Count>
void fill_variable(const char* name, T (&variable)[Count], long lowest, long highest) {
    T contents[Count];
    fill_between(contents, Count, lowest, highest);
    add_variable(name, &variable, contents, sizeof contents);
}

inline unsigned blocks_for(size_t count, unsigned block) {
    return count == 0 ? 1 : static_cast<unsigned>((count + block - 1) / block);
}

// One thread for each element, rounded up to whole blocks.
inline Geometry covering(size_t count, unsigned block = 128) {
    return {{blocks_for(count, block)}, {block}};
}

inline Geometry covering(size_t width, size_t height, Extent block) {
    return {{blocks_for(width, block.x), blocks_for(height, block.y)}, block};
}

inline Geometry blocks_of(unsigned blocks, unsigned threads) {
    return {{blocks}, {threads}};
}

template <class Kernel, class... Arguments>
void launch(const char* name, Kernel kernel, Geometry geometry, Arguments... arguments) {
#ifdef __CUDACC__
    const dim3 grid(geometry.grid.x, geometry.grid.y, geometry.grid.z);
    const dim3 block(geometry.block.x, geometry.block.y, geometry.block.z);
    kernel<<<grid, block, geometry.shared_bytes>>>(arguments...);
#else
    auto call = [&] { kernel(arguments...); };
    run_threads(geometry, [](void* closure) { (*static_cast<decltype(call)*>(closure))(); }, &call);
#endif
    finish_case(name);
}
