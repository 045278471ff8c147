"""The ordering rules of CUDA and HIP, by name."""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ...tracer.trace.events import (
    NO_ACCESSES,
    Call,
    Event,
    Footprint,
    Layer,
    Memory,
    Mode,
    Operation,
    Queue,
    QueueKind,
)


class OnReturn(Enum):
    """How far a transfer has got when its call returns."""

    PENDING = auto()
    STAGED = auto()
    """The source has been read, and the write is pending."""
    STAGED_AFTER_STREAM = auto()
    """The same, and the stream's earlier work is done."""
    COMPLETE = auto()
    """It is done, and so is the stream's earlier work."""


class Behaviour(NamedTuple):
    text: str
    documented: bool
    on_return: OnReturn = OnReturn.PENDING
    settled: bool = True
    """False where releases of the runtime differ: findings on it are only possible."""


class Rule(NamedTuple):
    cuda: Behaviour
    hip: Behaviour

    def of(self, layer: str) -> Behaviour:
        return self.cuda if layer == Layer.CUDA else self.hip


def _alike(text: str, on_return: OnReturn = OnReturn.PENDING, documented: bool = True) -> Rule:
    """HIP does what CUDA documents, but that is known only from its source."""
    return Rule(Behaviour(text, documented, on_return), Behaviour(text, False, on_return))


def _complete(what: str) -> Rule:
    return _alike(f"{what} is complete when it returns", OnReturn.COMPLETE)


def _pending(what: str) -> Rule:
    return _alike(f"{what} is pending when it returns")


RULES = {
    "legacy-stream": _alike(
        "the legacy stream and a device's blocking streams wait for each other"
    ),
    "non-blocking-stream": _alike("a non-blocking stream is not ordered with the legacy stream"),
    "per-thread-stream": _alike("each thread has a blocking stream of its own on each device"),
    "default-handle": _alike("stream 0 is the legacy stream, or in a per-thread variant that one"),
    "stream-synchronize": _alike(
        "it waits for that stream; on the legacy one, for blocking ones too"
    ),
    "legacy-handle": Rule(
        Behaviour("a wait for the explicit legacy handle covers the blocking streams too", True),
        Behaviour("a wait for hipStreamLegacy does not cover the blocking streams", False),
    ),
    "blocking-wait": Rule(
        Behaviour("a wait for a blocking stream covers the legacy stream's earlier work", True),
        Behaviour("a wait for a blocking stream covers only what that was given", False),
    ),
    "device-synchronize": _alike("it waits for the streams of the current device only"),
    "stream-destroy": Rule(
        Behaviour("destroying a stream waits for nothing", True),
        Behaviour("destroying a stream waits for its work", False),
    ),
    "event-record": _alike("recording an event replaces its earlier recording"),
    "stream-wait": _alike("a stream waits for the recording that was current at the call"),
    "never-recorded": _alike("an event that was never recorded orders nothing"),
    "event-synchronize": _alike("it waits for the work before the event's recording"),
    "host-callback": _alike("a callback runs after the earlier work of its own stream"),
    "copy-from-pageable": Rule(
        Behaviour(
            "a blocking upload from pageable memory may return before the device is written",
            True,
            OnReturn.STAGED_AFTER_STREAM,
        ),
        _complete("a blocking upload from pageable memory").hip,
    ),
    "copy-from-pinned": _complete("a blocking upload from pinned memory"),
    "copy-to-host": _complete("a blocking download"),
    "copy-on-device": _pending("a blocking copy within a device"),
    "copy-across-devices": Rule(
        _pending("a blocking copy between devices").cuda,
        _complete("a blocking copy between devices").hip,
    ),
    "copy-on-host": _complete("a blocking copy within the host"),
    "async-from-pinned": _pending("an asynchronous upload from pinned memory"),
    "async-to-pinned": _pending("an asynchronous download to pinned memory"),
    "async-from-pageable": _alike(
        "an asynchronous upload from pageable memory reads its source at once, waits for nothing, "
        "and may return before the device is written",
        OnReturn.STAGED,
        documented=False,
    ),
    "async-to-pageable": _alike(
        "an asynchronous download to pageable memory is complete when it returns",
        OnReturn.COMPLETE,
        documented=False,
    ),
    "async-on-device": _pending("an asynchronous copy between device buffers"),
    "async-on-host": _complete("an asynchronous copy within the host"),
    "async-between-pinned": Rule(
        _complete("an asynchronous copy between pinned buffers").cuda,
        Behaviour(
            "an asynchronous copy between pinned buffers is pending in older releases only",
            False,
            settled=False,
        ),
    ),
    "batch-copy": _alike(
        "a batch of copies reads its sources when it is told to, even pageable ones, is pending "
        "when it returns, and has no order among its copies"
    ),
    "memset": _pending("a blocking memset from the start of a device allocation"),
    "memset-inside": Rule(
        _pending("a blocking memset inside a device allocation").cuda,
        _complete("a blocking memset inside a device allocation").hip,
    ),
    "memset-pinned": _complete("a blocking memset of pinned memory"),
    "memset-async": _pending("an asynchronous memset"),
    "free": _alike("a free waits for the allocating device, unless from a pool", documented=False),
    "free-host": Rule(
        Behaviour("freeing or unregistering pinned memory waits for every device", False),
        Behaviour("freeing or unregistering pinned memory waits for the allocating device", False),
    ),
    "malloc": _alike("an allocation waits for nothing"),
    "malloc-async": _alike("a stream-ordered allocation takes place in its stream"),
    "free-async": _alike("a stream-ordered free takes place in its stream"),
    "capture": _alike("captured calls touch memory at each launch, not when they are captured"),
    "fork-join": _alike("the branches of a captured graph are ordered only by its events"),
    "external-events": _alike("a graph records and waits for its external events at each launch"),
    "graph-launch": Rule(
        Behaviour("a launch follows the earlier launches of its executable on any stream", True),
        Behaviour("a launch does not wait for its executable's launches on other streams", False),
    ),
    "graph-update": _alike("an update changes the later launches of an executable"),
    "several-devices": _alike("the legacy stream orders nothing on another device"),
    "peer-copy": Rule(
        Behaviour("a peer copy is serialized with all work on the devices that it involves", True),
        Behaviour("a peer copy is ordered only with the legacy streams of its devices", False),
    ),
    "peer-copy-async": _alike("an asynchronous peer copy is ordered only by its stream"),
    "managed": _alike("transfers of managed memory are ordered as those of device memory are"),
    "managed-blocking": Rule(
        _pending("a blocking memset of managed memory, or a copy between it and a device,").cuda,
        _complete("a blocking memset or copy of managed memory").hip,
    ),
    "mapped": _alike("a device's pointer to pinned memory names the same bytes"),
}

# By the memory of the source and of the destination: the blocking and the asynchronous rule.
_COPY_RULES = {
    (Memory.HOST, Memory.DEVICE): ("copy-from-pageable", "async-from-pageable"),
    (Memory.PINNED, Memory.DEVICE): ("copy-from-pinned", "async-from-pinned"),
    (Memory.DEVICE, Memory.HOST): ("copy-to-host", "async-to-pageable"),
    (Memory.DEVICE, Memory.PINNED): ("copy-to-host", "async-to-pinned"),
    (Memory.DEVICE, Memory.DEVICE): ("copy-on-device", "async-on-device"),
    (Memory.PINNED, Memory.PINNED): ("copy-on-host", "async-between-pinned"),
}
_HOST_COPY_RULES = ("copy-on-host", "async-on-host")
_OTHER_RULES = {
    Operation.MEMSET_ASYNC: "memset-async",
    Operation.MEMCPY_BATCH_ASYNC: "batch-copy",
    Operation.MEMCPY_PEER: "peer-copy",
    Operation.MEMCPY_PEER_ASYNC: "peer-copy-async",
    Operation.BUFFER_ALLOC_ASYNC: "malloc-async",
    Operation.BUFFER_FREE_ASYNC: "free-async",
    Operation.BUFFER_FREE: "free",
    Operation.GRAPH_REPLAY: "capture",
}


@lru_cache(maxsize=4096)
def rule_of(call: Call, footprint: Footprint) -> str | None:
    """The rule that says when this work is done. None for a kernel, which is simply pending."""
    buffers = {access.mode: access.buffer for access in footprint.accesses}
    memory = {
        mode: Memory.DEVICE if buffer.memory is Memory.MANAGED else buffer.memory
        for mode, buffer in buffers.items()
    }
    kinds = {buffer.memory for buffer in buffers.values()}
    if call.layer is Layer.HIP and Memory.MANAGED in kinds:  # HIP takes it for host memory.
        if call.operation in (Operation.MEMSET, Operation.MEMCPY):
            return "managed-blocking"
        if call.operation is Operation.MEMCPY_ASYNC and kinds <= {Memory.MANAGED, Memory.PINNED}:
            return "async-between-pinned"
    if call.operation is Operation.MEMSET and Mode.WRITE in buffers:
        if memory[Mode.WRITE] is not Memory.DEVICE:
            return "memset-pinned"
        return "memset-inside" if footprint.accesses[0].offset else "memset"
    if (
        call.operation not in (Operation.MEMCPY, Operation.MEMCPY_ASYNC)
        or not {Mode.READ, Mode.WRITE} <= buffers.keys()
    ):
        return _OTHER_RULES.get(call.operation)
    rules = _COPY_RULES.get((memory[Mode.READ], memory[Mode.WRITE]), _HOST_COPY_RULES)
    rule = rules[call.operation is Operation.MEMCPY_ASYNC]
    crosses = buffers[Mode.READ].device != buffers[Mode.WRITE].device
    return "copy-across-devices" if rule == "copy-on-device" and crosses else rule


def _rule_of_event(event: Event) -> str | None:
    return rule_of(event.call, event.footprint or NO_ACCESSES) if event.call else None


def rule_is_settled(event: Event) -> bool:
    """What a kernel does with its arguments is a guess. A library's call has exact operands."""
    if event.operation is Operation.KERNEL_LAUNCH:
        return any(access.exact for access in (event.footprint or NO_ACCESSES).accesses)
    rule = _rule_of_event(event)
    return not (rule and event.call) or RULES[rule].of(event.call.layer).settled


def undocumented_behaviour(
    earlier: Event, later: Event, queue: Queue, later_queue: Queue | None
) -> tuple[str, ...]:
    """What leaves these two unordered, as far as no vendor promises it."""
    if queue.kind is QueueKind.BACKEND:
        return ()
    rules = [_rule_of_event(earlier), _rule_of_event(later)]
    if later_queue:
        rules.append(_rule_between(queue, later_queue))
    if rules[:2] == ["capture", "capture"]:
        rules.append("graph-launch")
    behaviours = {rule: RULES[rule].of(queue.backend) for rule in rules if rule}
    return tuple(
        f"{queue.backend.upper()}: {behaviour.text} (rule {rule})"
        for rule, behaviour in behaviours.items()
        if not behaviour.documented and behaviour.on_return is not OnReturn.COMPLETE
    )


def _rule_between(first: Queue, second: Queue) -> str | None:
    kinds = {first.kind, second.kind}
    if QueueKind.BRANCH in kinds:
        return "fork-join"
    if QueueKind.LEGACY in kinds:
        return "non-blocking-stream" if first.device == second.device else "several-devices"
    return "per-thread-stream" if QueueKind.PER_THREAD in kinds else None
