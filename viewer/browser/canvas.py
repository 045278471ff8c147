"""A grid of styled characters, each one cell wide. No name from a trace goes into it."""

from itertools import groupby
from operator import itemgetter

from textual.content import Content


class Canvas:
    def __init__(self, width: int) -> None:
        self.width = width
        self.rows: list[list[tuple[str, str]]] = []

    def add_rows(self, count: int) -> range:
        self.rows += [[(" ", "")] * self.width for _ in range(count)]
        return range(len(self.rows) - count, len(self.rows))

    def put(self, row: int, column: int, text: str, style: str = "") -> None:
        """Writes text from that column on, clipped at both edges."""
        for at in range(max(column, 0), min(column + len(text), self.width)):
            self.rows[row][at] = (text[at - column], style)

    def is_free(self, row: int, column: int, length: int = 1, blank: str = " ") -> bool:
        cells = self.rows[row][max(column, 0) : column + length]
        return column >= 0 and len(cells) == length and all(glyph in blank for glyph, _ in cells)

    def restyle(self, row: int, column: int, style: str) -> None:
        if 0 <= column < self.width:
            glyph, old = self.rows[row][column]
            self.rows[row][column] = (glyph, f"{old} {style}".strip())

    def line(self, row: int) -> Content:
        runs = groupby(self.rows[row], itemgetter(1))
        return Content.assemble(*(("".join(map(itemgetter(0), run)), style) for style, run in runs))
