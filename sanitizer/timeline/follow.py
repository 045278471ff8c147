"""Keeps an index up to date with a trace that is being written, a few milliseconds at a time."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ...tracer.progress import SILENT, Progress
from ...tracer.trace.connection import explaining_damage
from ...tracer.trace.reader import Trace, open_trace
from .build import Builder
from .lookup import Lookup, open_lookup
from .queries import Index

_EVENTS_AT_A_TIME = 64


class Follower:
    def __init__(self, path: Path, trace: Trace, lookup: Lookup, builders: ExitStack) -> None:
        self._path, self._trace, self._lookup, self._builders = path, trace, lookup, builders
        self.builder = builders.enter_context(closing(Builder(trace)))
        self.behind = 0
        """How many events are written and not yet analysed."""
        self.has_ended = not trace.is_live

    def advance(self, seconds: float) -> None:
        """Analyses new events for about that long, at most."""
        trace, deadline = self._trace, time.monotonic() + seconds
        with self._snapshot():
            if trace.reinterpreted and not trace.is_live:
                # Early events were analysed before the recorder knew what memory they use.
                trace.reinterpreted = False
                self.builder = self._builders.enter_context(closing(Builder(trace)))
            analyser = self.builder.analyser
            while not analyser.advance(_EVENTS_AT_A_TIME) and time.monotonic() < deadline:
                pass
            self.behind = max(trace.last_event - analyser.position, 0)
            self.has_ended = not trace.is_live and not self.behind
        if self.has_ended:
            self._lookup.trace.reload()

    def index(self) -> Index:
        """The index of what has been analysed. Earlier ones stay usable."""
        with self._snapshot():
            index = self.builder.index(self._lookup)
        # The verdict is not in until the last event has been analysed.
        index.analysis.running |= not self.has_ended
        return index

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        """Holds a new snapshot briefly: while one is held, the writer's log cannot shrink."""
        with explaining_damage(self._path):
            self._trace.refresh()
            yield
            self._trace.release()


@contextmanager
def follow(path: Path, progress: Progress = SILENT) -> Iterator[Follower]:
    """Analyses what the trace holds now."""
    with open_trace(path) as trace, open_lookup(path) as lookup, ExitStack() as builders:
        follower = Follower(path, trace, lookup, builders)
        follower.builder.analyser.catch_up(progress)
        trace.release()
        yield follower
