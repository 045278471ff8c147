"""Reads a trace."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from enum import StrEnum
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..errors import DamagedTraceError, MissingRowError, TraceError
from ..hot_loops import LazyMap
from .claims import is_held
from .connection import DAMAGE, connect, explain_damage, spool_of
from .events import (
    Access,
    Buffer,
    Call,
    Event,
    EventId,
    Footprint,
    Frame,
    Gap,
    Hole,
    Layer,
    Memory,
    Mode,
    Moment,
    Operation,
    Process,
    Queue,
    QueueKind,
    Run,
    Simulation,
    Stack,
    StackId,
)
from .schema import DEEPEST_STACK, LARGEST_FOOTPRINT, index_name, is_unfinished
from .summary import Depth, KeptConflicts, PendingOperation, Summary, Wait
from .validation import check_contents, check_picked_rows

_Member = TypeVar("_Member", bound=StrEnum)

_CACHED_ACCESSES = 150_000
_COST_OF_A_FOOTPRINT = 3
"""In accesses."""
_FOLLOWED_FOOTPRINTS = 1024
_LAST_ID = 2**63 - 1
_SNAPSHOT_FACTS = (
    "run", "gaps", "processes", "holes", "event_count", "last_event", "summary", "_extent",
)  # fmt: skip


def _member(names: type[_Member], name: str) -> _Member:
    try:
        return names(name)
    except ValueError:
        raise DamagedTraceError(f"no {names.__name__.lower()} is called {name!r}") from None


_MODES = LazyMap[str, Mode](lambda name: _member(Mode, name), {})


class Trace:
    """Each queue and buffer is one object for as long as anything refers to it."""

    def __init__(self, connection: sqlite3.Connection, spool: Path | None = None) -> None:
        self._connection = connection
        self._query = connection.execute
        self._spool = spool
        self.is_live = False
        """Whether a `run` was writing it when the snapshot was taken."""
        self.generation = 0
        """Rises when the footprints read so far are let go. Caches of them should follow."""
        self.reinterpreted = False
        """Whether a buffer has turned out to be other memory than it was first read as."""
        self._cached_accesses = 0
        self._last_change = 0
        self._living_buffers: WeakValueDictionary[int, Buffer] = WeakValueDictionary()
        self._living_footprints: WeakValueDictionary[int, Footprint] = WeakValueDictionary()
        self._operations = LazyMap[int, Operation](self._load_operation, {})
        self._calls = LazyMap[Any, Any](self._load_call, {None: None})
        self._queues = LazyMap[Any, Any](self._load_queue, {None: None})
        self._buffers = LazyMap[Any, Any](self._load_buffer, {None: None})
        self._footprints = LazyMap[Any, Any](self._load_footprint, {None: None})
        self._tensors = LazyMap[Any, str](self._load_tensor, {None: ""})
        self._frames = LazyMap[int, Frame](self._load_frame, {})
        self._stacks = LazyMap[Any, Stack](self._load_stack, {None: ()})

    def refresh(self) -> None:
        """Takes a new snapshot of a trace that is being written."""
        self.release()
        self.is_live = self._spool is not None and is_held(self._spool)
        self._query("BEGIN")
        self.reload()

    def release(self) -> None:
        """Ends the snapshot. While one is held, the writer's log cannot shrink."""
        self._connection.rollback()

    def reload(self) -> None:
        """Forgets what a writer may have changed."""
        for name in _SNAPSHOT_FACTS:
            self.__dict__.pop(name, None)
        if is_unfinished(self._connection):
            changes = self._query(
                "SELECT * FROM working_changes WHERE id > ?", (self._last_change,)
            )
            for change, number in changes.fetchall():
                self._last_change = change
                self._update_buffer(number)
        else:
            for number in list(self._living_buffers):
                self._update_buffer(number)
            self._frames.reset()
            self._stacks.reset()

    @cached_property
    def run(self) -> Run:
        row = self._query("SELECT device, devices, schedule, seed FROM simulation").fetchone()
        version, started, command, environment, *outcome = self._query(
            """SELECT version, started, command, environment, workload, exit_status, told_to_stop,
                      workload_failure, invalid_indices FROM run"""
        ).fetchone()
        return Run(version, started, command, environment, row and Simulation(*row), *outcome)

    @cached_property
    def gaps(self) -> list[Gap]:
        return [Gap(*row) for row in self._query("SELECT kind, detail FROM gaps ORDER BY id")]

    @cached_property
    def processes(self) -> dict[int, Process]:
        rows = self._query("SELECT * FROM processes ORDER BY id")
        return {row[0]: Process(*row) for row in rows}

    @cached_property
    def holes(self) -> list[Hole]:
        rows = self._query("SELECT next_event, process_id FROM holes ORDER BY next_event")
        return [Hole(*row) for row in rows]

    @cached_property
    def event_count(self) -> int:
        """Of those that it still holds."""
        return int(self._query("SELECT count(*) FROM events").fetchone()[0])

    @cached_property
    def last_event(self) -> EventId:
        return int(self._query("SELECT max(id) FROM events").fetchone()[0] or 0)

    @cached_property
    def _extent(self) -> tuple[int, int]:
        return self._query("SELECT first_kept, dropped FROM summary").fetchone() or (1, 0)

    @property
    def first_kept(self) -> EventId:
        """From here on, trimming has dropped no event."""
        return self._extent[0]

    @property
    def dropped(self) -> int:
        return self._extent[1]

    def events(
        self, first: EventId = 0, last: EventId = _LAST_ID, most: int = -1
    ) -> Iterator[tuple[int, Event]]:
        """Each event with its process's id. The events of several processes can alternate."""
        operations, calls, queues = self._operations, self._calls, self._queues
        buffers, footprints = self._buffers, self._footprints
        new = tuple.__new__  # Several times faster than a named tuple's own constructor.
        rows = self._query(
            """SELECT process_id, id, operation_id, queue_id, footprint_id, source_queue_id,
                      buffer_id, gpu_event, related_id, stack_id, call_id, rows
               FROM events NOT INDEXED WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?""",
            (first, last, most),
        )
        for (
            process, number, operation, queue, footprint, source, buffer, gpu_event, related, stack,
            call, picked,
        ) in rows:  # fmt: skip
            event = (
                number,
                operations[operation],
                None if queue is None else queues[queue],
                None if footprint is None else footprints[footprint],
                None if source is None else queues[source],
                None if buffer is None else buffers[buffer],
                gpu_event,
                related,
                stack,
                None if call is None else calls[call],
                None if picked is None else check_picked_rows(picked),
            )
            yield process, new(Event, event)

    def moment(self, event: EventId) -> Moment:
        process, *rest = self._row("process_id, thread, time_ns", "events", event)
        return Moment(self._process(process).id, *rest)

    def process_of(self, queue: Queue) -> Process:
        return self._process(self._row("process_id", "queues", queue.id)[0])

    def _process(self, number: int) -> Process:
        return self.processes.get(number) or Process(*self._row("*", "processes", number))

    def stack(self, stack: StackId | None) -> Stack:
        """Innermost frame first."""
        return self._stacks[stack]

    @cached_property
    def summary(self) -> Summary | None:
        """What the analysis of all its events concluded. Only a trimmed trace has it."""
        query, queues = self._query, self._queues
        totals = query(
            "SELECT last_event, events, graph_launches, queued_operations, layers FROM summary"
        ).fetchone()
        if totals is None:
            return None
        waits: dict[EventId, list[Queue]] = {}
        for _, event, queue in query("SELECT * FROM summary_waits ORDER BY id"):
            waits.setdefault(event, []).extend([queues[queue]] if queue else [])
        last_event, events, graph_launches, queued_operations, layers = totals
        if last_event != self.last_event and not is_unfinished(self._connection):
            raise DamagedTraceError("its summary is not of all its events")
        return Summary(
            last_event,
            events,
            graph_launches,
            queued_operations,
            layers.split(),
            {queues[row[1]]: Depth(*row[2:]) for row in query("SELECT * FROM summary_queues")},
            list(self._kept_conflicts()),
            [
                PendingOperation(queues[queue], self._event(event), bool(waiting))
                for _, event, queue, waiting in query("SELECT * FROM summary_pending ORDER BY id")
            ],
            [Wait(self._event(event), tuple(awaited)) for event, awaited in waits.items()],
            {one: self._event(event) for _, one, event in query("SELECT * FROM summary_ends")},
        )

    def _kept_conflicts(self) -> Iterator[KeptConflicts]:
        seen = set()
        for row in self._query("SELECT * FROM summary_conflicts ORDER BY id"):
            _, earlier, later, queue, later_queue, footprint, newest_ordered, count = row
            if footprint in seen:
                raise DamagedTraceError("a stored conflict has no accesses of its own")
            seen.add(footprint)
            # No two share these accesses, so the file's size is limit enough.
            pairs = _overlapping_pairs(self._read_accesses(footprint, most=-1))
            first = self._event(earlier), self._queues[queue]
            second = self._event(later), self._queues[later_queue]
            yield KeptConflicts(*first, *second, pairs, newest_ordered, count)

    def _event(self, number: EventId) -> Event:
        for _, event in list(self.events(number, number)):
            return event
        raise MissingRowError(f"events has no row {number}")

    def _row(self, columns: str, table: str, number: int) -> tuple[Any, ...]:
        row: tuple[Any, ...] | None = self._query(
            f"SELECT {columns} FROM {table} WHERE id = ?", (number,)
        ).fetchone()
        if row is None:
            raise MissingRowError(f"{table} has no row {str(number)[:20]}")
        return row

    def _load_operation(self, number: int) -> Operation:
        return _member(Operation, *self._row("name", "operations", number))

    def _load_call(self, number: int) -> Call:
        name, layer, operation = self._row("name, layer, operation_id", "calls", number)
        return Call(name, _member(Layer, layer), self._operations[operation])

    def _load_queue(self, number: int) -> Queue:
        columns = "name, backend, device, kind, integrated, version"
        name, backend, device, kind, *rest = self._row(columns, "queues", number)
        return Queue(number, name, backend, device, _member(QueueKind, kind), *rest)

    def _read_buffer(self, number: int) -> Buffer:
        columns = "name, backend, device, memory, usage, size, plain, pooled"
        name, backend, device, memory, *rest = self._row(columns, "buffers", number)
        return Buffer(number, name, backend, device, _member(Memory, memory), *rest)

    def _load_buffer(self, number: int) -> Buffer:
        self._cached_accesses += _COST_OF_A_FOOTPRINT
        if (buffer := self._living_buffers.get(number)) is None:
            buffer = self._living_buffers[number] = self._read_buffer(number)
        return buffer

    def _update_buffer(self, number: int) -> None:
        """The recorder can learn more of a buffer later. Pending work must still match it."""
        known = self._living_buffers.get(number)
        if (
            known is None
            or not self._query("SELECT 1 FROM buffers WHERE id = ?", (number,)).fetchone()
        ):
            return
        current = self._read_buffer(number)
        if (current.memory, current.backend) != (known.memory, known.backend):
            self.reinterpreted = True
            self._let_go()
            self._living_footprints.clear()
        for field in fields(Buffer):
            object.__setattr__(known, field.name, getattr(current, field.name))

    def _let_go(self) -> None:
        """Footprints that repeat often are among the first to have been loaded.

        Each of those stays one object while it is pending, so that its repeats are known.
        """
        first = islice(self._footprints.items(), _FOLLOWED_FOOTPRINTS)
        self._living_footprints.update(item for item in first if item[1])
        for cache in (self._footprints, self._buffers, self._tensors):
            cache.reset()
        self._cached_accesses = 0
        self.generation += 1

    def _load_tensor(self, number: int) -> str:
        return sys.intern(self._row("name", "tensors", number)[0])

    def _load_footprint(self, number: int) -> Footprint:
        if self._cached_accesses > _CACHED_ACCESSES:
            self._let_go()
        footprint = self._living_footprints.get(number) or self._read_footprint(number)
        self._cached_accesses += len(footprint.accesses) + _COST_OF_A_FOOTPRINT
        return footprint

    def _read_footprint(self, footprint: int) -> Footprint:
        accesses = self._read_accesses(footprint, most=LARGEST_FOOTPRINT + 1)
        if len(accesses) > LARGEST_FOOTPRINT:
            raise DamagedTraceError("an event has too many accesses")
        return Footprint(accesses)

    def _read_accesses(self, footprint: int, most: int) -> tuple[Access, ...]:
        rows = self._query(_ACCESSES, (footprint, most))
        buffers, tensors, new = self._buffers, self._tensors, tuple.__new__
        accesses = tuple(
            [
                new(
                    Access,
                    (
                        buffers[buffer], offset, length, _MODES[mode], bool(exact), tensors[tensor],
                        sys.intern(consumer or ""), operand, width, stride, row_list,
                    ),
                )
                for (
                    buffer, offset, length, mode, exact, tensor, consumer, operand, width, stride,
                    row_list,
                ) in rows
            ]
        )  # fmt: skip
        if not accesses:
            raise MissingRowError("a footprint's accesses are missing")
        return accesses

    def _load_frame(self, number: int) -> Frame:
        return Frame(*self._row(", ".join(Frame._fields), "frames", number))

    def _load_stack(self, stack: StackId) -> Stack:
        rows = self._query(
            f"""SELECT depth, frame_id FROM stacks INDEXED BY {index_name("stacks")}
                WHERE stack_id = ? LIMIT {DEEPEST_STACK + 1}""",
            (stack,),
        ).fetchall()
        if len(rows) > DEEPEST_STACK:
            raise DamagedTraceError("a stack is too deep")
        if not rows:
            raise MissingRowError("a stack's frames are missing")
        return tuple(self._frames[frame] for _, frame in sorted(rows))


_ACCESSES = f"""
    SELECT buffer_id, offset, length, mode, exact, tensor_id, consumer, operand, width, stride,
           row_list
    FROM accesses INDEXED BY {index_name("accesses")}
    WHERE footprint_id = ? ORDER BY id LIMIT ?"""


def _overlapping_pairs(accesses: tuple[Access, ...]) -> tuple[tuple[Access, Access], ...]:
    """A stored conflict's accesses, two by two."""
    pairs = tuple(zip(accesses[::2], accesses[1::2], strict=False))
    if len(accesses) % 2 or not all(_can_conflict(*pair) for pair in pairs):
        raise DamagedTraceError("a stored conflict's accesses do not conflict")
    return pairs


def _can_conflict(first: Access, second: Access) -> bool:
    return (
        first.buffer.id == second.buffer.id
        and (first.mode is not second.mode or first.mode is Mode.WRITE)
        and max(first.offset, second.offset) < min(first.end, second.end)
    )


@contextmanager
def open_trace(path: Path) -> Iterator[Trace]:
    """Holds one snapshot. Damage that shows while the trace is in use becomes a TraceError too."""
    spool = spool_of(path) if path.is_file() else None
    try:
        connection = connect(path)
    except TraceError:
        if spool is None or spool_of(path):
            raise
        connection = connect(path)  # Its run has ended just now, and moved it.
    try:
        with closing(connection):
            trace = Trace(connection, spool)
            trace.refresh()
            check_contents(connection)
            yield trace
    except DAMAGE as error:
        raise TraceError(explain_damage(path, error)) from error
