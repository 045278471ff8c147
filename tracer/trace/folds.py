"""Reads the events that a trace stores as repeats of a loop's step.

A row of `folds` stands for adjacent events. The first is in `events` too, under the same id. Each
is the next row of its step in `steps`, with a time of its own. `variations` has the rest: the rows
that it picks, and its footprint where that has other offsets than the step's.
"""

import sqlite3
from array import array
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from itertools import cycle, islice
from typing import Any, NamedTuple

from ..errors import MissingRowError
from ..hot_loops import LazyMap
from .events import EventColumns, EventId, Stretch
from .schema import DETAILS, FOOTPRINT_DETAIL

_FOLDS = """SELECT {} FROM folds WHERE id <= ?2 AND id + size > ?1
    AND id >= coalesce((SELECT max(id) FROM folds WHERE id <= ?1), 0) ORDER BY id"""
_STEP = f"SELECT {', '.join(DETAILS)}, distance FROM steps WHERE id >= ? AND id < ? ORDER BY id"
_VARIATIONS = "SELECT id, footprint_id, rows FROM variations WHERE id BETWEEN ? AND ? ORDER BY id"
_LONGEST_LOOP = 1 << 20
"""In events. A longer one is given in parts, so that finding its end stays cheap."""

StepRow = tuple[Any, ...]
"""An event's `DETAILS`, and the distance back to its related event."""


def related_events(ids: Iterable[EventId], distances: Iterable[int | None]) -> list[EventId | None]:
    return [distance and number - distance for number, distance in zip(ids, distances, strict=True)]


class Fold(NamedTuple):
    id: EventId
    size: int
    step_id: int
    """The first of the step's rows."""
    period: int
    """How many rows the step has."""
    phase: int
    """Which of them the first event is, counted from 0."""
    base_ns: int
    times: bytes
    """For each event, the nanoseconds since `base_ns`, in four bytes."""


class Loop(NamedTuple):
    """Adjacent events of one process, of which each is like the one a period before it."""

    first: EventId
    last: EventId
    period: int
    step_id: int
    alignment: int
    """The remainder of the ids at which the step begins."""
    process: int
    longest_distance: int
    """From an event back to its related one."""

    def continues(self, earlier: "Loop") -> bool:
        return self[2:] == earlier[2:] and earlier.first <= self.first <= earlier.last + 1


class Folds:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._query = connection.execute
        self._latest_loop: Loop | None = None
        """As far as it has been followed. An analysis may ask for it again every few steps."""

    def between(self, first: EventId, last: EventId) -> Iterator[Fold]:
        """Those that have any of these events, in order."""
        return map(Fold._make, self._query(_FOLDS.format("*"), (first, last)))

    def around(self, event: EventId) -> Stretch:
        """The events of its fold, or itself alone."""
        for fold in self.between(event, event):
            return fold.id, fold.id + fold.size - 1
        return event, event

    def unfold(self, fold: Fold, first: EventId, last: EventId) -> EventColumns:
        """Its events among those."""
        ids = range(max(first, fold.id), min(last + 1, fold.id + fold.size))
        skipped = ids.start - fold.id
        step = self._step(fold, (fold.phase + skipped) % fold.period, len(ids))
        *details, distances = map(list, zip(*islice(cycle(step), len(ids)), strict=True))
        times = [fold.base_ns + time for time in array("I", fold.times)[skipped:][: len(ids)]]
        rows = [None] * len(ids)
        for number, *varied in self._query(_VARIATIONS, (ids.start, ids.stop - 1)):
            details[FOOTPRINT_DETAIL][number - ids.start], rows[number - ids.start] = varied
        return [ids, *details, times, related_events(ids, distances), rows]

    def next_loop(self, first: EventId, begins_by: EventId, last: EventId) -> Loop | None:
        """The first one that has an event from `first` to `begins_by`, cut off at both ends."""
        if first > begins_by or not (fold := next(self.between(first, begins_by), None)):
            return None
        first, loop = max(first, fold.id), self._latest_loop
        if not (loop and loop.first <= first <= loop.last):
            loop = self._loop_of(fold)
        last = min(last, first + _LONGEST_LOOP)
        end = loop.last + 1
        sql = _FOLDS.format("id, size, step_id, period, (id - phase + period) % period")
        for number, size, *step in self._query(sql, (end, last)):
            if number != end or step != [loop.step_id, loop.period, loop.alignment]:
                break
            end += size
        self._latest_loop = loop._replace(last=end - 1)
        return loop._replace(first=first, last=min(last, end - 1))

    def forget_loop(self) -> None:
        """Call it when folds may have been dropped."""
        self._latest_loop = None

    def _loop_of(self, fold: Fold) -> Loop:
        """As far as this fold has it."""
        process, distance = self._query(
            "SELECT process_id, max(coalesce(distance, 0)) FROM steps WHERE id >= ? AND id < ?",
            (fold.step_id, fold.step_id + fold.period),
        ).fetchone()
        last, alignment = fold.id + fold.size - 1, (fold.id - fold.phase) % fold.period
        return Loop(fold.id, last, fold.period, fold.step_id, alignment, process, distance)

    def last_steady(
        self, loop: Loop, distance: int, buffers: Collection[int], in_rows: bool
    ) -> EventId:
        """Up to where each event has the offsets in these buffers of the one that far before it.

        With `in_rows`, it must pick the same rows too. The distance is a multiple of the period.
        """
        expected: OrderedDict[EventId, object] = OrderedDict()
        for number, unusual in self._unusual(loop, buffers, in_rows) if buffers else ():
            if next(iter(expected), number) < number:
                break
            if number - distance >= loop.first and expected.pop(number, None) != unusual:
                return number - 1
            expected[number + distance] = unusual
        return min(loop.last, next(iter(expected), loop.last + 1) - 1)

    def _unusual(
        self, loop: Loop, buffers: Collection[int], in_rows: bool
    ) -> Iterator[tuple[EventId, object]]:
        """The events that differ from their step in those respects, and what they have instead."""
        sql = "SELECT buffer_id, offset FROM accesses WHERE footprint_id = ? ORDER BY id"
        offsets = LazyMap[int, list[int]](
            lambda footprint: [at for one, at in self._query(sql, (footprint,)) if one in buffers]
        )
        step = [row[FOOTPRINT_DETAIL] for row in self._rows(loop.step_id, loop.period)]
        for number, footprint, rows in self._query(_VARIATIONS, (loop.first, loop.last)):
            usual = offsets[step[(number - loop.alignment) % loop.period]]
            found = usual and offsets[footprint], rows if in_rows else None
            if found != (usual, None):
                yield number, found

    def _step(self, fold: Fold, phase: int, most: int) -> list[StepRow]:
        """Up to so many rows of its step, from that one on and round to the start."""
        start, size = fold.step_id + phase, min(most, fold.period)
        rows = self._rows(start, min(size, fold.period - phase))
        return rows + self._rows(fold.step_id, size - len(rows))

    def _rows(self, first: int, count: int) -> list[StepRow]:
        rows = self._query(_STEP, (first, first + count)).fetchall()
        if len(rows) < count:
            raise MissingRowError("a step's events are missing")
        return rows


class FoldedEvents(NamedTuple):
    """Adjacent events that repeat a step, as they are to be stored."""

    heads: EventColumns
    """The first event of each fold."""
    folds: list[Fold]
    variations: list[tuple[EventId, int | None, str | None]]
    """An event, its footprint and its rows."""

    @property
    def last(self) -> EventId:
        return self.folds[-1].id + self.folds[-1].size - 1
