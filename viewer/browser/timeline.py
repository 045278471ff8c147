"""The timeline's widget: where it looks, and the keys and mouse that move it."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from math import ceil, floor
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content

from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.timeline.queries import Occurrence
from ...tracer.trace.events import EventId
from .colours import BAD, DOUBT, GOOD, MUTED, QUEUED
from .details import event_page
from .dialogs import GoToDialog, PageDialog
from .drawing import Drawing, Viewport
from .model import Model
from .page import Page, joined, plain, rule

_CLOSEST = Fraction(1, 8)
_USUAL = Fraction(1, 2)
_WIDEST_LABEL = 18
_ROWS_FOR_THE_REST = 14
_LEGEND = (
    ("●━┫", QUEUED, "pending"),
    ("↓", QUEUED, "submit"),
    ("■", MUTED, "access"),
    ("▼", DOUBT, "store"),
    ("◇◆", GOOD, "wait"),
    ("▲", GOOD, "edge"),
    ("✗", BAD, "conflict"),
)


class Timeline(Page, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "step(True)", "Next"),
        Binding("p", "step(False)", "Prev"),
        Binding("plus,equals_sign", "zoom(-1)", "In", key_display="+"),
        Binding("minus", "zoom(1)", "Out", key_display="-"),
        Binding("enter", "open", "Open"),
        Binding("g", "go_to", "Go to"),
        Binding("left,h", "move(-1)", show=False),
        Binding("right,l", "move(1)", show=False),
        Binding("shift+left,pageup,left_square_bracket", "pan(-1)", show=False),
        Binding("shift+right,pagedown,right_square_bracket", "pan(1)", show=False),
        Binding("home", "end(False)", show=False),
        Binding("end", "end(True)", show=False),
        Binding("0", "fit", show=False),
        Binding("4", "app.tab('waits')", show=False),  # The key bar is full at 80 columns.
    ]

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._index = model.index
        self._finding: GroupedFinding | None = None
        self._shapes: list[int] = []
        self._dragged_from: tuple[int, EventId] | None = None
        self.occurrence: Occurrence | None = None
        self.cursor: EventId = 1
        self.centre: EventId = 1
        self.scale = _USUAL
        self.is_started = False
        """False until it is first shown, and when it must return to its finding's example."""
        self.at_cursor = Page()

    @property
    def _label_width(self) -> int:
        return min(max(map(len, self._model.narrator.lanes)), _WIDEST_LABEL) + 2

    def reload(self) -> None:
        """Takes in a trace that has grown. A cursor on the last event moves with it."""
        if not self.is_started:
            return
        was_at_the_end = self.cursor >= self._index.last_event
        kept, findings = self._finding and self._finding.fingerprint, self._model.result.findings
        self._adopt(next((one for one in findings if one.fingerprint == kept), None))
        if was_at_the_end:
            self.action_end(True)
        else:
            self.select(self.cursor)
        self.refresh_bindings()

    def _adopt(self, finding: GroupedFinding | None) -> None:
        self._index, self._finding = self._model.index, finding
        conflicts = self._model.result.conflicts[finding.fingerprint] if finding else []
        self._shapes = self._index.shapes(conflicts)
        self.occurrence = self.occurrence if finding else None

    def is_following(self, finding: GroupedFinding | None) -> bool:
        shown, wanted = (one and one.fingerprint for one in (self._finding, finding))
        return self.is_started and shown == wanted

    def follow(self, finding: GroupedFinding | None) -> None:
        """Shows the finding's example. Without one, the end of the trace, where a hang shows."""
        self.is_started = True
        self._adopt(finding)
        self.occurrence = self._index.example(finding.example) if finding else None
        self.scale = _USUAL
        if self.occurrence:
            self._look_at(self.occurrence)
        else:
            self.action_end(True)

    def viewport(self, width: int | None = None) -> Viewport:
        columns = max((width or self.size.width or self.app.size.width) - self._label_width, 10)
        events = ceil(columns * self.scale)
        first = max(min(self.centre - events // 2, self._index.last_event - events + 2), 1)
        return Viewport(first - (first - 1) % ceil(self.scale), self.scale, columns)

    def _write(self, width: int) -> Iterator[Content]:
        if not self._index.last_event:
            yield plain("The trace has no events.", MUTED)
            return
        view = self.viewport(width)
        height = self.app.size.height - _ROWS_FOR_THE_REST
        drawing = Drawing(self._model, view, self._shapes, self.occurrence, height)
        yield self._title(view)
        yield from drawing.lines(self.cursor, self._label_width)
        keys = (
            joined(plain(glyph, style), plain(f" {meaning}  ", MUTED))
            for glyph, style, meaning in _LEGEND
        )
        yield joined(*keys).rstrip()

    def _write_event(self, width: int) -> Iterator[Content]:
        if self._index.last_event:
            yield rule("At the cursor", width)
            yield from event_page(self._model, self.cursor, False, width)

    def _title(self, view: Viewport) -> Content:
        finding, occurrence, last = self._finding, self.occurrence, self._index.last_event
        if finding is None or occurrence is None:
            return plain(f"Events {view.first:,} to {min(view.last, last):,} of {last:,}", "bold")
        before, so_far = (
            self._index.conflicts_up_to(self._shapes, occurrence.later - back) for back in (1, 0)
        )
        which = f"conflicts {before + 1:,}-" if so_far > before + 1 else "conflict "
        place = f"{which}{so_far:,} of {finding.count:,}"
        if self._index.analysis.trimmed:
            kept = self._index.conflicts_up_to(self._shapes, last)
            place = f"{which}{so_far:,} of {kept:,} kept" if so_far > before else "first conflict"
        return joined(
            plain(f"{finding.name}  {place}  ", "bold"),
            plain(self._model.narrator.missing(occurrence), BAD),
        )

    def _look_at(self, occurrence: Occurrence) -> None:
        self.occurrence = occurrence
        distance = occurrence.later - occurrence.earlier
        while distance > self.viewport().columns * self.scale * 2 / 3:
            self.scale *= 2
        self.centre = occurrence.later - distance // 2
        self.select(occurrence.later)

    def select(self, event: EventId) -> None:
        self.cursor = max(min(event, self._index.last_event), 1)
        view = self.viewport()
        if not view.first <= self.cursor <= view.last:
            self.centre = self.cursor
        self.show(self._write)
        self.at_cursor.show(self._write_event)

    def _shift(self, centre: EventId) -> None:
        """Moves the view, and takes the cursor along only as far as it must."""
        self.centre = centre
        view = self.viewport()
        self.select(max(min(self.cursor, view.last), view.first))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._shapes) if action == "step" else bool(self._index.last_event)

    def action_move(self, direction: int) -> None:
        self._select_kept(self.cursor + direction * ceil(self.scale), direction > 0)

    def _select_kept(self, event: EventId, forward: bool) -> None:
        """Steps over what a trimmed trace has dropped."""
        lookup = self._index.lookup
        self.select(lookup.nearest(event, forward) or lookup.nearest(event, not forward) or event)

    def action_pan(self, direction: float) -> None:
        view = self.viewport()
        self._shift(view.middle + round(direction * view.columns * view.scale / 2))

    def action_end(self, forward: bool) -> None:
        self.centre = self._index.last_event if forward else 1
        self._select_kept(self.centre, not forward)

    def action_zoom(self, direction: int) -> None:
        shows_all = self.viewport().columns * self.scale >= self._index.last_event
        if direction < 0 or not shows_all:
            self.scale = max(self.scale * Fraction(2) ** direction, _CLOSEST)
        self.centre = self.cursor
        self.select(self.cursor)

    def action_fit(self) -> None:
        self.scale = _CLOSEST
        while self.viewport().columns * self.scale < self._index.last_event:
            self.scale *= 2
        self.select(self.cursor)

    def action_step(self, forward: bool) -> None:
        if occurrence := self._index.step(self._shapes, self.cursor, forward):
            self._look_at(occurrence)
        else:
            self.notify(f"No {'later' if forward else 'earlier'} occurrence.", timeout=2)

    def action_open(self) -> None:
        writer = partial(event_page, self._model, self.cursor, True)
        self.app.push_screen(PageDialog(self._model, f"Event #{self.cursor}", writer))

    def action_go_to(self) -> None:
        def go(event: EventId | None) -> None:
            if event is not None:
                self.select(event)

        self.app.push_screen(GoToDialog(self._index.last_event), go)

    def on_click(self, event: events.Click) -> None:
        if self._index.last_event and event.x >= self._label_width:
            self.select(self.viewport().event(event.x - self._label_width))
            if event.chain == 2:
                self.action_open()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._dragged_from = event.x, self.viewport().middle

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and self._dragged_from:
            column, centre = self._dragged_from
            self._shift(centre + floor((column - event.x) * self.scale))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1)

    def _wheel(self, event: events.MouseEvent, direction: int) -> None:
        event.stop()
        if event.ctrl:
            self.action_zoom(direction)
        else:
            self.action_pan(direction / 4)
