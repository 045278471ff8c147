"""What one process's numbers stand for in the trace: its queues, buffers, footprints and events."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial

from ..hot_loops import LazyMap
from ..spool.layout import (
    UNHOOKED_CALL,
    SpooledBuffer,
    SpooledCall,
    SpooledKernel,
    SpooledModule,
    SpooledProcess,
    SpooledQueue,
    members_of,
)
from ..spool.records import (
    DamagedSegmentError,
    DefinedKernel,
    Record,
    SpooledFootprint,
    SpooledLaunch,
    SpooledStack,
    read_traits,
)
from ..symbols.resolver import module_name
from ..trace.events import Call, EventId, Gap, GapKind, Operation, StackId
from ..trace.migrations import current_gap_kind
from ..trace.schema import LARGEST_FOOTPRINT, LARGEST_INTEGER, LONGEST_NAME
from ..trace.writer import Store, stored_name
from .buffers import BufferNumbers
from .launches import KernelCode
from .modules import ModuleWriter

_MISSING = Gap(
    GapKind.LOST,
    "events were lost: part of the spool is missing, or was deleted to stay within --max-size "
    "before it could be analysed",
)
_OPERATIONS = members_of(Operation)
_KNOWN_FOOTPRINTS = 32768
_KNOWN_TRAITS = 16384
_LONGEST_KEY = 256

StoredFootprint = tuple[int, bytes]
"""Its id, and its likeness: what it shares with those that differ only in their offsets."""
_NO_FOOTPRINT = 0, b""
_Traits = tuple[str, int, int, str, int, int, int, int]
"""An `AccessRow` from its mode on."""


def _key_of(data: bytes) -> bytes:
    return data if len(data) <= _LONGEST_KEY else hashlib.blake2b(data, digest_size=16).digest()


class Definitions:
    """Holds only what the current segment defines. What outlasts that is in the working tables.

    It maps the recorder's numbers to ids, and 0 to 0. One that is not defined raises LookupError.
    """

    def __init__(self, store: Store, modules: ModuleWriter, code: KernelCode, process: int) -> None:
        self._store = store
        self._modules = modules
        self._code = code
        self.process = process
        self.buffers = BufferNumbers(store, process)
        self._find_queue = partial(store.working_id, "working_queues", process)
        self._traits = LazyMap(self._stored_traits)
        self._recent: dict[bytes, StoredFootprint] = {}
        self._older: dict[bytes, StoredFootprint] = {}
        """The footprints that were used last, in two generations."""
        self._forget_segment()

    def _forget_segment(self) -> None:
        self.queues = LazyMap[int, int](self._known_queue, {0: 0})
        self.stacks: dict[int, StackId] = {0: 0}
        self.calls = {0: 0}
        self._footprints: dict[int, SpooledFootprint] = {}
        self._kernels: dict[int, SpooledKernel] = {}

    def begin_segment(self) -> None:
        self._forget_segment()
        self.buffers.begin_segment(self.next_event - 1)

    def take(self, records: Iterable[tuple[int, Record]]) -> Iterator[int]:
        """Adds them in turn. Ahead of one that gives a number a new meaning, yields its place."""
        footprints = self._footprints
        for place, record in records:
            if isinstance(record, SpooledFootprint) and record.id not in footprints:
                footprints[record.id] = record  # Most records are these.
                continue
            if self._is_replaced_by(record):
                yield place
            self.add(record)

    def _is_replaced_by(self, record: Record) -> bool:
        if isinstance(record, SpooledFootprint | SpooledLaunch):
            return record.id in self._footprints
        if isinstance(record, SpooledStack):
            return record.id in self.stacks
        return isinstance(record, SpooledCall) and record.id in self.calls

    def add(self, record: Record) -> None:
        match record:
            case SpooledFootprint():
                self._footprints[record.id] = record
            case SpooledLaunch():
                self._add_launch(record)
            case DefinedKernel():
                self._kernels[record.id] = record.kernel
            case SpooledStack():
                self.stacks[record.id] = self._modules.stack_id(record.frames)
            case SpooledBuffer():
                self.buffers.add(record)
            case SpooledQueue():
                self._add_queue(record)
            case SpooledCall():
                self._add_call(record)
            case _:
                self._note(record)

    def _note(self, record: Record) -> None:
        """Takes one that defines no number."""
        match record:
            case SpooledModule():
                self._modules.check_imports(record.path)
            case SpooledProcess():
                program = stored_name(module_name(record.path)), self.process
                self._store.query("UPDATE processes SET program = ? WHERE id = ?", program)
            case Gap():
                self._add_gap(record)

    @property
    def next_event(self) -> EventId:
        return self._store.last_ids["events"] + 1

    def add_events(self, number: int, size: int, follows_hole: bool) -> None:
        """Gives the next ids to a stretch of events, in which numbers and ids rise together."""
        store, stretch = self._store, (self.process, number, self.next_event, size)
        if follows_hole:
            store.add_gap(_MISSING)
            store.insert("holes", [(None, self.process, self.next_event)])
        extended = store.query(
            """UPDATE working_stretches SET size = size + ?4 WHERE process_id = ?1
               AND number = (SELECT max(number) FROM working_stretches WHERE process_id = ?1)
               AND number + size = ?2 AND id + size = ?3""",
            stretch,
        )
        if not extended.rowcount:
            store.query("INSERT INTO working_stretches VALUES (?, ?, ?, ?)", stretch)
        store.last_ids["events"] += size

    def earlier_event(self, number: int) -> EventId:
        """0 for an event that was lost."""
        sql = """SELECT CASE WHEN ?2 < number + size THEN id + ?2 - number END
                 FROM working_stretches WHERE process_id = ?1 AND number <= ?2
                 ORDER BY number DESC LIMIT 1"""
        return int(self._store.one(sql, self.process, number) or 0)

    def footprint(self, number: int) -> StoredFootprint:
        """Its id is 0 if it is empty. Each segment defines it anew; the trace holds it once."""
        if not number:
            return _NO_FOOTPRINT
        record = self._footprints[number]
        key = _key_of(record.packed)
        known = self._recent.get(key) or self._older.get(key)
        if not (known and self._store.holds_footprint(known[0])):
            known = self._add_footprint(record)
        self._recent[key] = known
        if len(self._recent) > _KNOWN_FOOTPRINTS:
            self._older, self._recent = self._recent, {}
        return known

    def _add_footprint(self, footprint: SpooledFootprint) -> StoredFootprint:
        spooled, unplaced = footprint.accesses()
        if len(spooled) > LARGEST_FOOTPRINT:
            raise DamagedSegmentError
        if not spooled:
            return _NO_FOOTPRINT
        buffers, known, accesses = self.buffers.ids, self._traits, []
        for buffer, offset, length, traits in spooled:
            if offset + length > LARGEST_INTEGER:
                raise DamagedSegmentError
            accesses.append((buffers[buffer], offset, length) + known[traits])
        return self._store.add_footprint(accesses), _key_of(unplaced)

    def _stored_traits(self, traits: bytes) -> _Traits:
        if len(self._traits) > _KNOWN_TRAITS:
            self._traits.reset()
        access = read_traits(traits)
        if access.width | access.stride > LARGEST_INTEGER:
            raise DamagedSegmentError
        tensor = self._store.tensor_ids[stored_name(access.tensor)]
        return (
            str(access.mode), int(access.exact), tensor, access.consumer[:LONGEST_NAME],
            access.operand, access.width, access.stride, access.row_list,
        )  # fmt: skip

    def _add_launch(self, launch: SpooledLaunch) -> None:
        if launch.kernel not in self._kernels:
            raise DamagedSegmentError
        kernel = self._kernels[launch.kernel]
        self._footprints[launch.id] = self._code.footprint(
            kernel, launch, self.buffers.number_of_variable
        )

    def _add_call(self, call: SpooledCall) -> None:
        if call.operation not in _OPERATIONS:
            raise DamagedSegmentError
        stored = Call(stored_name(call.name), call.layer, _OPERATIONS[call.operation])
        self.calls[call.id] = self._store.call_ids[stored]

    def _add_gap(self, gap: Gap) -> None:
        if gap.kind == UNHOOKED_CALL:
            self._modules.note_unhooked_call(gap.detail)
        else:
            self._store.add_gap(Gap(current_gap_kind(*gap), gap.detail))

    def _known_queue(self, number: int) -> int:
        if not (queue := self._find_queue(number)):
            raise LookupError(number)
        return queue

    def _add_queue(self, queue: SpooledQueue) -> None:
        if queue.id and not self._find_queue(queue.id):
            names = map(stored_name, (queue.name, queue.backend, queue.device, str(queue.kind)))
            row = self.process, *names, queue.integrated, stored_name(queue.version)
            ids = self.process, queue.id, self._store.add("queues", *row)
            self._store.query("INSERT INTO working_queues VALUES (?, ?, ?)", ids)
