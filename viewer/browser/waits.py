"""The call sites of the waits, by status. They are audited on a thread, when first shown."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widgets import DataTable
from textual.worker import WorkerCancelled, get_current_worker

from ...sanitizer.findings.callers import brief_name
from ...sanitizer.waits.result import Audit, AuditedWait, WaitStatus
from ...tracer.errors import HazardTraceError
from ...tracer.progress import Progress
from ...tracer.trace.reader import open_trace
from ..console.plain import printable
from ..reports import waits as report
from .colours import BAD, DOUBT, GOOD, MUTED, QUEUED
from .details import stack_lines
from .model import Model
from .page import Page, field, heading, joined, plain
from .table_pane import TablePane

_COLUMNS = ("status", "id", "calls", "/launch", "host time", "called by")
_STYLES = {
    WaitStatus.IDLE: GOOD,
    WaitStatus.REMOVABLE: GOOD,
    WaitStatus.COVERED: QUEUED,
    WaitStatus.UNPROVEN: DOUBT,
    WaitStatus.NEEDED: BAD,
}
_INDENT = 12


class _AuditProgress(Progress):
    """Keeps the share that is done for the screen to read, and stops a cancelled audit."""

    share = 0.0

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        if get_current_worker().is_cancelled:
            raise WorkerCancelled
        self.share = done / max(total, 1)


class WaitsPane(TablePane):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("4", "app.tab('waits')", show=False)]

    class Audited(Message):
        def __init__(self, outcome: Audit | Exception) -> None:
            super().__init__()
            self.outcome = outcome

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._summary = Page(id="outcome")
        self._progress: _AuditProgress | None = None
        """Of the audit that is under way."""
        self.audit: Audit | None = None

    @property
    def selected(self) -> AuditedWait | None:
        return self.audit.waits[self._table.cursor_row] if self.audit and self.audit.waits else None

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._table, self._scroller)

    def on_mount(self) -> None:
        self._ticker = self.set_interval(0.25, self._show_progress, pause=True)
        self.app.theme_changed_signal.subscribe(self, lambda _: self.call_next(self._fill))

    def open(self) -> None:
        """Starts an audit, unless there is one of the whole run, or one is under way."""
        if not self._progress and (not self.audit or self.audit.result.analysis.running):
            self._progress = _AuditProgress()
            self._show_progress()
            self._ticker.resume()
            self.run_worker(partial(self._run_audit, self._progress), thread=True)

    def _run_audit(self, progress: Progress) -> None:
        from ...sanitizer.waits.audit import audit_waits

        try:
            with open_trace(self._model.index.lookup.path) as trace:
                self.post_message(self.Audited(audit_waits(trace, progress)))
        except WorkerCancelled:
            pass
        except Exception as error:
            self.post_message(self.Audited(error))

    def _show_progress(self) -> None:
        if self._progress:
            self._say(f"Auditing the waits: {self._progress.share:.0%}", MUTED)

    def _say(self, text: str, style: str) -> None:
        self._summary.show(partial(field, "", text, style=style, indent=0))

    @on(Audited)
    def _take(self, message: Audited) -> None:
        self._progress = None
        self._ticker.pause()
        if isinstance(message.outcome, HazardTraceError):
            self._say(f"The waits cannot be audited: {message.outcome}", BAD)
        elif isinstance(message.outcome, Exception):
            raise message.outcome
        else:
            self.audit = audit = message.outcome
            outcome = report.describe_outcome(audit)
            again = " That is so far: 4 audits again." * audit.result.analysis.running
            self._say(f"{outcome[0].upper()}{outcome[1:]}.{again}", "bold")
            self._fill()

    @on(events.Resize)
    def _fill(self) -> None:
        if audit := self.audit:
            row, rows = self._table.cursor_row, [self._cells(one, audit) for one in audit.waits]
            self._replace_table(self._fitted_columns(list(map(Text, _COLUMNS)), rows), rows)
            self._table.move_cursor(row=row)
            self._show_selected()

    def _cells(self, wait: AuditedWait, audit: Audit) -> list[Text]:
        colour = self.app.theme_variables[_STYLES[wait.status].removeprefix("$")]
        rate, time = report.describe_rate(wait, audit), report.describe_time(wait.seconds)
        return [
            Text(wait.status, colour),
            Text(wait.id),
            *(Text(figure, justify="right") for figure in (f"{wait.count:,}", rate, time)),
            Text(printable(brief_name(wait.frame) if wait.frame else wait.function)),
        ]

    @on(DataTable.RowHighlighted)
    def _show_selected(self) -> None:
        if audit := self.audit:
            number = self._table.cursor_row + 1 if audit.waits else 0
            self._scroller.border_title = f"{number:,} of {len(audit.waits):,}"
            self._details.show(partial(_page, self.selected, audit))
            self._scroller.scroll_home(animate=False)


def _page(wait: AuditedWait | None, audit: Audit, width: int) -> Iterator[Content]:
    if wait:
        status = plain(wait.status.ljust(_INDENT), f"bold {_STYLES[wait.status]}")
        yield joined(status, plain(report.describe_cost(wait, audit)))
        for label, text in report.wait_facts(wait):
            yield from field(label, text, width, "" if label else MUTED, _INDENT)
    yield from heading("The audit", width)
    for label, text in report.audit_facts(audit):
        yield from field(label, text, width, indent=_INDENT)
    if wait and wait.stack:
        yield from heading(f"Its first call, #{wait.event.id}", width)
        yield from stack_lines(wait.stack)
