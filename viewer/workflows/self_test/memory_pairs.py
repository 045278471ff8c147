"""Transfers, allocation and the kinds of memory."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from ....sanitizer.rules.cuda_hip_table import RULES, OnReturn
from .bindings import LEGACY, Address, Stream
from .pair import Pair, Pairs
from .rig import EARLY, SIZE, Expected, Rig

_SETTLE_SECONDS = 0.1


class _Transfer(NamedTuple):
    rule: str
    asynchronous: bool
    target: Callable[[Rig], Address]
    source: Callable[[Rig], Address] | None = None
    """None for a memset."""
    devices: int = 1

    def make(self, rig: Rig) -> None:
        stream = rig.one if self.asynchronous else None
        if self.source:
            rig.copy(self.target(rig), self.source(rig), stream)
        else:
            rig.fill(self.target(rig), EARLY, stream)

    def stream(self, rig: Rig) -> Stream:
        return rig.one if self.asynchronous else LEGACY


_DEVICE, _FROM_DEVICE = attrgetter("device_target"), attrgetter("device_source")
_PINNED, _FROM_PINNED = attrgetter("pinned_target"), attrgetter("pinned_source")
_PAGEABLE, _FROM_PAGEABLE = attrgetter("pageable_target"), attrgetter("pageable_source")
_TRANSFERS = [
    _Transfer("copy-from-pageable", False, _DEVICE, _FROM_PAGEABLE),
    _Transfer("copy-from-pinned", False, _DEVICE, _FROM_PINNED),
    _Transfer("copy-to-host", False, _PINNED, _FROM_DEVICE),
    _Transfer("copy-on-device", False, _DEVICE, _FROM_DEVICE),
    _Transfer("copy-across-devices", False, attrgetter("remote"), _FROM_DEVICE, devices=2),
    _Transfer("copy-on-host", False, _PAGEABLE, _FROM_PAGEABLE),
    _Transfer("async-from-pinned", True, _DEVICE, _FROM_PINNED),
    _Transfer("async-to-pinned", True, _PINNED, _FROM_DEVICE),
    _Transfer("async-from-pageable", True, _DEVICE, _FROM_PAGEABLE),
    _Transfer("async-to-pageable", True, _PAGEABLE, _FROM_DEVICE),
    _Transfer("async-on-device", True, _DEVICE, _FROM_DEVICE),
    _Transfer("async-on-host", True, _PAGEABLE, _FROM_PAGEABLE),
    _Transfer("async-between-pinned", True, _PINNED, _FROM_PINNED),
    _Transfer("memset", False, _DEVICE),
    _Transfer("memset-inside", False, lambda rig: rig.device_target + SIZE),
    _Transfer("memset-pinned", False, _PINNED),
    _Transfer("memset-async", True, _DEVICE),
]


def _as_wait(transfer: _Transfer, rig: Rig) -> Expected:
    rig.upload(transfer.stream(rig) if rig.fixed else rig.two)
    transfer.make(rig)
    return rig.store()


def _as_pending(transfer: _Transfer, rig: Rig) -> Expected:
    rig.hold(transfer.stream(rig))
    transfer.make(rig)
    rig.wait_if_fixed(transfer.stream(rig))
    return rig.read(transfer.target(rig), rig.two)


def _transfer_pairs() -> Iterator[Pair]:
    """Each checks what the table of rules says of that runtime."""
    for transfer in _TRANSFERS:
        for runtime in ("cuda", "hip"):
            on_return = RULES[transfer.rule].of(runtime).on_return
            if on_return in (OnReturn.COMPLETE, OnReturn.STAGED_AFTER_STREAM):
                claim, program = "waits for its stream", _as_wait
            else:
                claim, program = "returns while pending", _as_pending
            yield Pair(transfer.rule, claim, partial(program, transfer), transfer.devices, runtime)


PAIRS = Pairs(_transfer_pairs())


@PAIRS.add("async-from-pageable", "reads its source at once")
def _staged_source(rig: Rig) -> Expected:
    source = rig.pageable_source if rig.fixed else rig.pinned_source
    rig.hold(rig.one)
    rig.copy(rig.device, source, rig.one)
    return rig.store(source)


def _store_after_batch(source_of: Callable[[Rig], Address], rig: Rig) -> Expected:
    rig.hold(rig.one)
    rig.gpu.copy_as_batch(rig.device, source_of(rig), SIZE, rig.one)
    rig.wait_if_fixed(rig.one)
    return rig.store(source_of(rig))


PAIRS += [
    Pair("batch-copy", "reads pinned memory late", partial(_store_after_batch, _FROM_PINNED)),
    Pair(
        "batch-copy",
        "reads pageable memory late",
        partial(_store_after_batch, _FROM_PAGEABLE),
        only="cuda",
    ),
]


def _store_around(rig: Rig, free: Callable[[], None]) -> Expected:
    rig.upload(rig.one)
    if not rig.fixed:
        rig.store()
    free()
    return rig.store()


@PAIRS.add("free", "waits for the device")
def _free(rig: Rig) -> Expected:
    return _store_around(rig, lambda: rig.gpu.free(rig.device_target))


@PAIRS.add("free", "but not for pool memory")
def _free_of_pool_memory(rig: Rig) -> Expected:
    pooled = rig.gpu.allocate(SIZE, rig.two)
    rig.gpu.wait(rig.two)
    rig.upload(rig.one)
    rig.gpu.free(rig.device_target if rig.fixed else pooled)
    return rig.store()


@PAIRS.add("free-host", "waits for the device")
def _free_host(rig: Rig) -> Expected:
    return _store_around(rig, lambda: rig.gpu.call("MemFreeHost", rig.pinned_target))


@PAIRS.add("malloc", "waits for nothing")
def _malloc(rig: Rig) -> Expected:
    rig.upload(rig.one)
    rig.gpu.allocate(SIZE)
    rig.wait_if_fixed(rig.one)
    return rig.store()


def _order_or_pause(rig: Rig) -> None:
    """To lose a race with a pool could fault the GPU. A pause avoids that, and orders nothing."""
    if rig.fixed:
        rig.order(rig.one, rig.two)
    else:
        time.sleep(_SETTLE_SECONDS)


@PAIRS.add("malloc-async", "takes place in its stream")
def _malloc_async(rig: Rig) -> None:
    memory = rig.gpu.allocate(SIZE, rig.one)
    _order_or_pause(rig)
    rig.fill(memory, EARLY, rig.two)


@PAIRS.add("free-async", "takes place in its stream")
def _free_async(rig: Rig) -> None:
    memory = rig.gpu.allocate(SIZE, rig.one)
    rig.fill(memory, EARLY, rig.one)
    _order_or_pause(rig)
    rig.gpu.free(memory, rig.two)


def _send_to_peer(rig: Rig, stream: Stream | None) -> Expected:
    rig.gpu.copy_to_peer(rig.remote, rig.device, SIZE, stream)
    return Expected(rig.remote, EARLY)


@PAIRS.add("peer-copy", "follows every stream", devices=2, only="cuda")
def _peer_copy_as_barrier(rig: Rig) -> Expected:
    rig.write(rig.one)
    return _send_to_peer(rig, None if rig.fixed else LEGACY)


@PAIRS.add("peer-copy", "follows the legacy stream", devices=2, only="hip")
def _peer_copy_on_legacy(rig: Rig) -> Expected:
    rig.write(LEGACY if rig.fixed else rig.one)
    return _send_to_peer(rig, None)


@PAIRS.add("peer-copy-async", "follows its own stream", devices=2)
def _peer_copy_async(rig: Rig) -> Expected:
    rig.write(rig.one)
    return _send_to_peer(rig, rig.one if rig.fixed else rig.two)


@PAIRS.add("managed", "is as device memory")
def _managed(rig: Rig) -> Expected:
    memory = rig.gpu.allocate_managed(SIZE)
    rig.hold(rig.one)
    rig.copy(memory, rig.device_source, rig.one)
    rig.wait_if_fixed(rig.one)
    return rig.read(memory, rig.two)


@PAIRS.add("managed-blocking", "returns while pending", only="cuda")
def _managed_memset_as_pending(rig: Rig) -> Expected:
    memory = rig.gpu.allocate_managed(SIZE)
    return _as_pending(_Transfer("managed-blocking", False, lambda _: memory), rig)


@PAIRS.add("managed-blocking", "waits for its stream", only="hip")
def _managed_memset_as_wait(rig: Rig) -> Expected:
    memory = rig.gpu.allocate_managed(SIZE)
    return _as_wait(_Transfer("managed-blocking", False, lambda _: memory), rig)


@PAIRS.add("mapped", "names the host's bytes")
def _mapped(rig: Rig) -> Expected:
    alias = rig.gpu.make("MemHostGetDevicePointer", rig.staging, 0)
    rig.hold(rig.one)
    rig.copy(rig.device, alias, rig.one)
    rig.wait_if_fixed(rig.one)
    return rig.store()
