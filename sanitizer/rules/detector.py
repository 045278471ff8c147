"""Turns the events of one process into primitives.

Waits, events and all-reduces mean the same in every API, and are handled here. The rest goes to
ggml.py or to cuda_hip.py.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...tracer.trace.events import (
    NO_ACCESSES,
    QUEUED_WORK,
    Event,
    EventId,
    Operation,
    Queue,
    QueueKind,
)
from ..core.order import HOST, Observer, Order, Token, join
from ..core.pending import Clock
from ..core.ranges.overlaps import by_buffer, compare
from ..core.repeats import extents_of
from ..core.state import Comparisons, State
from .cuda_hip import Streams, on_return_between
from .ggml import Backends
from .pageable import split_pageable

Handler = Callable[[Event], None]
QueueHandler = Callable[[Event, Queue], None]

_BACKEND, _KERNEL_LAUNCH = QueueKind.BACKEND, Operation.KERNEL_LAUNCH


class Depth(NamedTuple):
    """The most graphs that were ever pending on a queue, and the launch that made it so."""

    graphs: int
    event: EventId


def clear_caches() -> None:
    """Lets go of the footprints that the rules and the core remember."""
    for cached in (by_buffer, compare, extents_of, split_pageable, on_return_between):
        cached.cache_clear()


class Detector:
    def __init__(self, observer: Observer, order: Order | None = None) -> None:
        self._order = order = order or Order(observer)
        self._streams, self._backends = Streams(order), Backends(order)
        self._independent = self._streams.independent
        self._recordings: dict[int | None, Token] = {}
        """By GPU event. One that was never recorded orders nothing."""
        self._open_waits: dict[EventId | None, tuple[Event, Sequence[Token]]] = {}
        self._all_reduce_parts: tuple[EventId, list[Token]] = (0, [])
        self._pending_graphs: dict[Queue, deque[EventId]] = defaultdict(deque)
        self.depths: dict[Queue, Depth] = {}
        self._on_queue: dict[Operation, QueueHandler] = {
            **dict.fromkeys(Operation, lambda event, _: self._on_host[event.operation](event)),
            **dict.fromkeys(QUEUED_WORK - {Operation.BUFFER_FREE}, self._submit),
            Operation.SYNCHRONIZE: self._wait_for_queue,
            Operation.EVENT_SYNCHRONIZE: self._wait_for_queue,
            Operation.DEVICE_SYNCHRONIZE: self._wait_for_queue,
            Operation.WAIT_END: self._end_wait,
            Operation.EVENT_RECORD: self._record,
            Operation.EVENT_WAIT: self._queue_waits,
            Operation.GRAPH_LAUNCH: self._launch_graph,
            Operation.HOST_FUNCTION: self._call_back,
            Operation.ALL_REDUCE: self._all_reduce,
            Operation.GRAPH_REPLAY: self._streams.replay,
            Operation.GRAPH_REPLAY_END: self._streams.end_replay,
            Operation.BUFFER_ALLOC_ASYNC: lambda event, queue: order.alloc(queue, event),
            Operation.BUFFER_FREE_ASYNC: self._streams.free_async,
            Operation.QUEUE_FREE: self._close,
        }
        self._on_host: dict[Operation, Handler] = {
            **dict.fromkeys(Operation, self._run_on_host),
            Operation.SYNCHRONIZE: self._wait_for_event,
            Operation.EVENT_SYNCHRONIZE: self._wait_for_event,
            Operation.DEVICE_SYNCHRONIZE: self._wait_for_event,
            Operation.WAIT_END: self._end_wait,
            Operation.WAIT_FAILED: self._abandon_wait,
            Operation.WAIT_IGNORED: self._abandon_wait,
            Operation.EVENT_RECORD: self._forget_recording,
            Operation.HOST_FUNCTION: self._forget_recording,
            Operation.EVENT_FREE: self._forget_recording,
            Operation.BUFFER_ALLOC: lambda event: order.alloc(HOST, event),
            Operation.BUFFER_FREE: self._free,
            Operation.HOST_FREE: lambda event: order.free(HOST, event),
            Operation.BLOCK_FREE: order.recycle,
        }

    def feed(self, event: Event) -> None:
        queue, operation = event.queue, event.operation
        if queue is None:
            self._on_host[operation](event)
            return
        if queue not in self._independent:
            self._streams.enter(event, queue)
        if operation is _KERNEL_LAUNCH:  # The commonest work, which has no rule.
            self._order.access(queue, event, event.footprint or NO_ACCESSES)
        else:
            self._on_queue[operation](event, queue)

    def open_waits(self) -> list[tuple[Event, tuple[Queue, ...]]]:
        """The entry of each wait that has not returned, and the queues that it waits for."""
        return [
            (entry, tuple(one.queue for one in tokens) or tuple(filter(None, [entry.queue])))
            for entry, tokens in self._open_waits.values()
        ]

    def pending(self) -> list[tuple[Queue, Event, bool]]:
        """Each pending operation, and whether an open wait covers it."""
        awaited: Clock = {}
        for _, tokens in self._open_waits.values():
            for token in tokens:
                join(awaited, token.clock)
        return [
            (queue, event, event.id <= awaited.get(queue, 0))
            for queue, event in self._order.pending
        ]

    def state(self) -> State:
        state = State()
        for part in (self._order, self._streams, self._backends):
            part.describe(state)
        for gpu_event, recording in self._recordings.items():
            recording.describe(state, gpu_event)
        waits = [(entry.id, tokens) for entry, tokens in self._open_waits.values()]
        for event, tokens in (*waits, self._all_reduce_parts):
            state.add("tokens", [event])
            for token in tokens:
                token.describe(state, None)
        for queue, graphs in self._pending_graphs.items():
            state.add(queue, graphs)
        state.add(dict(self.depths))
        return state

    def note_comparisons(self, comparisons: Comparisons | None) -> None:
        """Fills them in from now on. None ends that."""
        self._order.comparisons = comparisons

    def _wait_for_queue(self, event: Event, queue: Queue) -> None:
        """A wait covers what was submitted before its entry, and counts once it has returned."""
        tokens = []
        if self._order.busy:
            rules = self._backends if queue.kind is _BACKEND else self._streams
            for covered in rules.covered_by(event, queue):
                tokens.append(self._order.release(covered, event))
        self._open_waits[event.id] = event, tokens

    def _wait_for_event(self, event: Event) -> None:
        recording = self._recordings.get(event.gpu_event)
        self._open_waits[event.id] = event, [recording] if recording else []

    def _end_wait(self, event: Event, _: Queue | None = None) -> None:
        if wait := self._open_waits.pop(event.related, None):
            entry, tokens = wait
            for token in tokens:
                self._order.acquire(HOST, token, event)
            if not entry.call:
                self._backends.note_wait(entry)

    def _abandon_wait(self, event: Event) -> None:
        self._open_waits.pop(event.related, None)

    def _record(self, event: Event, queue: Queue) -> None:
        if not event.call:
            self._backends.take_turn(event, queue)
        self._recordings[event.gpu_event] = self._order.release(queue, event)

    def _forget_recording(self, event: Event) -> None:
        self._recordings.pop(event.gpu_event, None)

    def _queue_waits(self, event: Event, queue: Queue) -> None:
        recording = self._recordings.get(event.gpu_event)
        if not event.call:
            self._backends.wait_for_event(event, queue, recording)
        elif recording:
            self._order.acquire(queue, recording, event)

    def _submit(self, event: Event, queue: Queue) -> None:
        if event.call:
            self._streams.submit(event, queue, event.call)
        else:
            self._backends.submit(event, queue)

    def _launch_graph(self, event: Event, queue: Queue) -> None:
        """Also keeps count of how many graphs are pending at once."""
        self._submit(event, queue)
        graphs, done = self._pending_graphs[queue], self._order.done(queue)
        while graphs and graphs[0] <= done:
            graphs.popleft()
        graphs.append(event.id)
        if queue not in self.depths or len(graphs) > self.depths[queue].graphs:
            self.depths[queue] = Depth(len(graphs), event.id)

    def _call_back(self, event: Event, queue: Queue) -> None:
        """When the callback starts, the host is recorded as having waited for this place."""
        self._submit(event, queue)
        self._record(event, queue)

    def _all_reduce(self, event: Event, queue: Queue) -> None:
        """A part can start as soon as it is reached, but cannot finish before all of them are."""
        if event.related != self._all_reduce_parts[0]:
            self._all_reduce_parts = (event.related or event.id, [])
        arrival = self._order.release(queue, event)
        self._submit(event, queue)
        for other in self._all_reduce_parts[1]:
            self._order.acquire(queue, other, event, "all-reduce")
            self._order.acquire(other.queue, arrival, event, "all-reduce")
        self._all_reduce_parts[1].append(arrival)

    def _run_on_host(self, event: Event) -> None:
        if event.footprint:
            self._backends.block(event)

    def _free(self, event: Event) -> None:
        if event.call and event.source_queue:
            self._streams.free(event, event.source_queue)
        else:
            self._backends.free(event)

    def _close(self, event: Event, queue: Queue) -> None:
        if event.call:
            self._streams.destroy(event, queue)
        else:
            self._backends.close(event, queue)
        self._pending_graphs.pop(queue, None)
