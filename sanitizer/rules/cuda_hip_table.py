"""The ordering rules of CUDA and HIP: one row for each, with its source. cuda_hip.py applies them.

No row has been measured on a GPU. `doctor --self-test` checks each against the installed driver.
"""

from enum import Enum, auto
from typing import NamedTuple

from ...tracer.trace.events import Layer, Memory, Operation


class Source(Enum):
    STREAMS = "NVIDIA's 'Stream synchronization behavior'"
    TRANSFERS = "NVIDIA's 'API synchronization behavior'"
    HEADERS = "the function's comment in NVIDIA's headers"
    PRACTICE = "what NVIDIA's driver is known to do, and does not promise"
    CLR = "the source of ROCm's clr"
    AS_CUDA = "the source of ROCm's clr, or else assumed to be as in CUDA"


class OnReturn(Enum):
    """How far a transfer has got when its call returns."""

    PENDING = auto()
    STAGED = auto()
    """The source has been read, and the write is pending."""
    STAGED_AFTER_STREAM = auto()
    """The same, and the stream's earlier work is done."""
    COMPLETE = auto()
    """It is done, and so is the stream's earlier work."""


STREAMS, TRANSFERS, HEADERS, PRACTICE, CLR, AS_CUDA = Source
PENDING, STAGED, STAGED_AFTER_STREAM, COMPLETE = OnReturn


class Behaviour(NamedTuple):
    """What one runtime does."""

    text: str
    source: Source
    on_return: OnReturn = PENDING
    orders: bool = True
    """False on the runtime that lacks an order which the other has."""
    settled: bool = True
    """False where releases of the runtime differ: findings on it are only possible."""

    @property
    def documented(self) -> bool:
        return self.source in (STREAMS, TRANSFERS, HEADERS)


Case = tuple[Operation] | tuple[Operation, Memory, Memory]
"""A kind of call. That of a copy has the memory of its source and of its destination."""


class Rule(NamedTuple):
    cuda: Behaviour
    hip: Behaviour
    cases: tuple[Case, ...] = ()
    """The calls whose `on_return` it gives."""

    def of(self, layer: str) -> Behaviour:
        return self.cuda if layer == Layer.CUDA else self.hip


def _alike(text: str, source: Source, on_return: OnReturn = PENDING, *cases: Case) -> Rule:
    return Rule(Behaviour(text, source, on_return), Behaviour(text, AS_CUDA, on_return), cases)


def _returns(what: str, cuda: OnReturn, hip: OnReturn, *cases: Case) -> Rule:
    """A transfer that is simply pending or complete."""
    texts = [f"{what} is {state.name.lower()} when it returns" for state in (cuda, hip)]
    source = AS_CUDA if cuda is hip else CLR
    return Rule(Behaviour(texts[0], TRANSFERS, cuda), Behaviour(texts[1], source, hip), cases)


_COPY, _ASYNC = Operation.MEMCPY, Operation.MEMCPY_ASYNC
_PAGEABLE, _PINNED, _DEVICE = Memory.HOST, Memory.PINNED, Memory.DEVICE
_ON_HOST = ((_PAGEABLE, _PAGEABLE), (_PAGEABLE, _PINNED), (_PINNED, _PAGEABLE))

RULES = {
    # Streams and events
    "legacy-stream": _alike(
        "the legacy stream and a device's blocking streams wait for each other", STREAMS
    ),
    "non-blocking-stream": _alike(
        "a non-blocking stream is not ordered with the legacy stream", STREAMS
    ),
    "per-thread-stream": _alike(
        "each thread has a blocking stream of its own on each device", STREAMS
    ),
    "default-handle": _alike(
        "stream 0 is the legacy stream, or in a per-thread variant that one", STREAMS
    ),
    "stream-synchronize": _alike(
        "it waits for that stream; on the legacy one, for blocking ones too", STREAMS
    ),
    "legacy-handle": Rule(
        Behaviour("a wait for the explicit legacy handle covers the blocking streams too", STREAMS),
        Behaviour(
            "a wait for hipStreamLegacy does not cover the blocking streams", CLR, orders=False
        ),
    ),
    "blocking-wait": Rule(
        Behaviour("a wait for a blocking stream covers the legacy stream's earlier work", STREAMS),
        Behaviour(
            "a wait for a blocking stream covers only what that was given", CLR, orders=False
        ),
    ),
    "device-synchronize": _alike("it waits for the streams of the current device only", HEADERS),
    "stream-destroy": Rule(
        Behaviour("destroying a stream waits for nothing", HEADERS, orders=False),
        Behaviour("destroying a stream waits for its work", CLR),
    ),
    "event-record": _alike("recording an event replaces its earlier recording", HEADERS),
    "stream-wait": _alike("a stream waits for the recording that was current at the call", HEADERS),
    "never-recorded": _alike("an event that was never recorded orders nothing", HEADERS),
    "event-synchronize": _alike("it waits for the work before the event's recording", HEADERS),
    "host-callback": _alike("a callback runs after the earlier work of its own stream", HEADERS),
    # Copies and memsets. One without a stream uses stream 0. After cudaDeviceSyncMemops, all
    # that are not asynchronous are complete when they return.
    "copy-from-pageable": Rule(
        Behaviour(
            "a blocking upload from pageable memory may return before the device is written",
            TRANSFERS,
            STAGED_AFTER_STREAM,
        ),
        Behaviour(
            "a blocking upload from pageable memory is complete when it returns", CLR, COMPLETE
        ),
        ((_COPY, _PAGEABLE, _DEVICE),),
    ),
    "copy-from-pinned": _returns(
        "a blocking upload from pinned memory", COMPLETE, COMPLETE, (_COPY, _PINNED, _DEVICE)
    ),
    "copy-to-host": _returns(
        "a blocking download",
        COMPLETE,
        COMPLETE,
        *((_COPY, _DEVICE, to) for to in (_PAGEABLE, _PINNED)),
    ),
    "copy-on-device": _returns(
        "a blocking copy within a device", PENDING, PENDING, (_COPY, _DEVICE, _DEVICE)
    ),
    "copy-across-devices": _returns("a blocking copy between devices", PENDING, COMPLETE),
    "copy-on-host": _returns(
        "a blocking copy within the host",
        COMPLETE,
        COMPLETE,
        *((_COPY, *ends) for ends in (*_ON_HOST, (_PINNED, _PINNED))),
    ),
    "async-from-pinned": _returns(
        "an asynchronous upload from pinned memory", PENDING, PENDING, (_ASYNC, _PINNED, _DEVICE)
    ),
    "async-to-pinned": _returns(
        "an asynchronous download to pinned memory", PENDING, PENDING, (_ASYNC, _DEVICE, _PINNED)
    ),
    "async-from-pageable": _alike(
        "an asynchronous upload from pageable memory reads its source at once, waits for nothing, "
        "and may return before the device is written",
        PRACTICE,
        STAGED,
        (_ASYNC, _PAGEABLE, _DEVICE),
    ),
    "async-to-pageable": _alike(
        "an asynchronous download to pageable memory is complete when it returns",
        PRACTICE,
        COMPLETE,
        (_ASYNC, _DEVICE, _PAGEABLE),
    ),
    "async-on-device": _returns(
        "an asynchronous copy between device buffers", PENDING, PENDING, (_ASYNC, _DEVICE, _DEVICE)
    ),
    "async-on-host": _returns(
        "an asynchronous copy within the host",
        COMPLETE,
        COMPLETE,
        *((_ASYNC, *ends) for ends in _ON_HOST),
    ),
    "async-between-pinned": Rule(
        Behaviour(
            "an asynchronous copy between pinned buffers is complete when it returns",
            TRANSFERS,
            COMPLETE,
        ),
        Behaviour(
            "an asynchronous copy between pinned buffers is pending in older releases only",
            CLR,
            settled=False,
        ),
        ((_ASYNC, _PINNED, _PINNED),),
    ),
    # A source is read in stream order, during the call or at any time, as its attributes say.
    # Early releases of ROCm 7 keep more order.
    "batch-copy": _alike(
        "a batch of copies reads its sources when it is told to, even pageable ones, is pending "
        "when it returns, and has no order among its copies",
        HEADERS,
        PENDING,
        (Operation.MEMCPY_BATCH_ASYNC,),
    ),
    "memset": _returns("a blocking memset from the start of a device allocation", PENDING, PENDING),
    "memset-inside": _returns("a blocking memset inside a device allocation", PENDING, COMPLETE),
    "memset-pinned": _returns("a blocking memset of pinned memory", COMPLETE, COMPLETE),
    "memset-async": _returns("an asynchronous memset", PENDING, PENDING, (Operation.MEMSET_ASYNC,)),
    # Memory, graphs and devices
    "free": _alike(
        "a free waits for the allocating device, unless from a pool",
        PRACTICE,
        PENDING,
        (Operation.BUFFER_FREE,),
    ),
    "free-host": Rule(
        Behaviour("freeing or unregistering pinned memory waits for every device", PRACTICE),
        Behaviour(
            "freeing or unregistering pinned memory waits for the allocating device",
            CLR,
            orders=False,
        ),
    ),
    "malloc": _alike("an allocation waits for nothing", HEADERS),
    "malloc-async": _alike(
        "a stream-ordered allocation takes place in its stream",
        HEADERS,
        PENDING,
        (Operation.BUFFER_ALLOC_ASYNC,),
    ),
    "free-async": _alike(
        "a stream-ordered free takes place in its stream",
        HEADERS,
        PENDING,
        (Operation.BUFFER_FREE_ASYNC,),
    ),
    "capture": _alike(
        "captured calls touch memory at each launch, not when they are captured",
        HEADERS,
        PENDING,
        (Operation.GRAPH_REPLAY,),
    ),
    "fork-join": _alike("the branches of a captured graph are ordered only by its events", HEADERS),
    "external-events": _alike(
        "a graph records and waits for its external events at each launch", HEADERS
    ),
    "graph-launch": Rule(
        Behaviour("a launch follows the earlier launches of its executable on any stream", HEADERS),
        Behaviour(
            "a launch does not wait for its executable's launches on other streams",
            CLR,
            orders=False,
        ),
    ),
    "graph-update": _alike("an update changes the later launches of an executable", HEADERS),
    "several-devices": _alike("the legacy stream orders nothing on another device", STREAMS),
    "peer-copy": Rule(
        Behaviour(
            "a peer copy is serialized with all work on the devices that it involves", HEADERS
        ),
        Behaviour(
            "a peer copy is ordered only with the legacy streams of its devices", CLR, orders=False
        ),
        ((Operation.MEMCPY_PEER,),),
    ),
    "peer-copy-async": _alike(
        "an asynchronous peer copy is ordered only by its stream",
        HEADERS,
        PENDING,
        (Operation.MEMCPY_PEER_ASYNC,),
    ),
    "managed": _alike(
        "transfers of managed memory are ordered as those of device memory are", HEADERS
    ),
    "managed-blocking": Rule(
        Behaviour(
            "a blocking memset of managed memory, or a copy between it and a device, is pending "
            "when it returns",
            TRANSFERS,
        ),
        Behaviour(
            "a blocking memset or copy of managed memory is complete when it returns", CLR, COMPLETE
        ),
    ),
    "mapped": _alike("a device's pointer to pinned memory names the same bytes", HEADERS),
}
