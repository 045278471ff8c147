"""When each recorded process ended. A stop excuses only the deaths that come after it."""

import time
from contextlib import suppress
from pathlib import Path

from ..errors import TraceError
from ..process_tree import is_alive
from ..spool.segments import ProcessKey, list_segments
from ..trace.claims import is_held

_SECONDS_BETWEEN_LOOKS = 0.2
_SIGNAL_SECONDS = 0.25
"""Ctrl-C reaches all processes at once, and one may end before the launcher has noticed."""


class Endings:
    """The supervisor keeps them, since the analysis can be any time behind."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._ended_at: dict[ProcessKey, float] = {}
        self._next_look = 0.0

    def look_if_due(self) -> None:
        if time.monotonic() < self._next_look:
            return
        with suppress(OSError, TraceError):  # The collector reports a spool that cannot be read.
            for *_, newest in list_segments(self._spool).processes:
                key = newest.process
                if not (key in self._ended_at or is_alive(key.pid) or is_held(newest.path)):
                    self._ended_at[key] = time.monotonic()
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS

    def before(self, moment: float) -> list[int]:
        """The start times of the processes that had ended by then."""
        ends = self._ended_at.items()
        return [key.start_time for key, end in ends if end < moment - _SIGNAL_SECONDS]
