"""Draws a stretch of the timeline: a lane for the host, and one for each queue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from textual.content import Content

from ...sanitizer.timeline.queries import HOST, Lane, Occurrence, Span, Wait
from ...tracer.trace.events import Event, EventId, Operation
from ..reports import wording
from .canvas import Canvas
from .colours import ALARM, DOUBT, FAINT, GOOD, MUTED, QUEUED
from .model import Model
from .page import fitted, joined, plain

_DETAILED = 2
"""Up to this many events in a column, each operation is drawn. Beyond it, only what is busy."""
_WITH_EDGES = 8
"""Beyond this many, nearly every column would have an edge."""
_ALWAYS_SHOWN = 3
"""With more queues than this, those that are idle throughout the stretch are left out."""
_MOST_ROWS = 6
_TICK_SPACING = 14
_HOST_GLYPHS = {
    Operation.SYNCHRONIZE: ("◇", GOOD),
    Operation.EVENT_SYNCHRONIZE: ("◇", GOOD),
    Operation.DEVICE_SYNCHRONIZE: ("◇", GOOD),
    Operation.HOST_STORE: ("▼", DOUBT),
    Operation.HOST_READ: ("▼", DOUBT),
}
_IDLE = "╌"
_DROPPED = "░"
_CURSOR = "on $foreground 14%"


@dataclass(frozen=True)
class Viewport:
    """The events in sight. They lie side by side, however much time passed between them."""

    first: EventId
    scale: Fraction
    """Events in a column."""
    columns: int

    @property
    def middle(self) -> EventId:
        return (self.first + self.last + 1) // 2

    @property
    def last(self) -> EventId:
        return self.first + ceil(self.columns * self.scale) - 1

    def column(self, event: EventId) -> int:
        return (event - self.first) * self.scale.denominator // self.scale.numerator

    def event(self, column: int) -> EventId:
        return self.first + column * self.scale.numerator // self.scale.denominator


class Drawing:
    def __init__(
        self,
        model: Model,
        view: Viewport,
        shapes: Sequence[int],
        occurrence: Occurrence | None,
        height: int,
    ) -> None:
        self._index, self._labels = model.index, model.narrator.lanes
        self._view, self._shapes, self._occurrence = view, shapes, occurrence
        self._canvas = Canvas(view.columns)
        self._lanes: dict[Lane, range] = {}
        self._span_rows: dict[EventId, int] = {}
        self._ruler()
        self._add_lane(HOST, 1)
        lanes = self._queue_lanes()
        most_rows = min(max((height - 3) // max(len(lanes), 1) - 1, 1), _MOST_ROWS)
        if view.scale <= _DETAILED:
            self._in_detail(lanes, most_rows)
        else:
            self._in_outline(lanes)
        if self._index.analysis.trimmed:
            self._dropped()
        if occurrence:
            self._missing_edge(occurrence)

    def lines(self, cursor: EventId, label_width: int) -> Iterator[Content]:
        labels = {rows[0]: self._labels[lane] for lane, rows in self._lanes.items()}
        column = self._view.column(cursor)
        self._canvas.restyle(self._lanes[HOST][0], column, "reverse")
        for row in range(len(self._canvas.rows)):
            if row > self._lanes[HOST][0]:
                self._canvas.restyle(row, column, _CURSOR)
            label = fitted(plain(labels.get(row, ""), "bold"), label_width - 1)
            yield joined(label, plain(" "), self._canvas.line(row))

    def _queue_lanes(self) -> list[Lane]:
        view, lanes = self._view, self._index.queue_lanes
        if len(lanes) <= _ALWAYS_SHOWN:
            return list(lanes)
        return [lane for lane in lanes if self._index.spans(lane, view.first, view.last, 1)]

    def _add_lane(self, lane: Lane, rows: int) -> range:
        """Returns the new lane's rows. One more is left free under them, for the edges."""
        self._lanes[lane] = self._canvas.add_rows(rows + 1)[:-1]
        return self._lanes[lane]

    def _ruler(self) -> None:
        view, (row,) = self._view, self._canvas.add_rows(1)
        steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
        step = next(step for step in steps if step >= _TICK_SPACING * view.scale)
        last = min(view.last, self._index.last_event)
        for event in range(ceil(view.first / step) * step, last + 1, step):
            if self._canvas.is_free(row, view.column(event), len(tick := f"╷#{event}")):
                self._canvas.put(row, view.column(event), tick, MUTED)

    def _in_detail(self, lanes: list[Lane], most_rows: int) -> None:
        view, index = self._view, self._index
        for lane in lanes:
            most = view.last - view.first + 1 + most_rows
            self._queue(lane, index.spans(lane, view.first, view.last, most), most_rows)
        # The more telling glyph wins a column that two events share.
        events = index.lookup.events(view.first, min(view.last, index.last_event))
        for event in sorted(events, key=lambda event: self._glyph(event)[1] != FAINT):
            self._canvas.put(self._lanes[HOST][0], view.column(event.id), *self._glyph(event))
        for wait in index.waits(view.first, view.last):
            self._edge(wait)
        for occurrence in index.occurrences(self._shapes, view.first, view.last):
            self._conflict(occurrence)

    def _glyph(self, event: Event) -> tuple[str, str]:
        if event.id in self._span_rows:
            return "↓", QUEUED
        return _HOST_GLYPHS.get(event.operation, ("■", MUTED) if event.footprint else ("·", FAINT))

    def _queue(self, lane: Lane, spans: list[Span], most_rows: int) -> None:
        """Draws each operation in the first row that is free. The last row takes all the rest."""
        chosen = self._occurrence and self._occurrence.earlier
        rows = self._add_lane(lane, most_rows)
        self._canvas.put(rows[0], 0, _IDLE * self._view.columns, FAINT)
        ends = dict.fromkeys(rows, -2)
        newest: dict[int, Span] = {}
        covered = set()
        for span in spans:
            start, end = self._columns(span)
            row = self._span_rows[span.event] = next((i for i in rows if ends[i] < start), rows[-1])
            if ends[row] >= start:
                covered.add(newest[row])
            ends[row], newest[row] = end, span
        for span in sorted(spans, key=lambda span: span.event == chosen):
            is_chosen = span.event == chosen
            self._bar(span, ALARM if is_chosen else QUEUED, named=is_chosen or span not in covered)

    def _columns(self, span: Span) -> tuple[int, int]:
        view = self._view
        end = view.column(self._index.last_event if span.until is None else span.until)
        return max(view.column(span.event), -1), min(end, view.columns)

    def _bar(self, span: Span, style: str, named: bool) -> None:
        row, (start, end) = self._span_rows[span.event], self._columns(span)
        self._canvas.put(row, start, "━" * (end - start + 1), style)
        label = f" {wording.name_operation(span.operation).split()[-1]} #{span.event} "
        if named and len(label) + 3 <= end - start:
            self._canvas.put(row, start + 2, label, style)
        self._canvas.put(row, end, "▶" if span.until is None or span.is_cut else "┫", style)
        self._canvas.put(row, start, "●", style)

    def _in_outline(self, lanes: list[Lane]) -> None:
        view, index = self._view, self._index
        for lane in lanes:
            self._add_lane(lane, 1)
        for column in range(min(view.columns, view.column(index.last_event) + 1)):
            first, last = view.event(column), view.event(column + 1) - 1
            self._canvas.put(self._lanes[HOST][0], column, "·", FAINT)
            for lane in lanes:
                look = ("━", QUEUED) if index.spans(lane, first, last, 1) else (_IDLE, FAINT)
                self._canvas.put(self._lanes[lane][0], column, *look)
            if view.scale <= _WITH_EDGES:
                for wait in index.waits(first, last):
                    self._edge(wait)
            elif index.waits(first, last, 1):
                self._canvas.put(self._lanes[HOST][0], column, "◆", FAINT)
            for occurrence in index.occurrences(self._shapes, first, last, 1):
                self._conflict(occurrence)

    def _dropped(self) -> None:
        view, index = self._view, self._index
        for column in range(min(view.columns, view.column(index.last_event))):
            first = view.event(column)
            if not index.lookup.holds_any(first, max(view.event(column + 1) - 1, first)):
                for rows in self._lanes.values():
                    self._canvas.put(rows[0], column, _DROPPED, FAINT)

    def _edge(self, wait: Wait) -> None:
        if wait.lane not in self._lanes or wait.waiter not in self._lanes:
            return
        column, source = self._view.column(wait.cause), self._lanes[wait.lane][0]
        target = self._lanes[wait.waiter][0]
        between = range(target + 1, source) if target < source else range(target - 1, source, -1)
        free = [row for row in between if self._canvas.is_free(row, column, blank=" " + _IDLE)]
        for row in free:
            head = "▲" if target < source else "▼"
            self._canvas.put(row, column, head if row == free[0] else "│", GOOD)
        if wait.waiter == HOST:
            self._canvas.put(target, column, "◆", GOOD)

    def _row_of(self, event: EventId, lane: Lane) -> int | None:
        if lane not in self._lanes:
            return None
        row = self._span_rows.get(event)
        return row if row in self._lanes[lane] else self._lanes[lane][0]

    def _conflict(self, occurrence: Occurrence) -> None:
        if (row := self._row_of(occurrence.later, occurrence.later_lane)) is not None:
            self._canvas.put(row, self._view.column(occurrence.later), "✗", ALARM)

    def _missing_edge(self, occurrence: Occurrence) -> None:
        source = self._row_of(occurrence.earlier, occurrence.earlier_lane)
        target = self._row_of(occurrence.later, occurrence.later_lane)
        column = self._view.column(occurrence.later)
        if source is None or target is None or not 0 <= column < self._view.columns:
            return
        rows = range(min(source, target) + 1, max(source, target))
        for row in rows:
            if self._canvas.is_free(row, column, blank=f" {_IDLE}━"):
                self._canvas.put(row, column, "┊", ALARM)
        nearest, head = (rows[0], "△") if target < source else (rows[-1], "▽")
        self._canvas.put(nearest, column, head, ALARM)
        for note in (" missing wait ", " missing "):
            for start in (column + 1, column - len(note)):
                if self._canvas.is_free(nearest, start, len(note)):
                    self._canvas.put(nearest, start, note, ALARM)
                    return
