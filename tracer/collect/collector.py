"""Takes a spool's events a batch at a time, from wherever a trace's last batch ended."""

import os
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..progress import Progress
from ..spool.layout import EVENTS_LOST, PROCESS_EXITED
from ..spool.manifest import Manifest
from ..spool.records import DamagedSegmentError
from ..spool.segments import HEADER, ProcessKey, Segment, SpoolContents
from ..trace.claims import is_held
from ..trace.events import Gap, GapKind
from ..trace.writer import Store
from .decode import Decoder
from .definitions import Definitions
from .ending import describe_ending
from .launches import KernelCode
from .loops import Part
from .modules import ModuleWriter

DAMAGED = Gap(GapKind.LOST, "events were lost: part of the spool is missing or damaged")
_STOPPED = Gap(GapKind.LOST, "events were lost: the recorder ran out of disk space or memory")

BATCH_BYTES = 1 << 20
_GIVEN_UP = 2**62
"""The position in a segment whose rest cannot be read."""


class DecodedBatch(NamedTuple):
    parts: list[Part]
    size: int
    """How many bytes of the spool they took. 0 if only the process's state has changed."""


@dataclass
class _Bookmark:
    """How far one process has been collected."""

    id: int
    key: ProcessKey
    flags: int = 0
    sequence: int = -1
    position: int = 0
    number: int = 0
    decoder: Decoder | None = None
    header: Segment | None = None
    """The newest one that has been noted."""

    def bytes_left(self, segment: Segment) -> int:
        if self.sequence == segment.sequence:
            return max(segment.used - self.position, 0)
        return segment.used - HEADER.size if self.sequence < segment.sequence else 0

    def is_past(self, segment: Segment) -> bool:
        return (self.sequence, self.position) >= (segment.sequence, segment.used)


class Collector:
    """Decodes batches and stores their definitions. The caller stores each batch's events."""

    def __init__(self, store: Store, spool: Path, root: Path | None = None) -> None:
        self.store = store
        self.modules = ModuleWriter(store, spool, root)
        self._code = KernelCode(spool, store.add_gap)
        self._spool = spool
        self._bookmarks: dict[ProcessKey, _Bookmark] = {}
        for number, *fields in store.query("SELECT * FROM working_processes"):
            key = ProcessKey(*fields[:4])
            self._bookmarks[key] = _Bookmark(number, key, *fields[4:])

    def note_losses(self, contents: SpoolContents) -> None:
        if contents.damaged:
            self.store.add_gap(DAMAGED)
        if contents.starved:
            self.store.add_gap(_STOPPED)

    def bytes_left(self, contents: SpoolContents) -> int:
        """What `take` has still to read."""
        return sum(
            self._bookmarks.get(one.process, _Bookmark(0, one.process)).bytes_left(one)
            for segments in contents.processes
            for one in segments
        )

    def take(self, segments: list[Segment], size: int) -> DecodedBatch | None:
        """Decodes about so many bytes of one process's segments. None if they have nothing new."""
        mark = self._bookmark(segments[0].process)
        segment = next((one for one in segments if not mark.is_past(one)), None)
        decoded = self._decode(mark, segment, size) if segment else DecodedBatch([], 0)
        if mark.is_past(segments[-1]) and mark.header != segments[-1]:
            self._note_header(mark, segments[-1])
        elif not segment:
            return None
        self.store.query(
            "REPLACE INTO working_processes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (mark.id, *mark.key, mark.flags, mark.sequence, mark.position, mark.number),
        )
        return decoded

    def spent(self, segments: list[Segment]) -> list[Segment]:
        """Those whose events have all been taken, and that their process has done with."""
        *closed, newest = segments
        mark = self._bookmarks[newest.process]
        spent = [segment for segment in closed if segment.sequence < mark.sequence]
        if mark.header == newest and _has_ended(newest):
            mark.decoder = None
            spent.append(newest)
        return spent

    def finish(
        self, manifest: Manifest, progress: Progress, running: Set[ProcessKey] = frozenset()
    ) -> None:
        """Adds how the recording ended and the source lines, and completes the trace."""
        self.store.trace.reload()
        flags = {mark.id: (key, mark.flags) for key, mark in self._bookmarks.items()}
        run, gaps = describe_ending(self._spool, manifest, self.store.trace, flags, running)
        for gap in gaps:
            self.store.add_gap(gap)
        self.modules.add_source_lines(progress)
        self.store.set_run(run)
        self.store.finish()

    def _bookmark(self, key: ProcessKey) -> _Bookmark:
        if key not in self._bookmarks:
            for earlier in filter(key.continues, self._bookmarks):
                replaced = (self._bookmarks[earlier].id,)
                self.store.query("UPDATE processes SET replaced = 1 WHERE id = ?", replaced)
            number = self.store.add("processes", key.pid, "?", False, 0, False)
            self._bookmarks[key] = _Bookmark(number, key)
        return self._bookmarks[key]

    def _time_origin(self, key: ProcessKey) -> int:
        """The start of the first process, on this one's clock."""
        return key.start_time - (key.wall_time - next(iter(self._bookmarks)).wall_time)

    def _decode(self, mark: _Bookmark, segment: Segment, size: int) -> DecodedBatch:
        is_resumed = mark.decoder is None and mark.sequence == segment.sequence
        decoder = mark.decoder = mark.decoder or Decoder(
            self.store,
            Definitions(self.store, self.modules, self._code, mark.id),
            self._time_origin(mark.key),
            mark.number,
        )
        if mark.sequence != segment.sequence:
            mark.sequence, mark.position = segment.sequence, HEADER.size
            decoder.begin_segment()
        start = mark.position
        parts: list[Part] = []
        try:
            if is_resumed:
                _recall(decoder, segment._replace(used=start))
            if start < segment.used:
                batch = segment.batch(start, size)
                parts.extend(decoder.decode(batch))
                mark.position += batch.size
        except DamagedSegmentError:
            # The next segment stands alone, and its events' numbers show the hole.
            self.store.add_gap(DAMAGED)
            mark.position, mark.decoder = _GIVEN_UP, None
        mark.number = decoder.number
        return DecodedBatch(parts, max(min(mark.position, segment.used) - start, 1))

    def _note_header(self, mark: _Bookmark, newest: Segment) -> None:
        """What a header says of its process holds only once all its events are in."""
        mark.header, mark.flags = newest, newest.flags
        if newest.flags & EVENTS_LOST:
            self.store.add_gap(_STOPPED)
        # With the last events missing, a wait may have returned long before that time.
        is_whole = mark.position != _GIVEN_UP and not newest.flags & EVENTS_LOST
        seen = newest.alive_at - self._time_origin(mark.key) if is_whole else 0
        self.store.query(
            "UPDATE processes SET finished = ?, seen_ns = ? WHERE id = ?",
            (bool(newest.flags & PROCESS_EXITED), max(min(seen, _GIVEN_UP), 0), mark.id),
        )


def _recall(decoder: Decoder, collected: Segment) -> None:
    position = HEADER.size
    while position < collected.used:
        batch = collected.batch(position, BATCH_BYTES)
        decoder.recall(batch)
        position += batch.size


def _has_ended(newest: Segment) -> bool:
    if os.path.exists(Path("/proc", str(newest.process.pid))) or is_held(newest.path):
        return False
    try:
        return Segment.open(newest.path) == newest
    except (DamagedSegmentError, FileNotFoundError):
        return False
