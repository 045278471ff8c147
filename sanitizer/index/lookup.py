"""Random access to a trace's events and tensors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ...tracer.errors import TraceError
from ...tracer.events import Event, EventId, Stack
from ...tracer.reader import Trace


class Range(NamedTuple):
    buffer: int
    start: int
    end: int


class Moment(NamedTuple):
    thread: int
    time_ns: int


class Lookup:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._query = connection.execute
        self._trace = Trace(connection)

    def events(self, first: EventId, last: EventId) -> list[Event]:
        return [event for _, event in self._trace.events(first, last)]

    def event(self, number: EventId) -> Event | None:
        return next(iter(self.events(number, number)), None)

    def stack(self, event: Event) -> Stack:
        return self._trace.stack(event.stack)

    def moment(self, number: EventId) -> Moment:
        row = self._query(
            "SELECT CAST(thread AS INT), CAST(time_ns AS INT) FROM events WHERE id = ?",
            (number,),
        ).fetchone()
        return Moment(*(row or (0, 0)))

    def last_event(self) -> EventId:
        return int(self._query("SELECT max(id) FROM events").fetchone()[0] or 0)

    def tensor_names(self) -> list[str]:
        return [str(name) for (name,) in self._query("SELECT name FROM tensors ORDER BY id")]

    def ranges_of(self, tensor: str) -> list[Range]:
        rows = self._query(
            """SELECT DISTINCT buffer_id, offset, offset + length FROM accesses
               WHERE tensor_id IN (SELECT id FROM tensors WHERE name = ?) AND length > 0""",
            (tensor,),
        )
        return [Range(*row) for row in rows]


@contextmanager
def open_lookup(path: Path) -> Iterator[Lookup]:
    """For a file that `open_trace` has accepted: its checks take too long to repeat."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            yield Lookup(connection)
    except sqlite3.Error as error:
        raise TraceError(f"{path} cannot be read ({error}); copy or record it again") from error
