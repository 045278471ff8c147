// foreign_runtime NAME [fixed]: programs for small_runtime.cpp, each racy unless fixed.
#include <sys/mman.h>

#include "pairs.h"

extern "C" {
int ncclGroupStart();
int ncclGroupEnd();
int ncclAllReduce(const void*, void*, size_t, int, int, void*, Stream);
int cuMemMap(void*, size_t, size_t, size_t, size_t);
}

// Fixed, the last write goes to memory whose earlier work the all-reduce has waited for.
PROGRAM(all_reduce) {
    constexpr int kFloat = 7;
    char* tensors[] = {rig.device, device_memory(1)};
    char* scratch = device_memory(1);
    const Stream streams[] = {rig.one, new_stream(cudaStreamNonBlocking, 1)};
    fill(scratch, streams[1]);
    ncclGroupStart();
    for (int device : {0, 1}) {
        ncclAllReduce(tensors[device], tensors[device], kSize / sizeof(float), kFloat, 0, nullptr,
                      streams[device]);
    }
    ncclGroupEnd();
    wait_for(streams[0]);
    MUST(cudaMemsetAsync((rig.fixed ? scratch : tensors[1]) + kSize - 1, 0, 1, rig.two));
}

// The recorder does not know that the blocking copy has waited, and is still watching at the end.
PROGRAM(exit_unmaps) {
    rig.upload(blocking_stream());
    if (!rig.fixed) {
        rig.store();
    }
    copy(rig.pageable, rig.other_device);
}

PROGRAM(reset_unmaps) {
    exit_unmaps_program(rig);
    MUST(cudaDeviceReset());
}

// Fixed, it is a kernel ahead of the upload that changes the source.
PROGRAM(kernel_writes_mapped) {
    void* target = nullptr;
    void* arguments[] = {&target};
    MUST(cudaHostGetDevicePointer(&target, rig.pinned, 0));
    if (rig.fixed) {
        MUST(cudaLaunchKernel(nullptr, {}, {}, arguments, 0, rig.one));
    }
    rig.upload(rig.one);
    if (!rig.fixed) {
        rig.store();
    }
    wait_for(rig.one);
}

PROGRAM(virtual_memory) {
    cuMemMap(rig.pageable, kSize, 0, 0, 0);
    copy(rig.pageable, rig.pinned, rig.one);
    rig.wait_if_fixed(rig.one);
    rig.store();
}

PROGRAM(synchronous_transfers) {
    MUST(cudaSetDeviceFlags(rig.fixed ? cudaDeviceSyncMemops : 0));
    MUST(cudaMemset(rig.device, 0, kSize));
    fill(rig.device, rig.one);
}

// Fixed, the recorder can read the memory.
PROGRAM(unreadable) {
    mprotect(rig.pinned, kSize, rig.fixed ? PROT_READ : PROT_NONE);
    rig.upload(rig.one);
    wait_for(rig.one);
}

PROGRAM(write_combined) {
    copy(rig.device, pinned_memory(rig.fixed ? 0 : cudaHostAllocWriteCombined), rig.one);
    wait_for(rig.one);
}

int main(int count, char** arguments) {
    Rig rig;
    rig.fixed = count > 2;
    programs().at(arguments[1])(rig);
}
