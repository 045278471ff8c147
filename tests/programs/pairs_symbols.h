// The variables of device code. It needs nvcc.
#pragma once

#include <cuda.h>

#include "pairs.h"

__constant__ char taps[2 * kSize];

namespace filter {
__device__ char table[kSize];
}

// Fixed, each stream has a half of its own.
PROGRAM(to_symbol) {
    const auto kind = cudaMemcpyHostToDevice;
    MUST(cudaMemcpyToSymbolAsync(taps, rig.pinned, kSize, 0, kind, rig.one));
    MUST(cudaMemcpyToSymbolAsync(taps, rig.pinned, kSize, rig.fixed ? kSize : kSize - 1, kind,
                                 rig.two));
}

PROGRAM(from_symbol) {
    MUST(cudaMemcpyToSymbolAsync(filter::table, rig.device, kSize, 0, cudaMemcpyDefault, rig.one));
    rig.wait_if_fixed(rig.one);
    MUST(cudaMemcpyFromSymbol(rig.pageable, filter::table, kSize));
}

PROGRAM(symbol_source) {
    MUST(cudaMemcpyToSymbolAsync(taps, rig.pinned, kSize, 0, cudaMemcpyHostToDevice, rig.one));
    rig.wait_if_fixed(rig.one);
    rig.store();
}

inline void write_then_read(const Rig& rig, void* variable) {
    copy(variable, rig.device, rig.one);
    rig.order_if_fixed(rig.one, rig.two);
    copy(rig.other_device, variable, rig.two);
}

PROGRAM(symbol_address) {
    void* address = nullptr;
    MUST(cudaGetSymbolAddress(&address, filter::table));
    write_then_read(rig, address);
}

PROGRAM(module_global) {
    CUmodule module = nullptr;
    CUdeviceptr address = 0;
    MUST(cudaError_t(
        cuModuleLoadData(&module, ".version 7.0\n.target sm_52\n.global .b8 counters[256];")));
    MUST(cudaError_t(cuModuleGetGlobal(&address, nullptr, module, "counters")));
    write_then_read(rig, reinterpret_cast<void*>(address));
}
