// Streams, events, callbacks and devices.
#pragma once

#include <thread>

#include "pairs.h"

PROGRAM(legacy_stream) {
    fill(rig.device, blocking_stream());
    if (rig.fixed) {
        fill(rig.other_device, kLegacy);
    }
    fill(rig.device, blocking_stream());
}

// A kernel touches nothing that is known, but takes its place in the legacy stream all the same.
PROGRAM(legacy_kernel) {
    fill(rig.device, blocking_stream());
    const auto kernel = reinterpret_cast<const void*>(&programs);
    MUST(
        GPU(LaunchKernel)(kernel, {2, 3, 4}, {5, 6, 7}, nullptr, 0, rig.fixed ? kLegacy : rig.one));
    fill(rig.device, blocking_stream());
}

PROGRAM(non_blocking_stream) {
    fill(rig.device, kLegacy);
    fill(rig.device, rig.fixed ? blocking_stream() : rig.one);
}

PROGRAM(per_thread_stream) {
    std::thread([&] { fill(rig.device, GPU(StreamPerThread)); }).join();
    fill(rig.device, rig.fixed ? kLegacy : GPU(StreamPerThread));
}

PROGRAM(default_handle) {
    fill(rig.device, blocking_stream());
    if (rig.fixed) {
        fill(rig.device, nullptr);
    } else {
        MUST(GPU_PER_THREAD_MEMSET(rig.device, 1, kSize, nullptr));
    }
}

PROGRAM(stream_synchronize) {
    rig.upload(rig.one);
    wait_for(rig.fixed ? rig.one : rig.two);
    rig.store();
}

PROGRAM(legacy_synchronize) {
    rig.upload(rig.fixed ? blocking_stream() : rig.one);
    wait_for(kLegacy);
    rig.store();
}

// On CUDA the legacy stream's work holds back only the blocking streams that exist by then.
PROGRAM(blocking_wait) {
    rig.upload(kLegacy);
    const Stream blocking = blocking_stream();
    if (rig.fixed) {
        fill(rig.other_device, blocking);
    }
    wait_for(blocking);
    rig.store();
}

PROGRAM(blocking_wait_as_legacy_wait) {
    const Stream blocking = blocking_stream();
    rig.upload(kLegacy);
    wait_for(blocking);
    rig.store();
}

PROGRAM(legacy_handle) {
    rig.upload(rig.fixed ? kLegacy : rig.one);
    wait_for(kExplicitLegacy);
    rig.store();
}

PROGRAM(legacy_handle_as_null) {
    rig.upload(blocking_stream());
    wait_for(kExplicitLegacy);
    rig.store();
}

PROGRAM(legacy_handle_query_as_null) {
    rig.upload(blocking_stream());
    while (GPU(StreamQuery)(kExplicitLegacy) != GPU(Success)) {
    }
    rig.store();
}

PROGRAM(stream_query) {
    rig.upload(rig.one);
    while (GPU(StreamQuery)(rig.fixed ? rig.one : rig.two) != GPU(Success)) {
    }
    rig.store();
}

// Under the late schedule, the first query answers "not ready".
PROGRAM(unready_query) {
    rig.upload(rig.one);
    while (GPU(StreamQuery)(rig.one) != GPU(Success) && rig.fixed) {
    }
    rig.store();
}

PROGRAM(device_synchronize) {
    rig.upload(rig.one);
    MUST(GPU(SetDevice)(rig.fixed ? 0 : 1));
    MUST(GPU(DeviceSynchronize)());
    rig.store();
}

PROGRAM(stream_destroy) {
    rig.upload(rig.one);
    rig.wait_if_fixed(rig.one);
    MUST(GPU(StreamDestroy)(rig.two));
    rig.store();
}

PROGRAM(destroy_as_wait) {
    rig.upload(rig.one);
    MUST(GPU(StreamDestroy)(rig.one));
    rig.store();
}

PROGRAM(event_record) {
    const Event event = new_event();
    rig.upload(rig.one);
    MUST(GPU(EventRecord)(event, rig.one));
    MUST(GPU(EventRecord)(event, rig.fixed ? rig.one : rig.two));
    MUST(GPU(EventSynchronize)(event));
    rig.store();
}

PROGRAM(stream_wait) {
    const Event event = new_event();
    MUST(GPU(EventRecord)(event, rig.one));
    fill(rig.device, rig.one);
    if (rig.fixed) {
        MUST(GPU(EventRecord)(event, rig.one));
    }
    MUST(GPU(StreamWaitEvent)(rig.two, event, 0));
    MUST(GPU(EventRecord)(event, rig.one));
    fill(rig.device, rig.two);
}

PROGRAM(stream_wait_is_no_host_wait) {
    rig.upload(rig.one);
    const Stream on_other_device = new_stream(GPU(StreamNonBlocking), 1);
    order(rig.one, on_other_device);
    rig.wait_if_fixed(on_other_device);
    rig.store();
}

PROGRAM(never_recorded) {
    const Event event = new_event();
    rig.upload(rig.one);
    if (rig.fixed) {
        MUST(GPU(EventRecord)(event, rig.one));
    }
    MUST(GPU(EventSynchronize)(event));
    rig.store();
}

inline Event event_around_upload(Rig& rig) {
    const Event event = new_event();
    MUST(GPU(EventRecord)(event, rig.one));
    rig.upload(rig.one);
    if (rig.fixed) {
        MUST(GPU(EventRecord)(event, rig.one));
    }
    return event;
}

PROGRAM(event_synchronize) {
    MUST(GPU(EventSynchronize)(event_around_upload(rig)));
    rig.store();
}

PROGRAM(event_query) {
    const Event event = event_around_upload(rig);
    while (GPU(EventQuery)(event) != GPU(Success)) {
    }
    rig.store();
}

inline void store_from_callback(void* rig) {
    static_cast<Rig*>(rig)->store();
}

PROGRAM(host_callback) {
    rig.upload(rig.one);
    const Stream stream = rig.fixed ? rig.one : rig.two;
    MUST(GPU(LaunchHostFunc)(stream, store_from_callback, &rig));
    wait_for(stream);
}

// Fixed, the store is made by a callback that the upload has to wait for.
PROGRAM(callback_fills_the_source) {
    if (rig.fixed) {
        const auto callback = [](Stream, GPU(Error_t), void* data) { store_from_callback(data); };
        MUST(GPU(StreamAddCallback)(rig.one, callback, &rig, 0));
    }
    rig.upload(rig.one);
    if (!rig.fixed) {
        rig.store();
    }
}

// Racy, the copy that would have waited for the stream is turned down.
PROGRAM(failed_call) {
    rig.upload(kLegacy);
    const auto kind = rig.fixed ? GPU(MemcpyDeviceToHost) : static_cast<GPU(MemcpyKind)>(7);
    if ((GPU(Memcpy)(rig.pageable, rig.other_device, kSize, kind) == GPU(Success)) != rig.fixed) {
        std::exit(9);
    }
    rig.store();
}

PROGRAM(several_devices) {
    fill(rig.device, kLegacy);
    copy(device_memory(1), rig.device, blocking_stream(rig.fixed ? 0 : 1));
}
