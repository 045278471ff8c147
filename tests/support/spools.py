"""Writes a Story as the recorder would have spooled it, and collects it."""

import json
import os
import struct
from dataclasses import replace
from unittest.mock import patch

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.tracer.collect.live import LiveTrace
from hazard_trace.tracer.collect.loops import LoopFinder
from hazard_trace.tracer.spool import layout
from hazard_trace.tracer.spool.layout import HAS_EXIT_STATUS, MAGIC, PROCESS_EXITED, RecordType
from hazard_trace.tracer.spool.manifest import Manifest
from hazard_trace.tracer.spool.segments import HEADER
from hazard_trace.tracer.trace.reader import open_trace
from hazard_trace.viewer.reports.live import LiveReport
from hazard_trace.viewer.workflows.pipeline import collect
from hazard_trace.viewer.workflows.record import LiveRun
from support.written import RUN

EXITED = PROCESS_EXITED | HAS_EXIT_STATUS
EVENT_SPACING_NS = 25_000
_NUMBERS = {
    enum: {member: number for number, member in layout.members_of(enum).items()}
    for enum in layout.ENUMS
}


def packed(record):
    """The bytes of one of layout.py's classes."""
    data = b""
    for value, encoding in zip(record, layout.encodings_of(type(record)).values(), strict=True):
        if encoding.is_text:
            data += struct.pack("<" + encoding.code, len(value.encode())) + value.encode()
        else:
            number = _NUMBERS.get(type(value), {}).get(value, value)
            data += struct.pack("<" + encoding.code, number)
    return data


def sealed(kind, payload):
    header = layout.RecordHeader(kind, len(payload), 0)
    check = -int.from_bytes(packed(header) + payload, "little") % 0xFFFFFFFF
    return packed(header._replace(check=check)) + payload


def make_spool(folder, launched=True, pid=100, **outcome):
    folder.mkdir()
    Manifest(replace(RUN, **outcome), "nothing was recorded", pid, launched=launched).save(folder)
    return folder


class Spooler:
    """One process. Its stacks have no names, since their modules do not exist."""

    def __init__(self, folder, story, pid=100, events_per_segment=10**9, start=0, birth=1):
        self._start, self._birth = start, birth
        self._folder, self._story, self._pid = folder, story, pid
        self._events_per_segment = events_per_segment
        self._written = 0
        self._sequence = -1
        self._data = bytearray()
        self._known = {}

    def write(self, up_to=None, flags=EXITED, alive_for=0):
        """Appends the story's events up to an id, and then rewrites the header."""
        for event in self._story.log[self._written : up_to]:
            if self._written % self._events_per_segment == 0:
                self._begin_segment()
            self._event(event)
            self._written += 1
        self._save(flags, alive_for)
        return self

    def _begin_segment(self):
        if self._sequence >= 0:
            self._save(0, 0)
        self._sequence += 1
        self._data, self._known = bytearray(), {}
        self._append(RecordType.PROCESS, layout.SpooledProcess(f"/bin/program{self._pid}"))
        for gap in self._story.gaps:
            self._append(RecordType.GAP, layout.GapRecord(*gap))

    def _append(self, kind, *parts):
        self._data += sealed(kind, b"".join(map(packed, parts)))

    def _save(self, flags, alive_for):
        alive_at = self._written * EVENT_SPACING_NS + int(alive_for * 1e9)
        used = HEADER.size + len(self._data)
        rest = self._start, used, self._pid + self._start, alive_at, self._birth
        header = HEADER.pack(MAGIC, 1, flags, self._pid, self._sequence, *rest)
        path = self._folder / f"{self._pid}-{self._start}-{self._sequence}.segment"
        path.with_suffix(".new").write_bytes(header + self._data)
        os.replace(path.with_suffix(".new"), path)

    def _event(self, event):
        ids = (
            self._once(event.stack, self._stack),
            self._once(event.footprint, self._footprint),
            self._once(event.queue, self._queue),
            self._once(event.source_queue, self._queue),
            self._once(event.buffer, self._buffer),
        )
        call = self._once(event.call, self._call)
        if event.rows:
            groups = (layout.RowGroupsRecord(*numbers) for numbers in json.loads(event.rows))
            self._append(RecordType.ROWS, *groups)
        when = event.id, event.related or 0, event.id * EVENT_SPACING_NS
        rest = event.gpu_event or 0, event.operation, layout.Form.SINGLE, call, 0
        self._append(RecordType.EVENT, layout.EventRecord(*when, self._pid, *ids, *rest))

    def _once(self, thing, define):
        if thing and thing not in self._known:
            self._known[thing] = define(thing)
        return self._known.get(thing, 0)

    def _stack(self, number):
        frames = (layout.FrameRecord(1, frame.label) for frame in self._story.stack(number))
        self._append(RecordType.STACK, layout.IdRecord(number), *frames)
        return number

    def _queue(self, queue):
        names = queue.name, queue.backend, queue.device
        self._append(RecordType.QUEUE, layout.SpooledQueue(queue.id, queue.kind, *names))
        return queue.id

    def _buffer(self, buffer):
        place = buffer.id, buffer.id, 0, buffer.size or 0
        nature = buffer.memory, buffer.plain, buffer.pooled, 0
        names = buffer.name, buffer.backend, buffer.device
        self._append(RecordType.BUFFER, layout.SpooledBuffer(*place, *nature, *names))
        return buffer.id

    def _call(self, call):
        number = len(self._known) + 1
        self._append(
            RecordType.CALL, layout.SpooledCall(number, call.layer, call.operation, call.name)
        )
        return number

    def _footprint(self, footprint):
        accesses = list(map(self._access, footprint.accesses))
        number = len(self._known) + 1
        self._append(RecordType.FOOTPRINT, layout.IdRecord(number), *accesses)
        return number

    def _access(self, access):
        place = self._once(access.buffer, self._buffer), access.offset, access.length
        nature = access.mode, access.exact, access.operand or 0
        shape = access.width, access.stride, access.row_list
        return layout.SpooledAccess(*place, *nature, *shape, access.tensor, access.consumer)


def without_folding():
    """While it lasts, each event is stored and analysed by itself."""
    return patch.object(LoopFinder, "_recognise", lambda *arguments: None)


def collected(spool, trace, max_size=None):
    collect(spool, trace, max_size=max_size)
    return trace


def live_run(spool, trace, max_size=None, report=None):
    """The launcher's side of a run, for a test to step."""
    files = LiveTrace(spool, trace, Manifest.load(spool), max_size)
    return LiveRun(files, report or LiveReport(Gate()))


def judged(trace, gate=None):
    with open_trace(trace) as opened:
        return judge(analyse(opened), gate or Gate())
