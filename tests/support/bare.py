"""Records with environment variables alone, and reads the spool without the product's reader."""

import fcntl
import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hazard_trace.tracer.libraries import native_library
from hazard_trace.tracer.spool import layout
from hazard_trace.tracer.trace.events import Operation

LOST, EXITED, HAS_STATUS = layout.EVENTS_LOST, layout.PROCESS_EXITED, layout.HAS_EXIT_STATUS
PROCESS, QUEUE = layout.RecordType.PROCESS, layout.RecordType.QUEUE
HEADER = layout.struct_of(layout.SegmentHeader)
RECORD = layout.struct_of(layout.RecordHeader)
EVENT = layout.struct_of(layout.EventRecord)


def on_standin():
    """Compiler flags that link a program of bare_cuda.h."""
    standin = native_library("standin_cuda")
    return str(standin), f"-Wl,-rpath,{standin.parent}"


def recording_into(spool, recorder=None, **variables):
    preload = recorder or native_library("recorder")
    chosen = {"LD_PRELOAD": preload, "HAZARD_TRACE_SPOOL": spool, **variables}
    return {**os.environ, **{name: str(value) for name, value in chosen.items()}}


def run_recorded(command, spool, cwd=None, **variables):
    return subprocess.run(
        list(map(str, command)),
        env=recording_into(spool, **variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=120,
    )


@dataclass
class RawEvent:
    number: int
    time: int
    operation: Operation
    start: int
    end: int


class RawSegment:
    def __init__(self, path):
        self.path = Path(path)
        self.data = self.path.read_bytes()
        fields = HEADER.unpack_from(self.data)
        self.flags, self.pid, self.sequence, _, self.used, self.wall_time, self.alive = fields[2:9]

    def records(self):
        """Each as its type, start and end."""
        position = HEADER.size
        while position < self.used:
            kind, size, _ = RECORD.unpack_from(self.data, position)
            yield kind, position, (position := position + RECORD.size + size)

    @cached_property
    def events(self):
        operations = layout.members_of(Operation)
        events = []
        for kind, start, end in self.records():
            if kind == layout.RecordType.EVENT:
                raw = layout.EventRecord(*EVENT.unpack_from(self.data, start + RECORD.size))
                events.append(RawEvent(raw.number, raw.time, operations[raw.operation], start, end))
        return events

    def is_sound(self):
        body = self.data[HEADER.size : self.used]
        whole = int.from_bytes(body, "little") % 0xFFFFFFFF == 0
        return whole and all(kind != 0 for kind, _, _ in self.records())

    def is_being_written(self):
        with self.path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


def segments_in(spool):
    segments = map(RawSegment, Path(spool).glob("*.segment"))
    return sorted(segments, key=lambda one: (one.wall_time, one.sequence))
