"""Reads a trace."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from enum import StrEnum
from functools import cached_property, partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..errors import DamagedTraceError, MissingRowError, TraceError
from ..hot_loops import LazyMap, new_tuple
from .claims import is_held
from .conclusion import changes_of
from .connection import connect, explaining_damage, spool_of
from .events import (
    Access,
    AccessRow,
    Buffer,
    Call,
    Event,
    EventColumns,
    EventId,
    Footprint,
    Frame,
    Gap,
    Hole,
    Layer,
    Memory,
    Mode,
    Operation,
    Process,
    Queue,
    QueueKind,
    Run,
    Simulation,
    Stack,
    StackId,
    StoredRow,
    Trimming,
)
from .folds import Folds
from .rows import check_rows
from .schema import (
    DEEPEST_STACK,
    EVENT_COLUMNS,
    LARGEST_FOOTPRINT,
    LAST_EVENT,
    index_name,
    is_unfinished,
)
from .validation import check_contents

_Member = TypeVar("_Member", bound=StrEnum)

_CACHED_ACCESSES = 150_000
_COST_OF_AN_OBJECT = 3
"""Of a cached footprint or buffer, in accesses."""
_FOLLOWED_FOOTPRINTS = 1024
_EVENTS_AT_ONCE = 128
_NULL: dict[Any, Any] = {None: None}
"""An event need not have a queue, a buffer, a footprint or a call."""
LAST_ID = 2**63 - 1
"""The largest that SQLite can hold."""
_EVENTS = f"""SELECT {", ".join(EVENT_COLUMNS)}
    FROM events NOT INDEXED WHERE id BETWEEN ? AND ? ORDER BY id"""
_ACCESSES = f"""
    SELECT buffer_id, offset, length, mode, exact, tensor_id, consumer, operand, width, stride,
           row_list
    FROM accesses INDEXED BY {index_name("accesses")}
    WHERE footprint_id = ? ORDER BY id LIMIT {LARGEST_FOOTPRINT + 1}"""
_STACK = f"""SELECT depth, frame_id FROM stacks INDEXED BY {index_name("stacks")}
    WHERE stack_id = ? LIMIT {DEEPEST_STACK + 1}"""


def _member(names: type[_Member], name: str) -> _Member:
    try:
        return names(name)
    except ValueError:
        raise DamagedTraceError(f"no {names.__name__.lower()} is called {name!r}") from None


_MODES = LazyMap[str, Mode](partial(_member, Mode))


class Trace:
    """A trace's contents. Each queue and buffer is one object for as long as anything refers to it.

    The cached properties are of one snapshot. A missing row raises MissingRowError.
    """

    def __init__(self, connection: sqlite3.Connection, spool: Path | None = None) -> None:
        self._connection = connection
        self._query = connection.execute
        self._spool = spool
        self.is_live = False
        """Whether a `run` was writing it when the snapshot was taken."""
        self.concluded_by: str | None = None
        """The analyzer's version whose results a whole trace holds, if no one has edited it."""
        self.generation = 0
        """Rises when the footprints read so far are let go. Caches of them should follow."""
        self.reinterpreted = False
        """Whether a buffer may have turned out to be other memory than it was first read as."""
        self.just_written: dict[int, list[AccessRow]] = {}
        """The footprints that this connection has added last. They need not be read back."""
        self._cached_accesses = 0
        self._last_change = self._newest_buffer_read = self._newest_followed = 0
        self._living_buffers: WeakValueDictionary[int, Buffer] = WeakValueDictionary()
        self._living_footprints: WeakValueDictionary[int, Footprint] = WeakValueDictionary()
        self.folds = Folds(connection)
        self.queues = LazyMap(self._load_queue, _NULL)
        self.buffers = LazyMap(self._load_buffer, _NULL)
        self._footprints = LazyMap(self._load_footprint, _NULL)
        self._operations = LazyMap(self._load_operation)
        self._calls = LazyMap(self._load_call, _NULL)
        self._tensors = LazyMap[Any, str](self._load_tensor, {None: "", 0: ""})
        self._frames = LazyMap(self._load_frame)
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
        for name, member in vars(Trace).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)
        self.folds.forget_loop()
        if is_unfinished(self._connection):
            sql = "SELECT * FROM working_changes WHERE id > ?"
            changes = dict(self._query(sql, (self._last_change,)))
            self._last_change = max(changes, default=self._last_change)
            changed = list(changes.values())
        else:
            changed = list(self._living_buffers)
            self._frames.reset()
            self._stacks.reset()
        for number in changed:
            self._update_buffer(number)

    @cached_property
    def run(self) -> Run:
        row = self._query("SELECT device, devices, schedule, seed FROM simulation").fetchone()
        _, version, started, command, environment, *rest = self._query(
            "SELECT * FROM run"
        ).fetchone()
        return Run(version, started, command, environment, row and Simulation(*row), *rest)

    @cached_property
    def gaps(self) -> list[Gap]:
        return [Gap(*row) for row in self._query("SELECT kind, detail FROM gaps ORDER BY id")]

    @cached_property
    def processes(self) -> dict[int, Process]:
        rows = self._query("SELECT * FROM processes ORDER BY id")
        known = {row[0]: Process(*row) for row in rows}
        return LazyMap(lambda number: Process(*self._row("*", "processes", number)), known)

    @cached_property
    def holes(self) -> list[Hole]:
        rows = self._query("SELECT next_event, process_id FROM holes ORDER BY next_event")
        return [Hole(*row) for row in rows]

    @cached_property
    def last_event(self) -> EventId:
        return int(self._query(f"SELECT {LAST_EVENT}").fetchone()[0])

    @cached_property
    def trimming(self) -> Trimming | None:
        """None if it has never been trimmed."""
        row = self._query("SELECT last_event, first_kept, dropped FROM summary").fetchone()
        return Trimming(*row) if row else None

    def results(self) -> Iterator[StoredRow]:
        """What was concluded from all the events of a trimmed or concluded trace."""
        return map(StoredRow._make, self._query("SELECT kind, data FROM results ORDER BY id"))

    def events(
        self, first: EventId = 0, last: EventId = LAST_ID, most: int = -1
    ) -> Iterator[Event]:
        """In order of their ids. The events of several processes can alternate."""
        events = chain.from_iterable(map(self.events_of, self._stretches(first, last)))
        return events if most < 0 else islice(events, most)

    def _stretches(self, first: EventId, last: EventId) -> Iterator[EventColumns]:
        for fold in self.folds.between(first, last) if first <= last else ():
            if first < fold.id:
                yield from self._single_events(first, fold.id - 1)
            yield self.folds.unfold(fold, first, last)
            first = fold.id + fold.size
        yield from self._single_events(first, last)

    def _single_events(self, first: EventId, last: EventId) -> Iterator[EventColumns]:
        cursor = self._query(_EVENTS, (first, last))
        while rows := cursor.fetchmany(_EVENTS_AT_ONCE):
            yield list(zip(*rows, strict=True))

    def events_of(self, columns: EventColumns) -> Iterator[Event]:
        """The trace must hold their footprints and definitions, which are read as they are met."""
        (
            ids, operations, queues, footprints, sources, buffers, gpu_events, stacks, calls,
            processes, threads, _, times, related, rows,
        ) = columns  # fmt: skip
        for text in set(rows) - {None}:
            check_rows(text)
        fields = zip(
            ids,
            self._operations.each(operations),
            self.queues.each(queues),
            self._footprints.each(footprints),
            self.queues.each(sources),
            self.buffers.each(buffers),
            gpu_events,
            stacks,
            self._calls.each(calls),
            processes,
            threads,
            times,
            related,
            rows,
            strict=True,
        )
        return map(new_tuple, repeat(Event), fields)

    def event(self, number: EventId) -> Event:
        for event in list(self.events(number, number)):
            return event
        raise MissingRowError(f"events has no row {number}")

    def process_of(self, queue: Queue) -> Process:
        return self.processes[self._row("process_id", "queues", queue.id)[0]]

    def stack(self, stack: StackId | None) -> Stack:
        """Innermost frame first."""
        return self._stacks[stack]

    def _let_go(self) -> None:
        """Empties the caches that a long run fills.

        Footprints that repeat often are among the first to have been loaded. Each of those stays
        one object while it is pending, so that its repeats are known.
        """
        followed = dict(islice(self._footprints.items(), len(_NULL), _FOLLOWED_FOOTPRINTS))
        self._living_footprints.update(followed)
        self._newest_followed = max([self._newest_followed, *followed])
        for cache in (self._footprints, self.buffers, self._tensors):
            cache.reset()
        self._cached_accesses = 0
        self.generation += 1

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
        _, _, name, backend, device, kind, *rest = self._row("*", "queues", number)
        return Queue(number, name, backend, device, _member(QueueKind, kind), *rest)

    def _read_buffer(self, number: int) -> Buffer:
        columns = "name, backend, device, memory, usage, size, plain, pooled"
        name, backend, device, memory, *rest = self._row(columns, "buffers", number)
        return Buffer(number, name, backend, device, _member(Memory, memory), *rest)

    def _load_buffer(self, number: int) -> Buffer:
        self._cached_accesses += _COST_OF_AN_OBJECT
        if (buffer := self._living_buffers.get(number)) is None:
            buffer = self._living_buffers[number] = self._read_buffer(number)
            self._newest_buffer_read = max(self._newest_buffer_read, number)
        return buffer

    def _update_buffer(self, number: int) -> None:
        """The recorder can learn more of a buffer later. Pending work must still match it."""
        known = self._living_buffers.get(number)
        if known is None:
            # If it was read and let go, there is no telling what has changed.
            self.reinterpreted |= number <= self._newest_buffer_read
        elif self._query("SELECT 1 FROM buffers WHERE id = ?", (number,)).fetchone():
            changes = vars(self._read_buffer(number)).items() - vars(known).items()
            vars(known).update(changes)
            if any(field not in ("name", "usage") for field, _ in changes):
                self.reinterpreted = True
                self._let_go()

    def _load_tensor(self, number: int) -> str:
        return sys.intern(self._row("name", "tensors", number)[0])

    def _load_footprint(self, number: int) -> Footprint:
        if self._cached_accesses > _CACHED_ACCESSES:
            self._let_go()
        living = self._living_footprints.get(number) if number <= self._newest_followed else None
        footprint = living or self._read_footprint(number)
        self._cached_accesses += len(footprint.accesses) + _COST_OF_AN_OBJECT
        return footprint

    def _read_footprint(self, number: int) -> Footprint:
        buffers, tensors, accesses = self.buffers, self._tensors, []
        for (
            buffer, offset, length, mode, exact, tensor, consumer, operand, width, stride, row_list
        ) in self.just_written.get(number) or self._query(_ACCESSES, (number,)):  # fmt: skip
            fields = (
                buffers[buffer], offset, length, _MODES[mode], bool(exact), tensors[tensor],
                sys.intern(consumer or ""), operand if consumer else None, width, stride, row_list,
            )  # fmt: skip
            accesses.append(new_tuple(Access, fields))
        if not accesses:
            raise MissingRowError("a footprint's accesses are missing")
        if len(accesses) > LARGEST_FOOTPRINT:
            raise DamagedTraceError("an event has too many accesses")
        return Footprint(tuple(accesses))

    def _load_frame(self, number: int) -> Frame:
        return Frame(*self._row("*", "frames", number)[1:])

    def _load_stack(self, stack: StackId) -> Stack:
        rows = self._query(_STACK, (stack,)).fetchall()
        if len(rows) > DEEPEST_STACK:
            raise DamagedTraceError("a stack is too deep")
        if not rows:
            raise MissingRowError("a stack's frames are missing")
        return tuple(self._frames[frame] for _, frame in sorted(rows))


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
    with explaining_damage(path), closing(connection):
        trace = Trace(connection, spool)
        trace.refresh()
        check_contents(connection)
        for analyzer, changes in connection.execute("SELECT analyzer, changes FROM conclusion"):
            with suppress(OSError):
                trace.concluded_by = analyzer if not spool and changes == changes_of(path) else None
        yield trace
