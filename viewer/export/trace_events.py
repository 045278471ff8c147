"""Writes the Trace Event format, one record at a time. Times are given in nanoseconds.

Viewers sort the records by time. Two slices of one track must nest or lie apart, and each end of a
flow must lie inside a slice.
"""

import json
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple, TextIO

Details = Mapping[str, str | int]

_encode = json.JSONEncoder(separators=(",", ":")).encode


class Track(NamedTuple):
    pid: int
    tid: int


class Point(NamedTuple):
    track: Track
    time_ns: int


class TraceEventFile:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._separator = ""
        self._flows = count(1)
        file.write('{"traceEvents":[')

    def finish(self, about: Details) -> None:
        self._file.write(f'\n],"displayTimeUnit":"ns","otherData":{_encode(about)}}}\n')

    def name_process(self, track: Track, name: str) -> None:
        self._write("M", "__metadata", "process_name", Point(track, 0), args={"name": name})

    def name_track(self, track: Track, name: str) -> None:
        self._write("M", "__metadata", "thread_name", Point(track, 0), args={"name": name})

    def slice(self, category: str, name: str, start: Point, end_ns: int, details: Details) -> None:
        self._write("X", category, name, start, dur=(end_ns - start.time_ns) / 1000, args=details)

    def instant(self, category: str, name: str, point: Point, details: Details) -> None:
        self._write("i", category, name, point, s="t", args=details)

    def flow(self, category: str, name: str, start: Point, end: Point) -> None:
        number = next(self._flows)
        self._write("s", category, name, start, id=number)
        self._write("f", category, name, end, id=number, bp="e")

    def _write(self, phase: str, category: str, name: str, point: Point, **rest: object) -> None:
        (pid, tid), time_ns = point
        place = {"pid": pid, "tid": tid, "ts": time_ns / 1000}
        record = {"ph": phase, "cat": category, "name": name, **place, **rest}
        self._file.write(f"{self._separator}\n{_encode(record)}")
        self._separator = ","
