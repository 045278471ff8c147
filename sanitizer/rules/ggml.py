"""What a transfer, a blocking call or a free orders, for each ggml backend."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from ...tracer.trace.events import (
    NO_ACCESSES,
    Buffer,
    Event,
    Memory,
    Mode,
    Operation,
    Queue,
    QueueKind,
)
from .runtimes import rule_is_settled


@dataclass(frozen=True)
class Rules:
    source: str
    """Where the rules were read."""
    verified: bool = True
    free_waits: bool = False
    """Freeing a buffer first waits for every queue that could be using it."""
    closing_waits: bool = False
    """Freeing the backend first waits for its queue."""
    stages_pageable_uploads: bool = False
    """An asynchronous upload has read pageable memory by the time it returns."""
    finishes_pageable_uploads: bool = False
    """It has also finished by then, and so has all that was ahead of it."""
    finishes_pageable_downloads: bool = False
    """An asynchronous download into pageable memory is complete when it returns."""
    copies_on_destination: bool = False
    """A copy between two queues runs on the destination's, and does not wait for the source."""
    copy_waits_for_destination: bool = False
    """A copy on the source's queue first waits for the destination's."""
    one_queue_per_device: bool = False
    """The backends of one device submit to the same queue."""
    queued_buffers: tuple[str, ...] = ()
    """Blocking calls on buffers whose names end so go through the device's queue, and wait."""
    reads_may_wait: bool = False
    """A blocking read of the device's memory may wait for the graphs that its queues have been
    given. It counts as that wait, and its own conflicts with them are possible."""
    copied_at_once: int = 0
    """On an idle queue, a copy of up to so many bytes from pinned memory is a plain memcpy."""
    unverified: tuple[Operation, ...] = ()
    """What these order differs between builds."""


# Unless a rule says otherwise, a blocking call waits for no queued work, and a copy between two
# queues runs on the source's, with the destination waiting for it.
CONTRACT = Rules("the comments in ggml-backend.h", verified=False)

_HOST = Rules("ggml-backend.cpp: the CPU buffers are memcpy, memset and free")

_CUDA = Rules(
    "ggml-cuda.cu: blocking calls use the per-thread stream, queues are non-blocking streams, and "
    "buffers go through cudaFree or cudaFreeHost, which synchronize in practice; "
    "NVIDIA's 'API synchronization behavior' for pageable memory",
    free_waits=True,
    stages_pageable_uploads=True,
    finishes_pageable_downloads=True,
)

_VULKAN = Rules(
    "ggml-vulkan.cpp: transfers of memory that it has not pinned go through a staging buffer and "
    "ggml_vk_synchronize; ggml_backend_vk_cpy_tensor_async records into the destination's context; "
    "blocking calls use a context of their own; ~vk_buffer_struct frees at once; ggml_vk_cleanup "
    "synchronizes",
    closing_waits=True,
    finishes_pageable_uploads=True,
    finishes_pageable_downloads=True,
    copies_on_destination=True,
)

# On an integrated GPU, each from the first version of ggml that is known to have it.
_INTEGRATED_VULKAN = {
    (1, 0): replace(
        _VULKAN,
        source="ggml_backend_vk_cpy_tensor_async, when the destination is visible to the host",
        reads_may_wait=True,
        copied_at_once=128 << 10,
    ),
    (0, 15): replace(
        _VULKAN,
        source="ggml_vk_buffer_read_2d waits on the compute queue if the memory is host-cached",
        reads_may_wait=True,
    ),
}

_METAL = Rules(
    "ggml-metal-context.m: an upload is copied into a new buffer, a download's target is wrapped "
    "without a copy, all work goes to the device's one queue, and a copy waits for ev_sync; "
    "ggml-metal-device.m: blocking calls are memcpy on shared buffers and a blit that is waited "
    "for on private ones, and a free deallocates at once; ggml-metal.cpp: closing synchronizes",
    closing_waits=True,
    stages_pageable_uploads=True,
    copy_waits_for_destination=True,
    one_queue_per_device=True,
    queued_buffers=("_Private",),
)
# Older builds have no ev_sync, and a trace cannot tell which it was.
_ANY_METAL = replace(
    _METAL, copy_waits_for_destination=False, unverified=(Operation.TENSOR_COPY_ASYNC,)
)

_RUNTIME = Rules("runtime_rules.py: the CUDA or HIP calls that the backend made decide")

BACKEND_RULES = {
    "CPU": _HOST,
    "CUDA": _CUDA,
    "ROCm": _CUDA,  # ggml-hip is ggml-cuda.cu, compiled against vendors/hip.h.
    "Vulkan": _VULKAN,
    "Metal": _ANY_METAL,
    "MTL": _ANY_METAL,
    # tracer/native/simulator implements these.
    "SIM-CUDA": _CUDA,
    "SIM-Vulkan": _VULKAN,
    "SIM-Metal": _METAL,
}

_NOT_A_BACKEND_CALL = (
    Operation.GRAPH_LAUNCH,
    Operation.HOST_GRAPH,
    Operation.HOST_STORE,
    Operation.HOST_READ,
    Operation.HOST_FREE,
)


def rules_for(event: Event) -> Rules:
    """The rules of the backend that carried the call out."""
    if event.operation in _NOT_A_BACKEND_CALL:
        return _HOST
    if event.call:
        return _RUNTIME if rule_is_settled(event) else CONTRACT
    if event.queue and event.queue.kind is not QueueKind.BACKEND:
        return _RUNTIME
    if queue := event.queue or event.source_queue:
        return rules_of(queue)
    buffer = event.buffer
    if buffer is None:
        return _HOST
    # A backend's pinned buffer is usually ggml's plain one, with only the free replaced.
    if buffer.plain and not (event.operation is Operation.BUFFER_FREE and buffer.backend):
        return _HOST
    return BACKEND_RULES.get(buffer.backend, CONTRACT)


def is_verified(event: Event) -> bool:
    rules = rules_for(event)
    return rules.verified and event.operation not in rules.unverified


def is_pair_verified(earlier: Event, later: Event) -> bool:
    """Whether the rules are sure enough of both operations for a conflict to be certain."""
    may_have_waited = (
        earlier.operation is Operation.GRAPH_LAUNCH
        and earlier.queue is not None
        and read_may_wait_for(later, earlier.queue)
    )
    return is_verified(earlier) and is_verified(later) and not may_have_waited


def rules_of(queue: Queue) -> Rules:
    if queue.integrated and queue.backend == "Vulkan":
        return _integrated_vulkan(queue.version)
    return BACKEND_RULES.get(queue.backend, CONTRACT)


@lru_cache(maxsize=16)
def _integrated_vulkan(version: str) -> Rules:
    number = tuple(map(int, re.findall(r"\d{1,9}", version)))
    return next((rules for first, rules in _INTEGRATED_VULKAN.items() if number >= first), _VULKAN)


def read_may_wait_for(event: Event, queue: Queue) -> bool:
    buffer = event.buffer
    return (
        event.operation is Operation.TENSOR_GET
        and rules_of(queue).reads_may_wait
        and buffer is not None
        and buffer.memory is Memory.DEVICE
        and is_on_device(queue, buffer)
    )


def is_small_pinned_copy(event: Event, queue: Queue) -> bool:
    """Whether this queue, if it is idle, leaves the copy to the calling thread."""
    accesses = (event.footprint or NO_ACCESSES).accesses
    sources = [access for access in accesses if access.mode is Mode.READ]
    return (
        event.operation is Operation.TENSOR_COPY_ASYNC
        and event.source_queue in (None, queue)
        and len(sources) == 1
        and sources[0].buffer.memory is Memory.PINNED
        and sources[0].length <= rules_of(queue).copied_at_once
    )


def is_on_device(queue: Queue, owner: Queue | Buffer) -> bool:
    return (queue.backend, queue.device) == (owner.backend, owner.device)


def goes_through_queue(buffer: Buffer) -> bool:
    return buffer.name.endswith(BACKEND_RULES.get(buffer.backend, CONTRACT).queued_buffers)


def free_waits_for(buffer: Buffer, queue: Queue) -> bool:
    """Pinned memory is shared by all the devices of its backend."""
    same_device = queue.device == buffer.device or buffer.memory is Memory.PINNED
    return queue.backend == buffer.backend and same_device
