"""The table of findings with its filter, above the selected one's details."""

from functools import partial
from itertools import product
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.widgets import DataTable, Input

from ...sanitizer.findings.grouping import GroupedFinding
from ..console.plain import printable
from ..reports import wording
from .colours import MUTED
from .details import finding_page
from .model import Model
from .page import plain
from .table_pane import TablePane

_COLUMNS = ("id", "kind", "certainty", "conflicts", "queue", "tensor")
_MOST_TENSORS = 8
_WIDEST_QUEUES = 20
_FINGERPRINT_DIGITS = 6
"""How many digits of the fingerprint follow an id that is shared."""


class FindingsPane(TablePane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", "Filter"),
        Binding("s", "sort", "Sort"),
        Binding("S", "reverse", show=False),
        Binding("escape", "clear", show=False),
    ]

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._column: str | None = None
        self._descending = False
        self._filled_for = 0
        self._columns: list[tuple[Text, int]] = []
        self._filter = Input(
            placeholder="Filter: words, or kind: certainty: tensor: queue:", compact=True
        )
        self.shown: list[GroupedFinding] = []
        self.selected: GroupedFinding | None = None

    def compose(self) -> ComposeResult:
        self._filter.display = False
        yield from (self._filter, self._table, self._scroller)

    def on_mount(self) -> None:
        self.reload()
        self.app.theme_changed_signal.subscribe(self, lambda _: self.call_next(self.reload))

    @on(Input.Changed)
    def reload(self) -> None:
        """Fills the table again. The selection stays on its finding, or else in its row."""
        self._filled_for = self.app.size.width
        table, before = self._table, [finding.fingerprint for finding in self.shown]
        kept = before[table.cursor_row] if table.cursor_row < len(before) else None
        self.shown = self._model.select(self._filter.value, self._column, self._descending)
        rows = (number for number, one in enumerate(self.shown) if one.fingerprint == kept)
        row = next(rows, min(table.cursor_row, max(len(self.shown) - 1, 0)))
        with table.prevent(DataTable.RowHighlighted):
            self._fill([self._cells(finding) for finding in self.shown])
            if row != table.cursor_row:
                table.move_cursor(row=row)
        self._select(row)

    def _fill(self, rows: list[list[Text]]) -> None:
        arrow = "▼" if self._descending else "▲"
        titles = [Text(name + arrow * (name == self._column)) for name in _COLUMNS]
        columns = self._fitted_columns(titles, rows)
        if (columns, len(rows)) == (self._columns, self._table.row_count):
            self._change_cells(rows)
            return
        self._columns = columns
        self._replace_table(columns, rows)

    def _change_cells(self, rows: list[list[Text]]) -> None:
        """Updates the table in place, which keeps it scrolled while a trace is followed."""
        for row, column in product(range(len(rows)), range(len(_COLUMNS))):
            old, new = self._table.get_cell_at(Coordinate(row, column)), rows[row][column]
            if (old, old.style) != (new, new.style):
                self._table.update_cell_at(Coordinate(row, column), new)

    def on_resize(self) -> None:
        if self._filled_for != self.app.size.width:
            self.reload()

    def _cells(self, finding: GroupedFinding) -> list[Text]:
        fails = self._model.result.gate.fails(finding)
        colour = self.app.theme_variables["text-error" if fails else "text-warning"]
        first, *others = self._model.queues_of(finding)
        queues = Text(printable(first) + f" +{len(others)}" * bool(others))
        queues.truncate(_WIDEST_QUEUES, overflow="ellipsis")
        suffix = f" {finding.fingerprint[:_FINGERPRINT_DIGITS]}" if finding.namesakes else ""
        return [
            Text.assemble(("✗ " if fails else "○ ", colour), finding.id, (suffix, "dim")),
            Text(finding.kind, colour),
            Text(finding.certainty),
            Text(f"{finding.count:,}", justify="right"),
            queues,
            Text(printable(wording.abridge(list(finding.tensors), _MOST_TENSORS))),
        ]

    def _select(self, row: int) -> None:
        before = self.selected
        self.selected = finding = self.shown[row] if row < len(self.shown) else None
        total = len(self._model.result.findings)
        hidden = f" ({total - len(self.shown):,} filtered out)" * (total > len(self.shown))
        self._scroller.border_title = f"{row + bool(finding):,} of {len(self.shown):,}{hidden}"
        if finding:
            self._details.show(partial(finding_page, self._model, finding))
        else:
            why = "No finding matches. Esc clears the filter." if total else "No findings."
            self._details.show(lambda width: [plain(why, MUTED)])
        if (finding and finding.fingerprint) != (before and before.fingerprint):
            self._scroller.scroll_home(animate=False)
        if (finding is None) != (before is None):
            self.app.refresh_bindings()

    def on_data_table_row_highlighted(self) -> None:
        row = self._table.cursor_row
        if self.shown and self.shown[row] is not self.selected:
            self._select(row)

    def on_data_table_header_selected(self, selected: DataTable.HeaderSelected) -> None:
        if _COLUMNS[selected.column_index] == self._column:
            self.action_reverse()
        else:
            self._sort_by(_COLUMNS[selected.column_index])

    def on_input_submitted(self) -> None:
        self._table.focus()
        self._filter.display = bool(self._filter.value)

    def action_filter(self) -> None:
        self._filter.display = True
        self.screen.set_focus(self._filter)

    def action_clear(self) -> None:
        self._filter.value = ""
        self.on_input_submitted()

    def action_sort(self) -> None:
        order = [None, *_COLUMNS]
        self._sort_by(order[(order.index(self._column) + 1) % len(order)])

    def action_reverse(self) -> None:
        self._column, self._descending = self._column or "conflicts", not self._descending
        self.reload()

    def _sort_by(self, column: str | None) -> None:
        self._column, self._descending = column, column == "conflicts"
        self.reload()
