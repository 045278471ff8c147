"""What a transfer, a blocking call or a free orders, for each ggml backend."""

from dataclasses import dataclass

from ..tracer.events import Buffer, Event, Memory, Operation, Queue, QueueKind
from .runtime_rules import rule_is_settled


@dataclass(frozen=True)
class Rules:
    source: str
    """Where the rules were read."""
    verified: bool = True
    free_waits: bool = False
    """Freeing a buffer first waits for every queue that could be using it."""
    stages_pageable_uploads: bool = False
    """An asynchronous upload has read pageable memory by the time it returns."""
    finishes_pageable_downloads: bool = False
    """An asynchronous download into pageable memory is complete when it returns."""


# Common to all of them: a blocking call waits for no queued work, and a copy between two queues
# runs on the source's, with the destination waiting for it.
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

_RUNTIME = Rules("runtime_rules.py: the CUDA or HIP calls that the backend made decide")

BACKEND_RULES = {
    "CPU": _HOST,
    "CUDA": _CUDA,
    "ROCm": _CUDA,  # ggml-hip is ggml-cuda.cu, compiled against vendors/hip.h.
    "SIM-CUDA": _CUDA,  # tracer/native/simulator implements these rules.
}

_NOT_A_BACKEND_CALL = (Operation.GRAPH_LAUNCH, Operation.HOST_GRAPH, Operation.HOST_STORE)


def rules_for(event: Event) -> Rules:
    """The rules of the backend that carried the call out."""
    if event.operation in _NOT_A_BACKEND_CALL:
        return _HOST
    if event.call:
        return _RUNTIME if rule_is_settled(event) else CONTRACT
    if event.queue and event.queue.kind is not QueueKind.BACKEND:
        return _RUNTIME
    if queue := event.queue or event.source_queue:
        return BACKEND_RULES.get(queue.backend, CONTRACT)
    buffer = event.buffer
    if buffer is None:
        return _HOST
    # A backend's pinned buffer is usually ggml's plain one, with only the free replaced.
    if buffer.plain and not (event.operation is Operation.BUFFER_FREE and buffer.backend):
        return _HOST
    return BACKEND_RULES.get(buffer.backend, CONTRACT)


def free_waits_for(buffer: Buffer, queue: Queue) -> bool:
    """Pinned memory is shared by all the devices of its backend."""
    same_device = queue.device == buffer.device or buffer.memory is Memory.PINNED
    return queue.backend == buffer.backend and same_device
