"""Writes spooled records into a new trace."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from sqlite_utils import Database

from .events import Frame, Gap, Memory, Operation, Run
from .privacy import public_name, scrub
from .progress import Progress
from .runtime_imports import unmodelled_imports
from .schema import TABLES, create_indexes, create_schema
from .spool import (
    Address,
    DamagedSegmentError,
    Record,
    SpooledAccess,
    SpooledBuffer,
    SpooledCall,
    SpooledEvent,
    SpooledFootprint,
    SpooledModule,
    SpooledProcess,
    SpooledQueue,
    SpooledRows,
    SpooledStack,
)
from .symbols import module_file, module_name, resolve_frames

FORMS = (None, "2d", "n")
ORDINARY_MEMORY = SpooledBuffer(
    0, 0, 0, 0, Memory.HOST, True, False, "any", "ordinary memory", "", ""
)


class TraceWriter:
    """Holds what all processes of a trace share."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._database = Database(connection, execute_plugins=False)
        self._last_ids: dict[str, int] = defaultdict(int)
        self._tensors: dict[str, int] = {}
        self._frames: dict[Address, int] = {}
        self._stacks: dict[tuple[Address, ...], int] = {}
        self._calls: dict[tuple[str, str, int], int] = {}
        self._checked_modules: set[str] = set()
        self._gaps: dict[Gap, None] = {}
        create_schema(self._database)
        self.insert("operations", enumerate(map(str, Operation), start=1))

    def insert(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """A row with a known id replaces the earlier one."""
        slots = ", ".join("?" * len(TABLES[table]))
        self.connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({slots})", rows)

    def next_id(self, kind: str) -> int:
        self._last_ids[kind] += 1
        return self._last_ids[kind]

    def add_gap(self, gap: Gap) -> None:
        self._gaps[Gap(str(gap.kind), public_name(scrub(gap.detail)))] = None

    def tensor_id(self, name: str) -> int | None:
        return self._tensors.setdefault(name, len(self._tensors) + 1) if name else None

    def call_id(self, call: SpooledCall) -> int:
        key = (call.name, str(call.layer), call.operation)
        return self._calls.setdefault(key, len(self._calls) + 1)

    def check_imports(self, module: str) -> None:
        if module in self._checked_modules:
            return
        self._checked_modules.add(module)
        if names := unmodelled_imports(module_file(module)):
            detail = f"{module_name(module)} can call functions that are not recorded: "
            self.add_gap(Gap("interface", detail + ", ".join(names)))

    def stack_id(self, frames: tuple[Address, ...]) -> int:
        if frames not in self._stacks:
            stack = self._stacks[frames] = len(self._stacks) + 1
            ids = [self._frames.setdefault(frame, len(self._frames) + 1) for frame in frames]
            self.insert("stacks", ((None, stack, *entry) for entry in enumerate(ids)))
        return self._stacks[frames]

    def finish(self, run: Run, progress: Progress) -> None:
        self._write_frames(progress)
        self.insert(
            "tensors", ((number, public_name(name)) for name, number in self._tensors.items())
        )
        self.insert("calls", ((number, *call) for call, number in self._calls.items()))
        self.insert("gaps", ((None, *gap) for gap in self._gaps))
        fields = asdict(run)
        if simulation := fields.pop("simulation"):
            self._database.table("simulation").insert(simulation)
        self._database.table("run").insert(fields)
        create_indexes(self._database)
        self.connection.commit()

    def _write_frames(self, progress: Progress) -> None:
        modules: dict[str, list[int]] = defaultdict(list)
        for module, offset in self._frames:
            modules[module].append(offset)
        for done, (module, offsets) in enumerate(modules.items()):
            progress.advance("Resolving stacks", done, len(modules))
            frames = self._resolve(module, offsets)
            self.insert(
                "frames", ((self._frames[Address(module, at)], *frames[at]) for at in offsets)
            )

    def _resolve(self, module: str, offsets: list[int]) -> dict[int, Frame]:
        name = module_name(module)
        try:
            return resolve_frames(module, offsets)
        except Exception:  # A file that is gone or odd costs its names, not the trace.
            if module:
                self.add_gap(
                    Gap("symbols", f"{name} could not be read, so its frames have no names")
                )
            return {offset: Frame(name, offset) for offset in offsets}


class ProcessWriter:
    """Gives one process's ids their place in the trace."""

    def __init__(self, trace: TraceWriter, first_event: int, time_origin: int) -> None:
        self._trace = trace
        self._event_base = first_event - 1
        self._time_origin = time_origin
        self.id = trace.next_id("process")
        self.program = "?"
        self.last_event = self._event_base
        self._events: list[tuple[Any, ...]] = []
        self._queues: dict[int, int | None] = {0: None}
        self._stacks: dict[int, int | None] = {0: None}
        self._calls: dict[int, int | None] = {0: None}
        self._footprints: dict[int, int | None] = {0: None}
        self._rows: str | None = None
        self._known_footprints: dict[bytes, int] = {}
        self._buffers: dict[int, int] = defaultdict(lambda: trace.next_id("buffer"))
        self._define_buffer(ORDINARY_MEMORY)

    def add_segment(self, records: Iterable[Record]) -> None:
        try:
            for record in records:
                if isinstance(record, SpooledEvent):
                    self._events.append(self._event_row(record))
                else:
                    self._define(record)
        except (LookupError, OverflowError) as error:
            raise DamagedSegmentError from error
        finally:
            self._trace.insert("events", self._events)
            self._events.clear()

    def _event_row(self, event: SpooledEvent) -> tuple[Any, ...]:
        number = self._event_base + event.number
        if number != self.last_event + 1 or not 0 < event.operation <= len(Operation):
            raise DamagedSegmentError
        self.last_event = number
        rows, self._rows = self._rows, None
        return (
            number,
            self.id,
            event.thread,
            event.time - self._time_origin,
            event.operation,
            FORMS[event.form],
            self._queues[event.queue],
            self._queues[event.source_queue],
            self._buffers[event.buffer] if event.buffer else None,
            event.gpu_event or None,
            self._footprints[event.footprint],
            self._stacks[event.stack],
            self._event_base + event.related if event.related else None,
            self._calls[event.call],
            rows,
        )

    def _define(self, record: Record) -> None:
        match record:
            case SpooledFootprint():
                self._footprints[record.id] = self._footprint_id(record)
            case SpooledRows():
                self._rows = record.text
            case SpooledStack():
                self._stacks[record.id] = self._trace.stack_id(record.frames)
            case SpooledBuffer():
                self._define_buffer(record)
            case SpooledQueue() if record.id not in self._queues:
                self._queues[record.id] = queue = self._trace.next_id("queue")
                self._trace.insert(
                    "queues", [(queue, self.id, *(public_name(str(text)) for text in record[1:]))]
                )
            case SpooledCall():
                self._calls[record.id] = self._trace.call_id(record)
            case SpooledModule():
                self._trace.check_imports(record.path)
            case SpooledProcess():
                self.program = module_name(record.path)
            case Gap():
                self._trace.add_gap(record)

    def _define_buffer(self, buffer: SpooledBuffer) -> None:
        row = (
            self._buffers[buffer.id],
            self.id,
            public_name(buffer.name),
            buffer.backend,
            public_name(buffer.device),
            str(buffer.memory),
            buffer.usage,
            buffer.size or None,
            buffer.plain,
            buffer.pooled,
            self._buffers[buffer.allocation],
            buffer.allocation_offset,
        )
        self._trace.insert("buffers", [row])

    def _footprint_id(self, record: SpooledFootprint) -> int:
        """Each segment defines its footprints anew; the trace holds each once."""
        digest = hashlib.blake2b(record.packed, digest_size=16).digest()
        if digest not in self._known_footprints:
            footprint = self._known_footprints[digest] = self._trace.next_id("footprint")
            self._trace.insert(
                "accesses", (self._access_row(footprint, one) for one in record.accesses())
            )
        return self._known_footprints[digest]

    def _access_row(self, footprint: int, access: SpooledAccess) -> tuple[Any, ...]:
        return (
            None,
            footprint,
            self._buffers[access.allocation],
            access.offset,
            access.length,
            str(access.mode),
            access.exact,
            self._trace.tensor_id(access.tensor),
            access.consumer or None,
            access.operand if access.consumer else None,
            access.width,
            access.stride,
            access.row_list,
        )
