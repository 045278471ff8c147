"""What a transfer, a blocking call or a free orders: one row for each ggml backend.

ggml.py applies the rows. The recorder's header backend_rules.h is made from them.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from ...tracer.trace.events import Buffer, Operation, Queue


@dataclass(frozen=True)
class BackendRules:
    source: str
    """Where the rules were read."""
    verified: bool = True
    free_waits: bool = False
    """Freeing a buffer first waits for every queue that could be using it."""
    closing_waits: bool = False
    """Freeing the backend first waits for its queue."""
    stages_pageable_uploads: bool = False
    """An asynchronous upload has read pageable memory by the time it returns."""
    stages_pinned_uploads: bool = False
    """And pinned memory too."""
    finishes_pageable_uploads: bool = False
    """An upload from pageable memory has finished by then, and so has all that was ahead of it."""
    finishes_pageable_downloads: bool = False
    """An asynchronous download into pageable memory is complete when it returns."""
    copies_on_destination: bool = False
    """A copy between two queues runs on the destination's, and does not wait for the source."""
    copy_waits_for_destination: bool = False
    """A copy on the source's queue first waits for the destination's."""
    one_queue_per_device: bool = False
    """The backends of one device submit to the same queue."""
    remote: bool = False
    """That queue is a connection, which all the devices of a server share. A wait for one backend
    covers all of it, a backend waits for no event, and a system call writes a download."""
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
CONTRACT = BackendRules("the comments in ggml-backend.h", verified=False)

CPU = BackendRules("ggml-backend.cpp: the CPU buffers are memcpy, memset and free")

_CUDA = BackendRules(
    "ggml-cuda.cu: blocking calls use the per-thread stream, queues are non-blocking streams, and "
    "buffers go through cudaFree or cudaFreeHost, which synchronize in practice; "
    "NVIDIA's 'API synchronization behavior' for pageable memory",
    free_waits=True,
    stages_pageable_uploads=True,
    finishes_pageable_downloads=True,
)

_VULKAN = BackendRules(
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

_METAL = BackendRules(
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

# Older builds have no asynchronous transfers and no events, and so follow the same rules.
# A client can race only with a download. Other round trips, such as an allocation or a 2D
# transfer, do not count as waits.
_RPC = BackendRules(
    "ggml-rpc.cpp: every call is a message in the server's one rpc_dispatcher (formerly its one "
    "socket), and rpc_server finishes its graphs before it touches a buffer; blocking calls, a "
    "free and synchronize wait for their message; serialize_set_tensor copies an upload's source; "
    "ggml_backend_rpc_event_wait and ggml_backend_rpc_free wait for nothing",
    free_waits=True,
    stages_pageable_uploads=True,
    stages_pinned_uploads=True,
    one_queue_per_device=True,
    remote=True,
    queued_buffers=("",),
)

BACKEND_RULES = {
    "CPU": CPU,
    "CUDA": _CUDA,
    "ROCm": _CUDA,  # ggml-hip is ggml-cuda.cu, compiled against vendors/hip.h.
    "Vulkan": _VULKAN,
    "Metal": _ANY_METAL,
    "MTL": _ANY_METAL,
    "RPC": _RPC,
    # tracer/native/sim/ggml implements these.
    "SIM-CUDA": _CUDA,
    "SIM-Vulkan": _VULKAN,
    "SIM-Metal": _METAL,
}


@lru_cache(maxsize=256)
def rules_of(queue: Queue) -> BackendRules:
    if queue.integrated and queue.backend == "Vulkan":
        version = tuple(map(int, re.findall(r"\d{1,9}", queue.version)))
        return next((row for first, row in _INTEGRATED_VULKAN.items() if version >= first), _VULKAN)
    return BACKEND_RULES.get(queue.backend, CONTRACT)


@lru_cache(maxsize=256)
def device_of(owner: Queue | Buffer) -> tuple[str, str | int]:
    """Tells devices apart, and takes all those of one server for one.

    A trace holds no server's address. But RPC numbers a device among those of all servers, and
    names its backends and buffers by its number on its own server, so the difference is the server.
    """
    if not BACKEND_RULES.get(owner.backend, CONTRACT).remote:
        return owner.backend, owner.device
    return owner.backend, _number_in(owner.device) - _number_in(owner.name)


def _number_in(name: str) -> int:
    match = re.search(r"\d{1,9}", name)
    return int(match[0]) if match else 0
