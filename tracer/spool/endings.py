"""When each recorded process ended. A stop excuses only the deaths that come after it."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from ..process_tree import is_alive
from ..trace.claims import is_held

_SEGMENT_NAME = re.compile(r"(\d+)-(\d+)-\d+\.segment")
_SECONDS_BETWEEN_LOOKS = 0.2
_SIGNAL_SECONDS = 0.25
"""Ctrl-C reaches all processes at once, and one may end before the launcher has noticed."""


def segments_by_name(spool: Path) -> dict[tuple[int, int], list[Path]]:
    """The segments of each process, by its id and its start time. No file is opened."""
    segments = defaultdict(list)
    with suppress(OSError):  # The collector reports a spool that cannot be read.
        for name in filter(None, map(_SEGMENT_NAME.fullmatch, os.listdir(spool))):
            segments[int(name[1]), int(name[2])].append(spool / name[0])
    return segments


class Endings:
    """Two threads tell it: the supervisor, since the analysis can be any time behind, and the
    collector, which may delete a process's last segment before the supervisor has seen it."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._by_start: dict[int, float] = {}
        self._next_look = 0.0

    def note(self, start_time: int) -> None:
        self._by_start.setdefault(start_time, time.monotonic())

    def look_if_due(self) -> None:
        """It reads only names, so that a long backlog does not hold up the supervisor."""
        if time.monotonic() < self._next_look:
            return
        for (pid, start_time), paths in segments_by_name(self._spool).items():
            if not (start_time in self._by_start or is_alive(pid) or any(map(is_held, paths))):
                self.note(start_time)
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS

    def before(self, moment: float) -> list[int]:
        """The start times of the processes that had ended by then."""
        ends = self._by_start.copy().items()
        return [start_time for start_time, end in ends if end < moment - _SIGNAL_SECONDS]
