"""Gives one process's records their place in a trace."""

import hashlib
from itertools import count
from operator import itemgetter

from ..hot_loops import LazyMap
from ..spool.records import (
    EVENT,
    EVENT_DETAILS,
    Batch,
    DamagedSegmentError,
    Record,
    SpooledBuffer,
    SpooledCall,
    SpooledFootprint,
    SpooledModule,
    SpooledProcess,
    SpooledQueue,
    SpooledRows,
    SpooledStack,
)
from ..symbols.resolver import module_name
from ..trace.events import EventId, Gap, GapKind, Memory, Operation
from ..trace.migrations import current_gap_kind
from ..trace.schema import LARGEST_FOOTPRINT, LONGEST_ROWS
from ..trace.writer import TraceWriter, stored_name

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
_KNOWN_FOOTPRINTS = 32768
_ROWS_AT_ONCE = 64
_COLUMNS = (
    "id", "time", "related", "thread", "operation", "form", "queue", "source", "buffer",
    "gpu_event", "footprint", "stack", "call", "rows",
)  # fmt: skip
# Python binds None several times slower than a number, so 0 stands for it up to here.
_ROW = """({id}, {process}, {thread}, CAST({time} - ({origin}) AS INTEGER), {operation},
    CASE {form} WHEN 1 THEN '2d' WHEN 2 THEN 'n' END, nullif({queue}, 0), nullif({source}, 0),
    nullif({buffer}, 0), nullif({gpu_event}, 0), nullif({footprint}, 0), nullif({stack}, 0),
    nullif({related}, 0), nullif({call}, 0), nullif({rows}, 0))"""


def _insertion(process: int, time_origin: int, rows: int) -> str:
    """One statement for many rows takes half the time of one for each."""
    slots = (f"?{number}" for number in count(1))
    values = (
        _ROW.format(**dict(zip(_COLUMNS, slots, strict=False)), process=process, origin=time_origin)
        for _ in range(rows)
    )
    return f"INSERT OR FAIL INTO events VALUES {', '.join(values)}"


class ProcessWriter:
    """Other processes' batches may lie between its own.

    It holds only what the current segment defines. What must outlast that is in the working tables.
    """

    def __init__(self, trace: TraceWriter, process: int, time_origin: int, number: int) -> None:
        self._trace = trace
        self._id = process
        self._insertions = {n: _insertion(process, time_origin, n) for n in (_ROWS_AT_ONCE, 1)}
        self.number = number
        """The recorder's own number of the last event that was added."""
        self._rows: dict[int, str] = {}
        """By the event's place among those that are yet to be added."""
        self._queues = LazyMap(self._known_queue, {0: 0})
        self._buffers = LazyMap[int, int](self._known_buffer, {})
        self._footprints = LazyMap(self._footprint_id, {0: 0})
        self._details = LazyMap[bytes, tuple[int, ...]](self._translate, {})
        self._stacks = {0: 0}
        self._calls = {0: 0}
        self._packed: dict[int, SpooledFootprint] = {}
        self._digests: dict[bytes, int] = {}
        self._last_uses: dict[int, EventId] = {}

    def begin_segment(self) -> None:
        """A buffer that the new segment does not define again is gone."""
        self._trace.query(
            "UPDATE working_buffers SET last_event = ? WHERE last_event IS NULL AND process_id = ?",
            (self._trace.last_ids["event"], self._id),
        )
        self._queues.reset()
        self._buffers.reset()
        self._stacks, self._calls, self._packed, self._rows = {0: 0}, {0: 0}, {}, {}
        self._define_buffer(ORDINARY_MEMORY)

    def add(self, batch: Batch) -> None:
        """Definitions are taken ahead of the events, unless one gives an id a new meaning."""
        done = 0
        for before, record in batch.others:
            if before > done and self._is_redefinition(record):
                self._add_events(batch.events[done * EVENT.size : before * EVENT.size])
                done = before
            self._define(record, before - done)
        if rest := batch.events[done * EVENT.size :]:
            self._add_events(rest)

    def recall(self, batch: Batch) -> None:
        """For records that an earlier collector has added already."""
        size = len(batch.events) // EVENT.size
        self._rows.clear()
        for before, record in batch.others:
            is_spent = isinstance(record, SpooledRows) and before < size
            if not is_spent and not isinstance(record, SpooledBuffer):
                self._define(record, 0)

    def _is_redefinition(self, record: Record) -> bool:
        if isinstance(record, SpooledFootprint):
            return record.id in self._packed
        if isinstance(record, SpooledStack):
            return record.id in self._stacks
        return isinstance(record, SpooledCall) and record.id in self._calls

    def _add_events(self, packed: bytes) -> None:
        first, size = EVENT.unpack_from(packed)[0], len(packed) // EVENT.size
        last = EVENT.unpack_from(packed, len(packed) - EVENT.size)[0]
        if not self.number < first < _LARGEST_NUMBER or last != first + size - 1:
            raise DamagedSegmentError
        first_id = self._trace.last_ids["event"] + 1
        try:
            self._insert(self._values(packed, first, first_id))
        except LookupError as error:
            raise DamagedSegmentError from error
        finally:
            self._note_footprints(first_id + size - 1)
        self._rows = {0: self._rows[size]} if size in self._rows else {}
        if first != self.number + 1:
            self._trace.add_gap(MISSING)
            self._trace.insert("holes", [(None, self._id, first_id)])
        self._note_stretch(first, first_id, size)
        self._trace.last_ids["event"] += size
        self.number = last

    def _values(self, packed: bytes, first: int, first_id: EventId) -> list[int | str]:
        """The columns of all the events, one after another."""
        shift, details = first_id - first, self._details
        values: list[int | str] = []
        for event, (_, related, time, repeating) in enumerate(EVENT.iter_unpack(packed), first_id):
            if related:
                is_near = first <= related < event - shift
                related = related + shift if is_near else self._earlier_id(related, first)
            values += event, time, related
            values += details[repeating]
        for place, text in self._rows.items():
            if (end := (place + 1) * len(_COLUMNS)) <= len(values):
                values[end - 1] = text
        return values

    def _translate(self, packed: bytes) -> tuple[int, ...]:
        thread, stack, footprint, queue, source, buffer, gpu_event, operation, form, call = (
            EVENT_DETAILS.unpack(packed)
        )
        return (
            thread,
            _OPERATIONS[operation],
            form,
            self._queues[queue],
            self._queues[source],
            buffer and self._buffers[buffer],
            gpu_event,
            self._footprints[footprint],
            self._stacks[stack],
            self._calls[call],
            0,
        )

    def _insert(self, values: list[int | str]) -> None:
        start = 0
        for rows, insertion in self._insertions.items():
            step = rows * len(_COLUMNS)
            starts = range(start, len(values) - step + 1, step)
            self._trace.connection.executemany(insertion, (values[at : at + step] for at in starts))
            start += len(starts) * step

    def _note_footprints(self, last_event: EventId) -> None:
        """Trimming may drop a footprint before the next batch, which then stores it again."""
        uses = dict.fromkeys(filter(None, self._footprints.values()), last_event)
        self._trace.write_accesses()
        self._trace.connection.executemany(
            "INSERT OR REPLACE INTO working_footprints VALUES (?, ?)", uses.items()
        )
        self._footprints.reset()
        self._details.reset()
        self._last_uses |= uses
        if len(self._last_uses) > _KNOWN_FOOTPRINTS:
            newest = sorted(self._last_uses.items(), key=itemgetter(1))[-_KNOWN_FOOTPRINTS // 2 :]
            self._last_uses = dict(newest)
            self._digests = {
                key: one for key, one in self._digests.items() if one in self._last_uses
            }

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

    def _note_stretch(self, number: int, event: EventId, size: int) -> None:
        """In a stretch, the recorder's numbers and the trace's ids rise together."""
        trace, stretch = self._trace, (self._id, number, event, size)
        extended = trace.query(
            """UPDATE working_stretches SET size = size + ?4 WHERE process_id = ?1
               AND number = (SELECT max(number) FROM working_stretches WHERE process_id = ?1)
               AND number + size = ?2 AND id + size = ?3""",
            stretch,
        )
        if not extended.rowcount:
            trace.query("INSERT INTO working_stretches VALUES (?, ?, ?, ?)", stretch)

    def _define(self, record: Record, place: int) -> None:
        match record:
            case SpooledFootprint():
                self._packed[record.id] = record
            case SpooledRows():
                # Without its rows, an event may touch any row of its tables.
                if len(record.text) <= LONGEST_ROWS:
                    self._rows[place] = record.text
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
            case Gap(kind="unhooked"):
                self._trace.note_unhooked_call(record.detail)
            case Gap():
                self._trace.add_gap(Gap(current_gap_kind(*record), record.detail))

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
            names = map(stored_name, (queue.name, queue.backend, queue.device, str(queue.kind)))
            row = (new, self._id, *names, queue.integrated, stored_name(queue.version))
            trace.insert("queues", [row])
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
        digest = hashlib.blake2b(record.packed, digest_size=16).digest()
        known = self._digests.get(digest, 0)
        if known and self._last_uses.get(known, _LARGEST_NUMBER) >= self._trace.first_kept:
            return known
        if not (accesses := record.accesses()):
            return 0
        if len(accesses) > LARGEST_FOOTPRINT or any(
            (one.offset + one.length | one.width | one.stride) > _LARGEST_INTEGER
            for one in accesses
        ):
            raise DamagedSegmentError
        placed = [(self._buffers[access.allocation], access) for access in accesses]
        footprint = self._digests[digest] = self._trace.add_footprint(placed)
        return footprint
