"""Gives one process's records their place in a trace."""

import hashlib
from typing import Any

from .events import Gap, GapKind, Memory, Operation
from .lazy import LazyMap
from .schema import LARGEST_FOOTPRINT, LONGEST_ROWS
from .spool import (
    EVENT,
    DamagedSegmentError,
    Record,
    SpooledBuffer,
    SpooledCall,
    SpooledEvents,
    SpooledFootprint,
    SpooledModule,
    SpooledProcess,
    SpooledQueue,
    SpooledRows,
    SpooledStack,
)
from .symbols import module_name
from .writer import TraceWriter, stored_name

ORDINARY_MEMORY = SpooledBuffer(
    0, 0, 0, 0, Memory.HOST, True, False, "any", "ordinary memory", "", ""
)
MISSING = Gap(
    GapKind.LOST,
    "events were lost: part of the spool is missing, or was deleted to stay within --max-size "
    "before it could be analysed",
)

_OPERATIONS = {number: number for number in range(1, len(Operation) + 1)}
_LARGEST_NUMBER = 2**62
_LARGEST_INTEGER = 2**63 - 1
# Python binds None several times slower than a number, so 0 stands for it up to here.
_ADD_EVENT = """INSERT INTO events VALUES (
    ?, {process}, ?, CAST(? - {origin} AS INTEGER), ?, CASE ? WHEN 1 THEN '2d' WHEN 2 THEN 'n' END,
    nullif(?, 0), nullif(?, 0), nullif(?, 0), nullif(?, 0), nullif(?, 0), nullif(?, 0),
    nullif(?, 0), nullif(?, 0), nullif(?, 0))"""


class ProcessWriter:
    """Records come in batches, each ended by `flush`. Other processes' batches may lie between.

    It holds only what the current segment defines. What must outlast that is in the working tables.
    """

    def __init__(self, trace: TraceWriter, process: int, time_origin: int, number: int) -> None:
        self._trace = trace
        self._id = process
        self._add_event = _ADD_EVENT.format(process=process, origin=f"({time_origin})")
        self.number = number
        """The recorder's own number of the last event that was added."""
        self._events: list[tuple[Any, ...]] = []
        self._rows = ""
        self._queues = LazyMap(self._known_queue, {0: 0})
        self._buffers = LazyMap[int, int](self._known_buffer, {})
        self._footprints = LazyMap(self._footprint_id, {0: 0})
        self._stacks = {0: 0}
        self._calls = {0: 0}
        self._packed: dict[int, SpooledFootprint] = {}

    def begin_segment(self) -> None:
        """A buffer that the new segment does not define again is gone."""
        self.end_segment()
        self._define_buffer(ORDINARY_MEMORY)

    def end_segment(self) -> None:
        self._trace.query(
            "UPDATE working_buffers SET last_event = ? WHERE last_event IS NULL AND process_id = ?",
            (self._trace.last_ids["event"], self._id),
        )
        for known in (self._queues, self._buffers, self._footprints):
            known.reset()
        self._stacks, self._calls, self._packed, self._rows = {0: 0}, {0: 0}, {}, ""

    def add(self, record: Record) -> None:
        if isinstance(record, SpooledEvents):
            self._add_events(record.packed)
        else:
            self._define(record)

    def recall(self, record: Record) -> None:
        """For a record that an earlier collector has added already."""
        if isinstance(record, SpooledEvents):
            self._rows = ""
        elif not isinstance(record, SpooledBuffer):
            self._define(record)

    def flush(self) -> None:
        self._write_stretch()
        last_event = self._trace.last_ids["event"]
        self._trace.connection.executemany(
            "UPDATE working_footprints SET last_event = ? WHERE id = ?",
            [(last_event, footprint) for footprint in self._footprints.values() if footprint],
        )
        # Trimming may drop a footprint before the next batch, which then stores it again.
        self._footprints.reset()

    def _add_events(self, packed: bytes) -> None:
        first, count = EVENT.unpack_from(packed)[0], len(packed) // EVENT.size
        last = EVENT.unpack_from(packed, len(packed) - EVENT.size)[0]
        if not self.number < first < _LARGEST_NUMBER or last != first + count - 1:
            raise DamagedSegmentError
        if first != self.number + 1:
            self._skip_to(first)
        try:
            events = self._event_rows(packed, first)
        except LookupError as error:
            raise DamagedSegmentError from error
        if self._rows:
            events[0], self._rows = (*events[0][:-1], self._rows), ""
        self._events += events
        self.number = last

    def _event_rows(self, packed: bytes, first: int) -> list[tuple[Any, ...]]:
        first_id = self._trace.last_ids["event"] + len(self._events) + 1
        shift, stretch_start = first_id - first, first - len(self._events)
        queues, buffers, footprints = self._queues, self._buffers, self._footprints
        stacks, calls, earlier_id = self._stacks, self._calls, self._earlier_id
        return [
            (
                event,
                thread,
                time,
                _OPERATIONS[operation],
                form,
                queues[queue],
                source and queues[source],
                buffer and buffers[buffer],
                gpu_event,
                footprints[footprint],
                stacks[stack],
                related
                and (
                    related + shift
                    if stretch_start <= related < event - shift
                    else earlier_id(related, stretch_start)
                ),
                calls[call],
                0,
            )
            for event, (
                _, related, time, thread, stack, footprint, queue, source, buffer, gpu_event,
                operation, form, call,
            ) in enumerate(EVENT.iter_unpack(packed), first_id)
        ]  # fmt: skip

    def _earlier_id(self, number: int, stretch_start: int) -> int:
        """0 for an event that was lost."""
        if number >= stretch_start:
            raise DamagedSegmentError
        found = self._trace.one(
            """SELECT (?2 < number + size) * (id + ?2 - number) FROM working_stretches
               WHERE process_id = ?1 AND number <= ?2 ORDER BY number DESC LIMIT 1""",
            self._id,
            number,
        )
        return int(found or 0)

    def _skip_to(self, number: int) -> None:
        self._write_stretch()
        self._trace.add_gap(MISSING)
        self._trace.insert("holes", [(None, self._id, self._trace.last_ids["event"] + 1)])
        self.number = number - 1

    def _write_stretch(self) -> None:
        """In a stretch, the recorder's numbers and the trace's ids rise together."""
        if not self._events:
            return
        trace, size = self._trace, len(self._events)
        stretch = (self._id, self.number - size + 1, self._events[0][0], size)
        trace.connection.executemany(self._add_event, self._events)
        trace.last_ids["event"] += size
        self._events.clear()
        extended = trace.query(
            """UPDATE working_stretches SET size = size + ?4 WHERE process_id = ?1
               AND number = (SELECT max(number) FROM working_stretches WHERE process_id = ?1)
               AND number + size = ?2 AND id + size = ?3""",
            stretch,
        )
        if not extended.rowcount:
            trace.query("INSERT INTO working_stretches VALUES (?, ?, ?, ?)", stretch)

    def _define(self, record: Record) -> None:
        match record:
            case SpooledFootprint() if record.id not in self._footprints:
                self._packed[record.id] = record
            case SpooledFootprint():
                self.flush()
                self._packed[record.id] = record
            case SpooledRows():
                # Without its rows, an event may touch any row of its tables.
                self._rows = record.text if len(record.text) <= LONGEST_ROWS else ""
            case SpooledStack():
                self._stacks[record.id] = self._trace.stacks.stack_id(record.frames)
            case SpooledBuffer():
                self._define_buffer(record)
            case SpooledQueue():
                self._define_queue(record)
            case _:
                self._note(record)

    def _note(self, record: Record) -> None:
        match record:
            case SpooledCall():
                if record.operation not in _OPERATIONS:
                    raise DamagedSegmentError
                self._calls[record.id] = self._trace.call_id(record)
            case SpooledModule():
                self._trace.check_imports(record.path)
            case SpooledProcess():
                program = stored_name(module_name(record.path))
                self._trace.query(
                    "UPDATE processes SET program = ? WHERE id = ?", (program, self._id)
                )
            case Gap():
                self._trace.add_gap(record)

    def _find(self, table: str, number: int) -> int | None:
        sql = f"SELECT id FROM {table} WHERE process_id = ? AND number = ?"
        found: int | None = self._trace.one(sql, self._id, number)
        return found

    def _known_queue(self, number: int) -> int:
        if (queue := self._find("working_queues", number)) is None:
            raise DamagedSegmentError
        return queue

    def _define_queue(self, queue: SpooledQueue) -> None:
        if queue.id not in self._queues and self._find("working_queues", queue.id) is None:
            trace = self._trace
            new = self._queues[queue.id] = trace.next_id("queue")
            names = (stored_name(str(text)) for text in queue[1:])
            trace.insert("queues", [(new, self._id, *names)])
            trace.query("INSERT INTO working_queues VALUES (?, ?, ?)", (self._id, queue.id, new))

    def _known_buffer(self, number: int) -> int:
        if (buffer := self._find("working_buffers", number)) is None:
            raise DamagedSegmentError
        self._keep_buffer(number, buffer)
        return buffer

    def _keep_buffer(self, number: int, buffer: int) -> None:
        self._buffers[number] = buffer
        self._trace.query(
            "INSERT OR REPLACE INTO working_buffers VALUES (?, ?, ?, NULL)",
            (self._id, number, buffer),
        )

    def _define_buffer(self, buffer: SpooledBuffer) -> None:
        trace = self._trace
        if max(buffer.size, buffer.allocation_offset) > _LARGEST_INTEGER:
            raise DamagedSegmentError
        is_inner = buffer.allocation != buffer.id
        # A segment may define a buffer ahead of the allocation that holds it.
        if is_inner and self._find("working_buffers", buffer.allocation) is None:
            self._define_buffer(buffer._replace(id=buffer.allocation, allocation_offset=0))
        known = self._find("working_buffers", buffer.id)
        self._keep_buffer(buffer.id, known or trace.next_id("buffer"))
        row = (
            self._buffers[buffer.id],
            self._id,
            *map(stored_name, (buffer.name, buffer.backend, buffer.device)),
            str(buffer.memory),
            buffer.usage,
            buffer.size or None,
            buffer.plain,
            buffer.pooled,
            self._buffers[buffer.allocation],
            buffer.allocation_offset,
        )
        if known and row == trace.query("SELECT * FROM buffers WHERE id = ?", (known,)).fetchone():
            return
        trace.insert("buffers", [row])
        if known:
            trace.query("INSERT INTO working_changes VALUES (NULL, ?)", (known,))

    def _footprint_id(self, number: int) -> int:
        """Each segment defines its footprints anew; the trace holds each once."""
        record = self._packed[number]
        salt = self._id.to_bytes(8)
        digest = hashlib.blake2b(record.packed, digest_size=16, salt=salt).digest()
        footprint = self._trace.one("SELECT id FROM working_footprints WHERE digest = ?", digest)
        if footprint is None:
            accesses = record.accesses()
            if len(accesses) > LARGEST_FOOTPRINT or any(
                max(one.offset + one.length, one.width, one.stride) > _LARGEST_INTEGER
                for one in accesses
            ):
                raise DamagedSegmentError
            placed = [(self._buffers[access.allocation], access) for access in accesses]
            footprint = self._trace.add_footprint(placed)
            self._trace.query(
                "INSERT INTO working_footprints VALUES (?, ?, 0)", (footprint, digest)
            )
        return int(footprint)
