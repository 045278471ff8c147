"""Writes a Story as the recorder would have spooled it, and collects it."""

import os
import struct
from dataclasses import replace

from hazard_trace.sanitizer.analysis.analyser import Tally
from hazard_trace.sanitizer.analysis.result import analyse
from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.tracer.collect.offline import collect
from hazard_trace.tracer.spool import records
from hazard_trace.tracer.spool.manifest import Manifest
from hazard_trace.tracer.spool.segments import HAS_EXIT_STATUS, HEADER, MAGIC, PROCESS_EXITED
from hazard_trace.tracer.trace.events import Operation
from hazard_trace.tracer.trace.reader import open_trace
from support.written import RUN

EXITED = PROCESS_EXITED | HAS_EXIT_STATUS
EVENT_SPACING_NS = 25_000
_OPERATIONS = {operation: number for number, operation in enumerate(Operation, start=1)}


def sealed(kind, payload):
    unsealed = struct.pack("<III", kind, len(payload), 0) + payload
    check = -int.from_bytes(unsealed, "little") % 0xFFFFFFFF
    return struct.pack("<III", kind, len(payload), check) + payload


def text(*words):
    return b"".join(struct.pack("<H", len(word.encode())) + word.encode() for word in words)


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
        self._data, self._known = bytearray(sealed(2, text(f"/bin/program{self._pid}"))), {}
        self._data += b"".join(sealed(7, text(*gap)) for gap in self._story.gaps)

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
            numbers = [int(one) for one in event.rows.replace("[", "").replace("]", "").split(",")]
            self._data += sealed(10, struct.pack(f"<{len(numbers)}Q", *numbers))
        when = event.id, event.related or 0, event.id * EVENT_SPACING_NS
        rest = event.gpu_event or 0, _OPERATIONS[event.operation], 0, call
        details = records.EVENT_DETAILS.pack(self._pid, *ids, *rest)
        self._data += sealed(1, records.EVENT.pack(*when, details)[records.RECORD_HEADER.size :])

    def _once(self, thing, define):
        if thing and thing not in self._known:
            self._known[thing] = define(thing)
        return self._known.get(thing, 0)

    def _stack(self, number):
        frames = (struct.pack("<Q", 1) + text(frame.label) for frame in self._story.stack(number))
        self._data += sealed(5, struct.pack("<I", number) + b"".join(frames))
        return number

    def _queue(self, queue):
        kind = struct.pack("<IB", queue.id, records.QUEUE_KINDS.index(queue.kind))
        self._data += sealed(3, kind + text(queue.name, queue.backend, queue.device))
        return queue.id

    def _buffer(self, buffer):
        nature = records.MEMORIES.index(buffer.memory), buffer.plain, buffer.pooled, 0
        numbers = struct.pack("<IIQQB??B", buffer.id, buffer.id, 0, buffer.size or 0, *nature)
        self._data += sealed(4, numbers + text(buffer.name, buffer.backend, buffer.device))
        return buffer.id

    def _call(self, call):
        number = len(self._known) + 1
        kinds = records.LAYERS.index(call.layer), _OPERATIONS[call.operation]
        self._data += sealed(8, struct.pack("<IBH", number, *kinds) + text(call.name))
        return number

    def _footprint(self, footprint):
        packed = b"".join(map(self._access, footprint.accesses))
        number = len(self._known) + 1
        self._data += sealed(6, struct.pack("<I", number) + packed)
        return number

    def _access(self, access):
        place = self._once(access.buffer, self._buffer), access.offset, access.length
        nature = records.MODES.index(access.mode), access.exact, access.operand or 0
        shape = access.width, access.stride, access.row_list
        numbers = struct.pack("<IQQB?bQQH", *place, *nature, *shape)
        return numbers + text(access.tensor, access.consumer)


def collected(spool, trace, max_size=None):
    collect(spool, trace, max_size=max_size, analyst=Tally.resume)
    return trace


def judged(trace, gate=None):
    with open_trace(trace) as opened:
        return judge(analyse(opened), gate or Gate())
