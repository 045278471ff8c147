// A captured graph is launched after its memory has gone, unless fixed. It needs nvcc.
#pragma once

#include <cuda.h>

#include <thread>

#include "pairs_graphs.h"

struct Pointers {
    char* target;
    int count;
};

__global__ void clear(char* target) {
    target[threadIdx.x] = 0;
}

__global__ void clear_member(Pointers pointers) {
    pointers.target[threadIdx.x] = 0;
}

Executable upload_from(const Rig& rig, const void* source) {
    return instantiated(rig.one, [&] { copy(rig.device, source, rig.one); });
}

Executable clearing(const Rig& rig, void* target) {
    return instantiated(rig.one, [&] { clear<<<1, 32, 0, rig.one>>>(static_cast<char*>(target)); });
}

// The memory always goes, but fixed, only after the last launch.
template <class Release> void launch_around(const Rig& rig, Executable graph, Release release) {
    launch(graph, rig.one);
    wait_for(rig.one);
    if (!rig.fixed) {
        release();
    }
    launch(graph, rig.one);
    wait_for(rig.one);
    if (rig.fixed) {
        release();
    }
}

[[gnu::noinline]] void drop_device_memory(void* memory) {
    MUST(cudaFree(memory));
}

PROGRAM(device) {
    launch_around(rig, upload_from(rig, rig.other_device),
                  [&] { drop_device_memory(rig.other_device); });
}

PROGRAM(device_reallocated) {
    launch_around(rig, upload_from(rig, rig.other_device), [&] {
        MUST(cudaFree(rig.other_device));
        device_memory();
    });
}

PROGRAM(pinned) {
    launch_around(rig, upload_from(rig, rig.pinned), [&] { MUST(cudaFreeHost(rig.pinned)); });
}

PROGRAM(pool) {
    void* memory = nullptr;
    MUST(cudaMallocAsync(&memory, kSize, rig.one));
    launch_around(rig, upload_from(rig, memory), [&] { MUST(cudaFreeAsync(memory, rig.one)); });
}

PROGRAM(heap) {
    launch_around(rig, upload_from(rig, rig.pageable), [&] { std::free(rig.pageable); });
}

PROGRAM(registered_heap) {
    MUST(cudaHostRegister(rig.pageable, kSize, 0));
    launch_around(rig, upload_from(rig, rig.pageable), [&] {
        MUST(cudaHostUnregister(rig.pageable));
        std::free(rig.pageable);
    });
}

PROGRAM(kernel_argument) {
    const Executable graph = clearing(rig, rig.other_device);
    launch_around(rig, graph, [&] { MUST(cudaFree(rig.other_device)); });
}

PROGRAM(kernel_struct) {
    const Executable graph =
        instantiated(rig.one, [&] { clear_member<<<1, 32, 0, rig.one>>>({rig.other_device, 32}); });
    launch_around(rig, graph, [&] { MUST(cudaFree(rig.other_device)); });
}

[[gnu::noinline]] Executable upload_from_local(const Rig& rig, const char* callers) {
    char local[kSize] = {};
    return upload_from(rig, callers != nullptr ? callers : local);
}

// The launch is made from deeper down than the frame that has ended was.
[[gnu::noinline]] void launch_below(const Rig& rig, Executable graph) {
    volatile char room[16 * kSize];
    room[0] = 0;
    launch(graph, rig.one);
    wait_for(rig.one);
    static_cast<void>(room[0]);
}

PROGRAM(stack) {
    char own[kSize] = {};
    launch_below(rig, upload_from_local(rig, rig.fixed ? own : nullptr));
}

PROGRAM(ended_thread) {
    Executable graph = nullptr;
    std::thread([&] { graph = upload_from_local(rig, rig.fixed ? rig.pinned : nullptr); }).join();
    launch_below(rig, graph);
}

PROGRAM(launched_by_another_thread) {
    char own[kSize] = {};
    const Executable graph = upload_from(rig, rig.fixed ? rig.pinned : own);
    std::thread([&] { launch_below(rig, graph); }).join();
}

// Fixed, the executable is given new memory before the old goes.
PROGRAM(updated) {
    const Executable graph = upload_from(rig, rig.other_device);
    if (rig.fixed) {
        cudaGraphExecUpdateResultInfo result;
        MUST(cudaGraphExecUpdate(
            graph, captured(rig.one, [&] { copy(rig.device, device_memory(), rig.one); }),
            &result));
    }
    MUST(cudaFree(rig.other_device));
    launch_below(rig, graph);
}

// Fixed, other memory is mapped at the same address.
PROGRAM(unmapped) {
    constexpr size_t kPage = 2 << 20;
    CUdeviceptr address = 0;
    CUmemAllocationProp properties{
        CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    const auto map = [&] {
        CUmemGenericAllocationHandle memory = 0;
        const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        MUST(cudaError_t(cuMemCreate(&memory, kPage, &properties, 0)));
        MUST(cudaError_t(cuMemMap(address, kPage, 0, memory, 0)));
        MUST(cudaError_t(cuMemSetAccess(address, kPage, &access, 1)));
    };
    MUST(cudaError_t(cuMemAddressReserve(&address, kPage, 0, 0, 0)));
    map();
    const Executable graph = clearing(rig, reinterpret_cast<char*>(address));
    MUST(cudaError_t(cuMemUnmap(address, kPage)));
    if (rig.fixed) {
        map();
    }
    launch_below(rig, graph);
}

PROGRAM(unregistered) {
    void* seen_by_device = nullptr;
    MUST(cudaHostRegister(rig.pageable, kSize, cudaHostRegisterMapped));
    MUST(cudaHostGetDevicePointer(&seen_by_device, rig.pageable, 0));
    launch_around(rig, clearing(rig, seen_by_device),
                  [&] { MUST(cudaHostUnregister(rig.pageable)); });
}

PROGRAM(freed_before_capture) {
    void* memory = nullptr;
    MUST(cudaMallocAsync(&memory, kSize, rig.one));
    if (!rig.fixed) {
        MUST(cudaFreeAsync(memory, rig.one));
    }
    wait_for(rig.one);
    launch_below(rig, clearing(rig, memory));
}

PROGRAM(cloned) {
    Graph clone = nullptr;
    Executable graph = nullptr;
    MUST(cudaGraphClone(&clone,
                        captured(rig.one, [&] { copy(rig.device, rig.other_device, rig.one); })));
    MUST(cudaGraphInstantiateWithFlags(&graph, clone, 0));
    launch_around(rig, graph, [&] { MUST(cudaFree(rig.other_device)); });
}
