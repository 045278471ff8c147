"""Keeps an index up to date with a trace that is being written, a few milliseconds at a time."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...tracer.errors import TraceError
from ...tracer.progress import SILENT, Progress
from ...tracer.trace.connection import DAMAGE, explain_damage
from ...tracer.trace.reader import Trace, open_trace
from .build import Builder
from .cache import nameless_database, needing_room
from .lookup import Lookup, open_lookup
from .queries import Index

_EVENTS_AT_A_TIME = 64


class Follower:
    def __init__(self, path: Path, trace: Trace, lookup: Lookup, progress: Progress) -> None:
        self._path, self._trace, self._lookup = path, trace, lookup
        self._connections = [nameless_database()]
        self.behind = 0
        """How many events are written and not yet analysed."""
        self.has_ended = not trace.is_live
        with self._reading():
            self._builder = Builder(trace, self._connections[-1])
            self._builder.analyser.advance(progress)

    def advance(self, seconds: float) -> None:
        """Analyses new events for about that long, at most."""
        trace, deadline = self._trace, time.monotonic() + seconds
        with self._reading():
            trace.refresh()
            if trace.reinterpreted and not trace.is_live:
                self._start_again()
            analyser = self._builder.analyser
            while not analyser.advance(most=_EVENTS_AT_A_TIME) and time.monotonic() < deadline:
                pass
            self.behind = max(trace.last_event - analyser.position, 0)
            self.has_ended = not trace.is_live and not self.behind
        if self.has_ended:
            self._lookup.reload()

    def index(self) -> Index:
        """Of what has been analysed. Earlier ones stay usable."""
        with self._reading():
            self._trace.refresh()
            summary = self._builder.summary()
        # The verdict is not in until the last event has been analysed.
        summary.analysis.running |= not self.has_ended
        return Index(self._connections[-1], summary, self._lookup)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _start_again(self) -> None:
        """Early events were analysed before the recorder knew what memory they use."""
        self._trace.reinterpreted = False
        self._connections.append(nameless_database())
        self._builder = Builder(self._trace, self._connections[-1])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """No snapshot outlasts it, or the writer's log could not shrink."""
        try:
            with needing_room(self._path):
                yield
            self._trace.release()
        except DAMAGE as error:
            raise TraceError(explain_damage(self._path, error)) from error


@contextmanager
def follow(path: Path, progress: Progress = SILENT) -> Iterator[Follower]:
    """Analyses what the trace holds now."""
    with (
        open_trace(path) as trace,
        open_lookup(path) as lookup,
        closing(Follower(path, trace, lookup, progress)) as follower,
    ):
        yield follower
