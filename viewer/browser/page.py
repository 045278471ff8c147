"""Styled lines. Text goes in only through `plain`, so that no name is ever read as markup."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest

from rich.segment import Segment
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from ..console.plain import printable
from .colours import FAINT, MUTED

BLANK = Content("")
LABEL_WIDTH = 11
_NARROWEST = 30

Writer = Callable[[int], Iterable[Content]]
"""A function from a width to the lines that fit it."""


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text), style)


def joined(*parts: Content) -> Content:
    return Content("").join(parts)


def fitted(line: Content, width: int) -> Content:
    return line.truncate(max(width, 1), ellipsis=True, pad=True)


def field(
    label: str, text: str, width: int, style: str = "", indent: int = LABEL_WIDTH
) -> Iterator[Content]:
    """A label, and beside it text that wraps."""
    lines = textwrap.wrap(printable(text), max(width - indent, 10), break_on_hyphens=False)
    for number, line in enumerate(lines):
        yield joined(plain(("" if number else label).ljust(indent), MUTED), plain(line, style))


def rule(title: str, width: int) -> Content:
    return joined(plain(f"{title} ", "bold"), plain("─" * (width - len(title) - 1), FAINT))


def heading(title: str, width: int) -> tuple[Content, Content]:
    return BLANK, rule(title, width)


def side_by_side(left: Writer, right: Writer, width: int) -> Iterator[Content]:
    half = (width - 3) // 2
    for one, other in zip_longest(left(half), right(half), fillvalue=BLANK):
        yield joined(fitted(one, half), plain("   "), other)


class Page(Widget):
    """Lines that are written again whenever the width changes. Only those in sight are styled."""

    DEFAULT_CSS = "Page { height: auto; }"
    ALLOW_SELECT = False

    def __init__(self, writer: Writer = lambda width: (), id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._writer = writer
        self._written: tuple[int, list[Content]] | None = None

    def show(self, writer: Writer) -> None:
        """Replaces the lines. The screen is laid out again only if their number changes."""
        before, self._writer, self._written = self._written, writer, None
        same_height = before and self.size and len(self.lines(before[0])) == len(before[1])
        if not same_height:
            self.clear_cached_dimensions()
        self.refresh(layout=not same_height)

    def lines(self, width: int) -> list[Content]:
        if self._written is None or self._written[0] != width:
            self._written = width, list(self._writer(max(width, _NARROWEST)))
        return self._written[1]

    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        return len(self.lines(width))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        lines = self.lines(width)
        line = fitted(lines[y] if y < len(lines) else BLANK, width)
        runs = line.render(self.visual_style, "", self.app.stylesheet.parse_style)
        return Strip([Segment(text, style.rich_style) for text, style in runs], width)
