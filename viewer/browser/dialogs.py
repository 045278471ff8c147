"""The windows that open over the browser."""

import os
from collections.abc import Iterator
from typing import ClassVar, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Label

from ...sanitizer.findings.advice import summary
from ...sanitizer.findings.grouping import GroupedFinding
from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import EventId
from ..console.plain import counted
from .colours import BAD, MUTED
from .model import Model
from .page import Page, Writer, field, heading, plain, rule
from .status import Status

Answer = TypeVar("Answer")

_KEYS = {
    "Everywhere": {
        "1 2 3 4": "Findings, timeline, run, waits",
        "c": "Copy the finding as Markdown; elsewhere, the whole report or audit",
        "a": "Accept the finding into a suppressions file",
        "t": "Dark or light",
        "? q": "This help; quit",
    },
    "Findings": {
        "↑ ↓ j k": "Select a finding",
        "PgUp PgDn": "Scroll its details; so do the arrows after Tab",
        "Enter": "Show it on the timeline",
        "s S": "Sort by the next column; reverse. Or click a column's title",
        "/ Esc": "Filter; clear. Words are matched anywhere, or in one field: "
        "kind:war certainty:possible tensor:mask queue:SIM0",
    },
    "Waits": {
        "↑ ↓ j k": "Select a call site; PgUp and PgDn scroll its details",
        "Enter": "Show its first call on the timeline",
    },
    "Timeline": {
        "← → h l": "Move the cursor. Or click",
        "[ ]": "Pan. Or Shift with an arrow, the wheel, or drag",
        "+ - 0": "Zoom in, out, to the whole trace. Or Ctrl with the wheel",
        "n p": "The finding's next and previous occurrence",
        "Enter": "Open the event. Or double-click",
        "g Home End": "Go to an event's number, the first, the last",
    },
    "Reading the timeline": {
        "●━━┫": "An operation is pending, until the host has waited for it",
        "●━━▶": "The trace has no wait for it that returned",
        "░": "Events that --max-size has dropped",
        "↓ ■ ▼ ·": "The host submits work, accesses memory, stores directly, makes another call",
        "◇ ◆": "The host enters a wait; a wait has ordered something",
        "▲│ │▼": "An edge, from the queue that is waited for to the one who waits",
        "✗ △┊": "A conflict of this finding, and the edge that is missing",
    },
}


def help_page(width: int) -> Iterator[Content]:
    for number, (title, keys) in enumerate(_KEYS.items()):
        yield from heading(title, width) if number else [rule(title, width)]
        for key, meaning in keys.items():
            yield from field(key, meaning, width, indent=12)


class Dialog(ModalScreen[Answer | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Close")]

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss(None)


class PageDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,enter,question_mark", "dismiss", "Close")]

    def __init__(self, model: Model, title: str, writer: Writer) -> None:
        super().__init__()
        self._status = Status(model)
        self._window = VerticalScroll(Page(writer), classes="window tall")
        self._window.border_title, self._window.border_subtitle = title, "Esc closes"

    def compose(self) -> ComposeResult:
        yield from (self._status, self._window)


class GoToDialog(Dialog[EventId]):
    def __init__(self, last: EventId) -> None:
        super().__init__()
        self._last = last

    def compose(self) -> ComposeResult:
        with Vertical(classes="window") as window:
            window.border_title, window.border_subtitle = "Go to event", "Esc cancels"
            yield Input(placeholder=f"1 to {self._last}", restrict=r"#?[0-9,]{0,24}", compact=True)

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        digits = "".join(filter(str.isdigit, submitted.value))
        self.dismiss(int(digits) if digits else None)


class AcceptDialog(Dialog[str]):
    """Writes a suppression, and answers with its file. After an error it stays open."""

    def __init__(self, model: Model, finding: GroupedFinding) -> None:
        super().__init__()
        self._model = model
        self._finding = finding

    def compose(self) -> ComposeResult:
        finding = self._finding
        alike = "from the same callers" if finding.example.later.stack else "on the same tensors"
        scope = f"This accepts its {counted(finding.count, 'conflict')}, and later ones {alike}."
        with Vertical(classes="window") as window:
            window.border_title = f"Accept {finding.kind} {finding.name}"
            yield Label(plain(summary(finding)))
            yield Label(plain(scope, MUTED))
            yield Label("Why is it harmless?", classes="prompt")
            yield Input(id="reason", compact=True)
            yield Label("Suppressions file", classes="prompt")
            yield Input(self._model.accepted_file, id="file", compact=True)
            yield Label(id="problem")
            with Horizontal():
                yield Button("Accept", "primary", id="accept", compact=True)
                yield Button("Cancel", id="cancel", compact=True)

    @on(Button.Pressed, "#cancel")
    def _cancel(self) -> None:
        self.dismiss(None)

    @on(Input.Submitted)
    @on(Button.Pressed, "#accept")
    def _accept(self) -> None:
        reason, file = (self.query_one(name, Input).value for name in ("#reason", "#file"))
        file = os.path.expanduser(file.strip()) or self._model.accepted_file
        try:
            self._model.accept(self._finding, reason, file)
        except HazardTraceError as error:
            self.query_one("#problem", Label).update(plain(str(error), BAD))
        else:
            self.dismiss(file)
