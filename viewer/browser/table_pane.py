"""A table above the details of its selected row."""

from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import DataTable

from .page import Page


class RowTable(DataTable[Text]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "select_cursor", "Timeline"),
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("home", "scroll_top", show=False),
        Binding("end", "scroll_bottom", show=False),
    ]


class TablePane(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pagedown", "page(True)", show=False, priority=True),
        Binding("pageup", "page(False)", show=False, priority=True),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table = RowTable(cursor_type="row", cursor_foreground_priority="css")
        self._details = Page()
        self._scroller = VerticalScroll(self._details)

    def _fitted_columns(self, titles: list[Text], rows: list[list[Text]]) -> list[tuple[Text, int]]:
        """Each title with its width. The last column is cut to the width that the others leave."""
        widths = [max(cell.cell_len for cell in cells) for cells in zip(titles, *rows, strict=True)]
        room = self.app.size.width - sum(widths[:-1]) - 2 * len(widths) - 1
        widths[-1] = max(room, titles[-1].cell_len)
        for cells in rows:
            cells[-1].truncate(widths[-1], overflow="ellipsis")
        return list(zip(titles, widths, strict=True))

    def _replace_table(self, columns: list[tuple[Text, int]], rows: list[list[Text]]) -> None:
        self._table.clear(columns=True)
        for title, width in columns:
            self._table.add_column(title, width=width)
        self._table.add_rows(rows)

    def action_page(self, forward: bool) -> None:
        rows = max(self._scroller.size.height - 2, 1)
        self._scroller.scroll_relative(y=rows if forward else -rows, animate=False)
