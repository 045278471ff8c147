"""Random access to a trace's events and tensors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ...tracer.trace.connection import connect, explaining_damage
from ...tracer.trace.events import Event, EventId, Stack
from ...tracer.trace.reader import Trace
from ...tracer.trace.schema import EVENT_ENDS


class Range(NamedTuple):
    buffer: int
    start: int
    end: int


class Lookup:
    """Finds events by their ids. Trimming can drop one at any time while a trace is written."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection
        self._query = connection.execute
        self.trace = Trace(connection)

    def events(self, first: EventId, last: EventId) -> list[Event]:
        self._query("BEGIN")
        try:
            return list(self.trace.events(first, last))
        finally:
            self._connection.rollback()

    def nearest(self, number: EventId, forward: bool) -> EventId | None:
        """That event if the trace holds it, or else the next that it holds in that direction."""
        sql = (
            f"SELECT min(last, ?1) FROM {EVENT_ENDS} WHERE first <= ?1 ORDER BY first DESC LIMIT 1"
        )
        (found,) = self._query(sql, (number,)).fetchone() or (None,)
        if forward and found != number:
            (found,) = self._query("SELECT min(id) FROM events WHERE id > ?", (number,)).fetchone()
        return found and int(found)

    def holds_any(self, first: EventId, last: EventId) -> bool:
        return (self.nearest(first, forward=True) or last + 1) <= last

    def event(self, number: EventId) -> Event | None:
        return next(iter(self.events(number, number)), None)

    def stack(self, event: Event) -> Stack:
        return self.trace.stack(event.stack)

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
    """Opens the trace without checking its rows, which `open_trace` does and is slow to repeat."""
    with explaining_damage(path), closing(connect(path)) as connection:
        yield Lookup(path, connection)
