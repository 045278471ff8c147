// Copies, memsets, allocation and the kinds of memory.
#pragma once

#include "pairs.h"

// A call that is complete on return has waited for the legacy stream and the blocking ones, but
// not for a non-blocking one.
template <class Call> void as_wait(Rig& rig, Call call) {
    rig.upload(rig.fixed ? blocking_stream() : rig.one);
    call();
    rig.store();
}

// A call that leaves its write pending races with a non-blocking stream.
inline void write_again(Rig& rig, void* memory, Stream first) {
    rig.wait_if_fixed(first);
    fill(memory, rig.two);
}

PROGRAM(copy_from_pageable) {
    as_wait(rig, [&] { copy(rig.other_device, rig.pageable); });
    ++rig.pageable[0];
}

PROGRAM(pageable_copy_as_complete) {
    copy(rig.device, rig.pageable);
    fill(rig.device, rig.one);
}

PROGRAM(copy_from_pinned) {
    as_wait(rig, [&] { copy(rig.other_device, rig.other_pinned); });
    ++rig.other_pinned[0];
    fill(rig.other_device, rig.two);
}

PROGRAM(copy_to_host) {
    as_wait(rig, [&] { copy(rig.other_pinned, rig.other_device); });
    fill(rig.other_device, rig.two);
}

// The finished download must not keep its target from being watched afterwards.
PROGRAM(upload_after_download) {
    copy(rig.pinned, rig.other_device);
    rig.upload(rig.one);
    rig.wait_if_fixed(rig.one);
    rig.store();
}

PROGRAM(copy_on_device) {
    copy(rig.device, rig.other_device);
    write_again(rig, rig.device, kLegacy);
}

PROGRAM(copy_across_devices) {
    fill(rig.device, rig.one);
    rig.wait_if_fixed(rig.one);
    copy(device_memory(1), rig.device);
}

PROGRAM(crossing_copy_as_complete) {
    copy(device_memory(1), rig.device);
    fill(rig.device, rig.one);
}

PROGRAM(copy_on_host) {
    as_wait(rig, [&] { copy(rig.other_pageable, rig.pageable); });
    ++rig.pageable[0];
}

PROGRAM(async_from_pinned) {
    rig.upload(rig.one);
    rig.wait_if_fixed(rig.one);
    rig.store();
}

PROGRAM(async_to_pinned) {
    copy(rig.pinned, rig.device, rig.one);
    rig.wait_if_fixed(rig.one);
    copy(rig.pageable, rig.pinned);
}

PROGRAM(async_from_pageable) {
    copy(rig.device, rig.pageable, rig.one);
    ++rig.pageable[0];
    write_again(rig, rig.device, rig.one);
}

PROGRAM(async_to_pageable) {
    rig.upload(rig.one);
    copy(rig.pageable, rig.other_device, rig.fixed ? rig.one : rig.two);
    rig.store();
}

PROGRAM(async_on_device) {
    copy(rig.device, rig.other_device, rig.one);
    write_again(rig, rig.other_device, rig.one);
}

PROGRAM(async_on_host) {
    rig.upload(rig.one);
    copy(rig.other_pageable, rig.pageable, rig.fixed ? rig.one : rig.two);
    rig.store();
}

PROGRAM(async_between_pinned) {
    copy(rig.pinned, rig.device, rig.one);
    rig.order_if_fixed(rig.one, rig.two);
    copy(rig.other_pinned, rig.pinned, rig.two);
}

PROGRAM(memset) {
    MUST(GPU(Memset)(rig.device, 0, kSize));
    write_again(rig, rig.device, kLegacy);
}

PROGRAM(memset_inside) {
    fill(rig.device, rig.one);
    rig.wait_if_fixed(rig.one);
    MUST(GPU(Memset)(rig.device + 8, 0, 8));
}

PROGRAM(inner_memset_as_complete) {
    MUST(GPU(Memset)(rig.device + 8, 0, 8));
    fill(rig.device, rig.one);
}

PROGRAM(memset_pinned) {
    as_wait(rig, [&] { MUST(GPU(Memset)(rig.other_pinned, 0, kSize)); });
    copy(rig.other_device, rig.other_pinned, rig.two);
}

PROGRAM(memset_async) {
    fill(rig.device, rig.one);
    write_again(rig, rig.device, rig.one);
}

// Fixed, the two take alternate halves of each row, and need no wait.
PROGRAM(rows) {
    MUST(GPU(Memcpy2DAsync)(rig.device, 32, rig.pinned, 16, 16, 8, GPU(MemcpyHostToDevice),
                            rig.one));
    MUST(GPU(Memset2DAsync)(rig.device + (rig.fixed ? 16 : 15), 32, 0, 16, 8, rig.two));
}

PROGRAM(volumes) {
    GPU(Memcpy3DParms) upload{};
    upload.srcPtr = {rig.pinned, 8, 8, 2};
    upload.dstPtr = {rig.device, 16, 16, 4};
    upload.dstPos = {8, 2, 1};
    upload.extent = {8, 2, 2};
    upload.kind = GPU(MemcpyHostToDevice);
    MUST(GPU(Memcpy3DAsync)(&upload, rig.one));
    MUST(GPU(Memset3DAsync)(upload.dstPtr, 0, {16, rig.fixed ? 2u : 3u, 4}, rig.two));
}

PROGRAM(free) {
    rig.upload(rig.one);
    MUST(GPU(Free)(device_memory(rig.fixed ? 0 : 1)));
    rig.store();
}

PROGRAM(free_under_another_device) {
    const Stream elsewhere = new_stream(GPU(StreamNonBlocking), 1);
    MUST(GPU(MemcpyPeerAsync)(device_memory(1), 1, rig.device, 0, kSize, elsewhere));
    rig.wait_if_fixed(elsewhere);
    MUST(GPU(Free)(rig.device));
}

// Racy, the store comes before the free that waits.
PROGRAM(free_host) {
    rig.upload(rig.one);
    if (!rig.fixed) {
        rig.store();
    }
    MUST(GPU_PINNED_FREE(rig.other_pinned));
    rig.store();
}

PROGRAM(registered) {
    MUST(GPU(HostRegister)(rig.pageable, kSize, 0));
    copy(rig.device, rig.pageable, rig.one);
    if (rig.fixed) {
        MUST(GPU(HostUnregister)(rig.pageable));
    }
    ++rig.pageable[0];
}

PROGRAM(malloc) {
    rig.upload(rig.one);
    device_memory();
    rig.wait_if_fixed(rig.one);
    rig.store();
}

inline void* pooled_memory(Stream stream) {
    void* memory = nullptr;
    MUST(GPU(MallocAsync)(&memory, kSize, stream));
    return memory;
}

PROGRAM(malloc_async) {
    void* memory = pooled_memory(rig.one);
    rig.order_if_fixed(rig.one, rig.two);
    fill(memory, rig.two);
}

PROGRAM(free_async) {
    void* memory = pooled_memory(rig.one);
    fill(memory, rig.one);
    rig.order_if_fixed(rig.one, rig.two);
    MUST(GPU(FreeAsync)(memory, rig.two));
    fill(pooled_memory(rig.one), rig.one);
}

// ROCm 6 does wait for pool memory. ROCm 7 and CUDA do not.
PROGRAM(free_of_pool_memory) {
    void* memory = pooled_memory(rig.two);
    wait_for(rig.two);
    rig.upload(rig.one);
    MUST(GPU(Free)(rig.fixed ? rig.other_device : memory));
    rig.store();
}

PROGRAM(async_free_as_wait) {
    rig.upload(rig.one);
    MUST(GPU(FreeAsync)(rig.other_device, rig.two));
    rig.store();
}

// The host does not wait for it, though the destination's legacy stream does.
PROGRAM(peer_copy) {
    char* remote = device_memory(1);
    rig.upload(kLegacy);
    MUST(GPU(MemcpyPeer)(remote, 1, rig.other_device, 0, kSize));
    MUST(GPU(SetDevice)(1));
    fill(remote, kLegacy);
    rig.wait_if_fixed(kLegacy);
    rig.store();
}

PROGRAM(peer_copy_as_barrier) {
    fill(rig.device, rig.one);
    MUST(GPU(MemcpyPeer)(device_memory(1), 1, rig.device, 0, kSize));
    fill(rig.device, rig.two);
}

PROGRAM(peer_copy_async) {
    char* remote = device_memory(1);
    const Stream elsewhere = new_stream(GPU(StreamNonBlocking), 1);
    fill(remote, elsewhere);
    MUST(GPU(SetDevice)(1));
    rig.order_if_fixed(elsewhere, rig.one);
    MUST(GPU(SetDevice)(0));
    MUST(GPU(MemcpyPeerAsync)(remote, 1, rig.device, 0, kSize, rig.one));
}

PROGRAM(managed) {
    void* memory = managed_memory();
    copy(rig.device, memory, rig.one);
    write_again(rig, memory, rig.one);
}

// Racy, it is the earlier work of another stream that the blocking call has not waited for.
PROGRAM(managed_blocking) {
    void* memory = managed_memory();
    fill(memory, rig.fixed ? kLegacy : rig.one);
    MUST(GPU(Memset)(memory, 0, kSize));
}

PROGRAM(managed_memset_as_complete) {
    void* memory = managed_memory();
    MUST(GPU(Memset)(memory, 0, kSize));
    fill(memory, rig.one);
}

PROGRAM(managed_copy_as_complete) {
    copy(rig.device, managed_memory());
    fill(rig.device, rig.one);
}

// A 2D copy that says "device to device" is pending even where a plain one is complete.
PROGRAM(rows_across_devices) {
    void* target = device_memory(1);
    MUST(GPU(Memcpy2D)(target, 16, rig.device, 16, 16, 4, GPU(MemcpyDeviceToDevice)));
    rig.wait_if_fixed(kLegacy);
    fill(rig.device, rig.one);
}

// Too many rows to list. Fixed, the two have the left and the right half of each.
PROGRAM(many_rows) {
    constexpr size_t kRows = 3000, kHalf = 8;
    char* matrix = nullptr;
    MUST(GPU(Malloc)(reinterpret_cast<void**>(&matrix), 2 * kHalf * kRows));
    MUST(GPU(Memset2DAsync)(matrix, 2 * kHalf, 0, kHalf, kRows, rig.one));
    MUST(GPU(Memset2DAsync)(matrix + kHalf - (rig.fixed ? 0 : 1), 2 * kHalf, 0, kHalf, kRows,
                            rig.two));
}

PROGRAM(mapped) {
    constexpr unsigned kMapped = 2;
    char* memory = pinned_memory(kMapped);
    void* seen_by_device = nullptr;
    MUST(GPU(HostGetDevicePointer)(&seen_by_device, memory, 0));
    copy(rig.device, seen_by_device, rig.one);
    rig.wait_if_fixed(rig.one);
    ++memory[0];
}
