"""The files of a spool. Each process writes a series of segments, each of which stands alone."""

import os
import stat
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ..errors import TraceError
from . import layout
from .records import LATEST_TIME, RECORD_HEADER, Batch, DamagedSegmentError, read_batch

HEADER = layout.struct_of(layout.SegmentHeader)

_LARGEST_SEGMENT = 64 << 20


class ProcessKey(NamedTuple):
    """The fields of a `SegmentHeader` that identify its process. Keys sort by their start."""

    wall_time: int
    start_time: int
    pid: int
    birth: int

    def continues(self, earlier: "ProcessKey") -> bool:
        """Whether this is the earlier process, after a call of exec."""
        return self.birth != 0 and (self.pid, self.birth) == (earlier.pid, earlier.birth)


class Segment(NamedTuple):
    process: ProcessKey
    sequence: int
    flags: int
    used: int
    alive_at: int
    path: Path

    @classmethod
    def open(cls, path: Path) -> "Segment":
        data = read_regular_file(path, 0, HEADER.size)
        if len(data) < HEADER.size:
            raise DamagedSegmentError
        header = layout.SegmentHeader(*HEADER.unpack(data))
        process = ProcessKey(header.wall_time, header.start_time, header.process, header.birth)
        if (
            (header.magic, header.version) != (layout.MAGIC, layout.VERSION)
            or not HEADER.size <= header.used <= _LARGEST_SEGMENT
            or max(*process, header.alive_at) >= LATEST_TIME
        ):
            raise DamagedSegmentError
        return cls(process, header.sequence, header.flags, header.used, header.alive_at, path)

    def batch(self, start: int, size: int) -> Batch:
        """About `size` bytes of records, and at least one."""
        left = self.used - start
        try:
            data = read_regular_file(self.path, start, min(max(size, RECORD_HEADER.size), left))
            if len(data) >= RECORD_HEADER.size:
                first_size = RECORD_HEADER.size + RECORD_HEADER.unpack_from(data)[1]
                if len(data) < first_size <= left:
                    data = read_regular_file(self.path, start, first_size)
        except FileNotFoundError:
            data = b""
        batch = read_batch(data)
        return batch if batch.size else batch._replace(is_damaged=True)


def read_regular_file(path: Path, start: int, size: int) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError as error:
        raise TraceError(f"{path} cannot be read; run this as its owner") from error
    try:
        is_regular = stat.S_ISREG(os.fstat(descriptor).st_mode)
        return os.pread(descriptor, size, start) if is_regular else b""
    finally:
        os.close(descriptor)


def exit_status(flags: int) -> int | None:
    return flags >> 8 & 0xFF if flags & layout.HAS_EXIT_STATUS else None


class SpoolContents(NamedTuple):
    processes: list[list[Segment]]
    """Each process's segments in order, the processes by their start."""
    damaged: bool
    """Whether a segment cannot be read."""
    starved: bool
    """Whether a process could not even create a segment."""


def list_segments(directory: Path) -> SpoolContents:
    """The segments in a spool.

    Headers are read after the names, so only a process's last one can be out of date.
    """
    names = os.listdir(directory)
    processes = defaultdict(list)
    damaged = False
    for name in names:
        try:
            if name.endswith(".segment"):
                segment = Segment.open(directory / name)
                processes[segment.process].append(segment)
        except DamagedSegmentError:
            damaged = True
        except FileNotFoundError:
            continue  # Its process has deleted it. The events' numbers show that.
    starved = any(name.endswith(".lost") for name in names)
    starved |= bool(directory.stat().st_mode & stat.S_ISUID)
    return SpoolContents([sorted(processes[key]) for key in sorted(processes)], damaged, starved)
