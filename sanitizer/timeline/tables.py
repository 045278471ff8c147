"""Reads the index's tables. The rows of a step that was left out are its model's, moved along."""

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import EventId
from ...tracer.trace.reader import LAST_ID

Row = tuple[Any, ...]


class DamagedIndexError(HazardTraceError):
    pass


class Table(NamedTuple):
    """Its rows are found by their first column, the group, and their second, an event."""

    name: str
    columns: tuple[str, ...]
    key_size: int
    event_columns: tuple[int, ...]

    @property
    def definition(self) -> str:
        columns, key = ", ".join(self.columns), ", ".join(self.columns[: self.key_size])
        return f"CREATE TABLE {self.name} ({columns}, PRIMARY KEY ({key})) WITHOUT ROWID"

    def moved(self, row: Row, distance: int, events: range) -> Row:
        """The row with those events that much later."""
        values = list(row)
        for column in self.event_columns:
            if values[column] is not None and values[column] in events:
                values[column] += distance
        return tuple(values)


SPANS = Table("spans", ("lane", "event", "operation", "until", "is_cut"), 2, (1, 3))
EDGES = Table("edges", ("zero", "cause", "waiter", "lane", "mark", "rule"), 5, (1, 4))
OCCURRENCES = Table(
    "occurrences",
    ("shape", "later", "earlier", "later_lane", "earlier_lane", "conflicts", "last_wait", "so_far"),
    3,
    (1, 2, 6),
)
TABLES = SPANS, EDGES, OCCURRENCES


class RepeatedRows(NamedTuple):
    """A group has no rows of its own for some steps. They are those of the step before."""

    table: str
    group: int
    first: EventId
    period: int
    steps: int
    oldest: EventId
    """The oldest event in the model's rows that moves with each step."""
    gain: int
    """What each step adds to the last column."""

    @property
    def end(self) -> EventId:
        return self.first + self.steps * self.period


class IndexTables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.repeated: dict[tuple[str, int], list[RepeatedRows]] = defaultdict(list)

    def add_repeats(self, rows: RepeatedRows) -> None:
        """They must come after the group's others."""
        self.repeated[rows.table, rows.group].append(rows)

    def rows(
        self, table: Table, group: int, first: EventId, last: EventId, forward: bool = True
    ) -> Iterator[Row]:
        """A group's rows for those events, from one end. They are read only as they are taken."""
        while first <= last:
            events, repeats, steps = self._part(table, group, first if forward else last)
            start, end = max(events.start, first), min(events.stop - 1, last)
            distance = steps * repeats.period if repeats else 0
            for row in self._stored(table, group, start - distance, end - distance, forward):
                if repeats:
                    row = table.moved(row, distance, range(repeats.oldest, LAST_ID))
                yield (
                    (*row[:-1], row[-1] + steps * repeats.gain) if repeats and repeats.gain else row
                )
            first, last = (end + 1, last) if forward else (first, start - 1)

    def _part(
        self, table: Table, group: int, event: EventId
    ) -> tuple[range, RepeatedRows | None, int]:
        """The events around this one whose rows are stored together, and how many steps back."""
        known = self.repeated.get((table.name, group), [])
        after = bisect_right(known, event, key=attrgetter("first"))
        if after and event < (repeats := known[after - 1]).end:
            step = (event - repeats.first) // repeats.period
            start = repeats.first + step * repeats.period
            return range(start, start + repeats.period), repeats, step + 1
        start = known[after - 1].end if after else -LAST_ID
        return range(start, known[after].first if after < len(known) else LAST_ID + 1), None, 0

    def _stored(
        self, table: Table, group: int, first: EventId, last: EventId, forward: bool
    ) -> Iterator[Row]:
        grouped_by, event = table.columns[:2]
        sql = f"""SELECT * FROM {table.name} WHERE {grouped_by} = ? AND {event} BETWEEN ? AND ?
                  ORDER BY {event} {"ASC" if forward else "DESC"}"""
        try:
            yield from self.connection.execute(sql, (group, first, last))
        except sqlite3.Error as error:
            raise DamagedIndexError(
                f"the cached analysis was damaged ({error}) and has been removed; try again"
            ) from error
