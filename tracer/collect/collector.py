"""Moves a spool's events into a trace, a batch at a time, from wherever the last batch ended."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..hot_loops import without_cycle_collection
from ..spool.records import DamagedSegmentError
from ..spool.segments import (
    EVENTS_LOST,
    HEADER,
    PROCESS_EXITED,
    ProcessKey,
    Segment,
    SpoolContents,
)
from ..trace.claims import is_held
from ..trace.events import Gap, GapKind
from ..trace.reader import Trace
from ..trace.summary import AnalystFactory
from ..trace.writer import TraceWriter
from .process_writer import ProcessWriter
from .trimming import Trimmer

DAMAGED = Gap(GapKind.LOST, "events were lost: part of the spool is missing or damaged")
_STOPPED = Gap(GapKind.LOST, "events were lost: the recorder ran out of disk space or memory")
_FORGOTTEN = Gap(
    GapKind.LOST, "events were lost: work was pending since before the oldest event that was kept"
)

_BATCH_BYTES = 1 << 20
_BATCHES_PER_LIMIT = 32
_NO_LIMIT = 2**62
_GIVEN_UP = 2**62
"""The position in a segment whose rest cannot be read."""


@dataclass
class Place:
    """How far one process has been collected."""

    id: int
    key: ProcessKey
    flags: int = 0
    sequence: int = -1
    position: int = 0
    number: int = 0
    writer: ProcessWriter | None = None

    def is_past(self, segment: Segment) -> bool:
        return (self.sequence, self.position) >= (segment.sequence, segment.used)


class Collector:
    """It does not commit. After an error, roll back and make a new one."""

    def __init__(
        self, trace: TraceWriter, max_size: int | None, analyst: AnalystFactory | None
    ) -> None:
        self.trace = trace
        self.reader = Trace(trace.connection)
        self.analyst = analyst(self.reader) if analyst else None
        if self.analyst and not self.analyst.is_whole:
            trace.add_gap(_FORGOTTEN)
        self.places = {place.key: place for place in self._stored_places()}
        self._trimmer = Trimmer(trace, max_size or _NO_LIMIT)
        self.batch_bytes = _BATCH_BYTES
        if max_size:
            self.batch_bytes = min(_BATCH_BYTES, max_size // _BATCHES_PER_LIMIT)
        self._headers: dict[ProcessKey, Segment] = {}

    def _stored_places(self) -> Iterator[Place]:
        for number, *fields in self.trace.query("SELECT * FROM working_processes"):
            yield Place(number, ProcessKey(*fields[:4]), *fields[4:])

    def note_losses(self, contents: SpoolContents) -> None:
        if contents.damaged:
            self.trace.add_gap(DAMAGED)
        if contents.starved:
            self.trace.add_gap(_STOPPED)

    def bytes_left(self, contents: SpoolContents) -> int:
        """What `add_batch` has still to read."""
        left = 0
        for segment in (segment for segments in contents.processes for segment in segments):
            place = self.places.get(segment.process)
            if place is None or place.sequence < segment.sequence:
                left += segment.used - HEADER.size
            elif not place.is_past(segment):
                left += segment.used - place.position
        return left

    def add_batch(self, segments: list[Segment]) -> int:
        """Takes one process's segments. Returns how many bytes it read: 0 if none is left."""
        place = self._place_of(segments[0].process)
        segment = next((one for one in segments if not place.is_past(one)), None)
        with without_cycle_collection():
            size = self._read(place, segment) if segment else 0
        if place.is_past(segments[-1]) and self._headers.get(place.key) != segments[-1]:
            self._note_header(place, segments[-1])
        elif not size:
            return 0
        self.trace.query(
            "INSERT OR REPLACE INTO working_processes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (place.id, *place.key, place.flags, place.sequence, place.position, place.number),
        )
        self.keep_size()
        return size

    def keep_size(self, is_last: bool = False) -> None:
        self.reader.reload()
        if self.analyst:
            self._trimmer.update(self.analyst, is_last)

    def spent(self, segments: list[Segment]) -> list[Segment]:
        """Those whose events are all in the trace, and that their process has done with."""
        *closed, newest = segments
        place = self.places[newest.process]
        spent = [segment for segment in closed if segment.sequence < place.sequence]
        if self._headers.get(place.key) == newest and _has_ended(newest):
            place.writer = None
            spent.append(newest)
        return spent

    def _place_of(self, key: ProcessKey) -> Place:
        if key not in self.places:
            for earlier in filter(key.continues, self.places):
                replaced = (self.places[earlier].id,)
                self.trace.query("UPDATE processes SET replaced = 1 WHERE id = ?", replaced)
            place = self.places[key] = Place(self.trace.next_id("process"), key)
            self.trace.insert("processes", [(place.id, key.pid, "?", False, 0, False)])
        return self.places[key]

    def _time_origin(self, key: ProcessKey) -> int:
        """The start of the first process, on this one's clock."""
        return key.start_time - (key.wall_time - next(iter(self.places)).wall_time)

    def _read(self, place: Place, segment: Segment) -> int:
        is_resumed = place.writer is None and place.sequence == segment.sequence
        writer = place.writer = place.writer or ProcessWriter(
            self.trace, place.id, self._time_origin(place.key), place.number
        )
        if place.sequence != segment.sequence:
            place.sequence, place.position = segment.sequence, HEADER.size
            writer.begin_segment()
        start = place.position
        try:
            if is_resumed:
                _recall(writer, segment._replace(used=start))
            if start < segment.used:
                batch = segment.batch(start, self.batch_bytes)
                writer.add(batch)
                if batch.is_damaged:
                    raise DamagedSegmentError
                place.position += batch.size
        except DamagedSegmentError:
            # The next segment stands alone, and its events' numbers show the hole.
            self.trace.add_gap(DAMAGED)
            place.position = _GIVEN_UP
        place.number = writer.number
        return max(min(place.position, segment.used) - start, 1)

    def _note_header(self, place: Place, newest: Segment) -> None:
        """What a header says of its process holds only once all its events are in."""
        self._headers[place.key] = newest
        place.flags = newest.flags
        if newest.flags & EVENTS_LOST:
            self.trace.add_gap(_STOPPED)
        # With the last events missing, a wait may have returned long before that time.
        is_whole = place.position != _GIVEN_UP and not newest.flags & EVENTS_LOST
        seen = newest.alive_at - self._time_origin(place.key) if is_whole else 0
        self.trace.query(
            "UPDATE processes SET finished = ?, seen_ns = ? WHERE id = ?",
            (bool(newest.flags & PROCESS_EXITED), max(min(seen, _GIVEN_UP), 0), place.id),
        )


def _recall(writer: ProcessWriter, collected: Segment) -> None:
    position = HEADER.size
    while position < collected.used:
        batch = collected.batch(position, _BATCH_BYTES)
        if batch.is_damaged:
            raise DamagedSegmentError
        writer.recall(batch)
        position += batch.size


def _has_ended(newest: Segment) -> bool:
    if os.path.exists(Path("/proc", str(newest.process.pid))) or is_held(newest.path):
        return False
    try:
        return Segment.open(newest.path) == newest
    except (DamagedSegmentError, FileNotFoundError):
        return False
