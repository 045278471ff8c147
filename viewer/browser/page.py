"""Styled lines. Text goes in only through `plain`, so that no name is ever read as markup."""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest

from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from ..console.plain import printable

BAD = "$text-error"
GOOD = "$text-success"
DOUBT = "$text-warning"
QUEUED = "$text-primary"
MUTED = "$foreground 65%"
FAINT = "$foreground 35%"
VERDICT_STYLES = {"clean": GOOD, "hazards": BAD, "inconclusive": DOUBT}

BLANK = Content("")
LABEL_WIDTH = 11
_NARROWEST = 30

Writer = Callable[[int], Iterable[Content]]
"""Gives lines for a width."""


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text), style) if style else Content(printable(text))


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


def heading(title: str, width: int) -> Iterator[Content]:
    yield BLANK
    yield joined(plain(f"{title} ", "bold"), plain("─" * (width - len(title) - 1), FAINT))


def side_by_side(left: Writer, right: Writer, width: int) -> Iterator[Content]:
    half = (width - 3) // 2
    for one, other in zip_longest(left(half), right(half), fillvalue=BLANK):
        yield joined(fitted(one, half), plain("   "), other)


class Page(Widget):
    """Lines that are written again whenever the width changes. Only those in sight are styled."""

    DEFAULT_CSS = "Page { height: auto; }"
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._writer: Writer | None = None
        self._written: tuple[int, list[Content]] | None = None
        self._rich_styles: dict[str, Style] = {}

    def show(self, writer: Writer) -> None:
        before, self._writer, self._written = self._written, writer, None
        same_height = before and self.size and len(self.lines(before[0])) == len(before[1])
        if not same_height:
            self.clear_cached_dimensions()
        self.refresh(layout=not same_height)

    def lines(self, width: int) -> list[Content]:
        if self._written is None or self._written[0] != width:
            self._written = (
                width,
                list(self._writer(max(width, _NARROWEST)) if self._writer else ()),
            )
        return self._written[1]

    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        return len(self.lines(width))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._rich_styles = {}

    def render_line(self, y: int) -> Strip:
        """Spans from `plain` and `joined` are in order and never overlap."""
        width = self.size.width
        lines = self.lines(width)
        line = fitted(lines[y] if y < len(lines) else BLANK, width)
        text, segments, done = line.plain, [], 0
        for start, end, style in line.spans:
            segments.append(Segment(text[done:start], self._rich_style("")))
            segments.append(Segment(text[start:end], self._rich_style(str(style))))
            done = end
        segments.append(Segment(text[done:], self._rich_style("")))
        return Strip([segment for segment in segments if segment.text], width)

    def _rich_style(self, style: str) -> Style:
        if style not in self._rich_styles:
            resolved = self.visual_style + self.app.stylesheet.parse_style(style)
            self._rich_styles[style] = resolved.rich_style
        return self._rich_styles[style]
