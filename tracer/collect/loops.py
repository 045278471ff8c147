"""Recognises the steps that a process repeats, so that each is stored and analysed only once.

Events that are alike get the same character, and a process is then a text in which to look for
repeats. Alike means equal but for the time, the picked rows and offsets other than 0.
"""

from array import array
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count, repeat
from operator import itemgetter, ne
from typing import Any, NamedTuple

from ..trace.events import EventColumns, EventId
from ..trace.folds import Fold, FoldedEvents, related_events
from ..trace.schema import DETAILS, FOOTPRINT_DETAIL, LARGEST_FOLD, LONGEST_STEP
from ..trace.writer import Store

FEWEST_REPEATED = 64
"""So many events, and a whole step, must have been repeated before a step counts as a loop's."""
WINDOW = 32
"""How many of the latest events are looked for among the earlier ones, and how often."""
_KNOWN_STEPS = 8
_MOST_SYMBOLS = 1 << 15
_TIME_BITS = 32
_SYMBOL = itemgetter(len(DETAILS) + 1)

Part = EventColumns | FoldedEvents
Shape = tuple[Any, ...]
"""An event without its time and its rows: a `StepRow`, and then its symbol."""


class Events(NamedTuple):
    """Adjacent events, column by column."""

    first: EventId
    shapes: list[Shape]
    times: "array[int]"
    time_origin: int
    rows: dict[int, str]
    """By place. Few events have any."""

    def at(self, places: Sequence[int]) -> EventColumns:
        first, shapes, times, origin, rows = self
        *details, distances, _ = zip(*[shapes[place] for place in places], strict=True)
        ids = [first + place for place in places]
        return [
            ids,
            *details,
            [times[place] - origin for place in places],
            related_events(ids, distances),
            list(map(rows.get, places)) if rows else [None] * len(ids),
        ]


@dataclass(eq=False)
class _LoopStep:
    shapes: list[Shape]
    text: str
    id: int = 0
    """0 until it is stored."""

    def find(self, text: str) -> int | None:
        """The phase that follows the text, if that occurs in the loop."""
        start = (self.text * (len(text) // len(self.text) + 2)).find(text)
        return None if start < 0 else (start + len(text)) % len(self.text)

    def repeated(self, text: str, start: int, phase: int) -> int:
        """How many characters from `start` on go on with the loop."""
        period, size, leap = len(self.text), 0, WINDOW
        while leap and start + size < len(text):
            found = text[start + size : start + size + leap]
            loop = self.text * (leap // period + 2)
            if loop.startswith(found, (phase + size) % period):
                size, leap = size + len(found), 2 * leap
            else:
                leap //= 4 if leap >= 4 else 2
        return size


class LoopFinder:
    """Takes one process's events in order. After a hole or a trim, make a new one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._symbols: dict[Hashable, str] = {}
        self._history: list[Shape] = []
        self._text = ""
        self._known: deque[_LoopStep] = deque(maxlen=_KNOWN_STEPS)
        self._expected: tuple[_LoopStep, int] | None = None
        """The step and the phase that the next event would go on with."""

    @property
    def is_full(self) -> bool:
        """Whether it has met so many kinds of event that a new one should take over."""
        return len(self._symbols) > _MOST_SYMBOLS

    def symbol(self, likeness: Hashable) -> str:
        """Takes what an event shares with all those that are like it."""
        return self._symbols.setdefault(likeness, chr(len(self._symbols)))

    def divide(self, events: Events) -> Iterator[Part]:
        """The events in order, those that repeat a step apart from those that do not."""
        known, total = len(self._text), len(events.shapes)
        self._text += "".join(map(_SYMBOL, events.shapes))
        self._history += events.shapes
        done = place = 0
        while place < total:
            size = self._repeated(known + place)
            if self._expected and size >= min(WINDOW, total - place):
                step, phase = self._expected
                if done < place:
                    yield events.at(range(done, place))
                yield self._fold(events, range(place, place + size), step, phase)
                done = place = place + size
                self._expected = step, (phase + size) % len(step.text)
            else:
                place = min(place + WINDOW, total)
                self._expected = self._recognise(known + place)
        if done < total:
            yield events.at(range(done, total))
        self._text = self._text[-2 * LONGEST_STEP :]
        del self._history[: -2 * LONGEST_STEP]

    def _repeated(self, start: int) -> int:
        if self._expected is None:
            return 0
        step, phase = self._expected
        return step.repeated(self._text, start, phase)

    def _recognise(self, end: int) -> tuple[_LoopStep, int] | None:
        """The loop that the events up to there are in, as far as they tell."""
        if end < WINDOW:
            return None
        period = self._period(end)
        latest = self._text[end - max(period, WINDOW) : end]
        for step in self._known:
            if period in (0, len(step.text)) and (phase := step.find(latest)) is not None:
                return step, phase
        if not period:
            return None
        self._known.appendleft(_LoopStep(self._history[end - period : end], latest[-period:]))
        return self._known[0], 0

    def _period(self, end: int) -> int:
        """How far back the latest events last occurred, if all since is a repeat. Otherwise 0."""
        text, start = self._text, end - WINDOW
        before = text.rfind(text[start:end], max(start - LONGEST_STEP, 0), end - 1)
        period = start - before
        start = end - max(period, FEWEST_REPEATED)
        if before < 0 or start < period:
            return 0
        return period if text.startswith(text[start:end], start - period) else 0

    def _fold(self, events: Events, places: range, step: _LoopStep, phase: int) -> FoldedEvents:
        step.id = step.id or self._store.add_step([shape[:-1] for shape in step.shapes])
        period, first, shapes = len(step.shapes), events.first, events.shapes
        heads, folds = [], []
        for place, epoch, times in _pack_times(events.times, places):
            heads.append(place)
            in_step = step.id, period, (phase + place - places.start) % period
            base = (epoch << _TIME_BITS) - events.time_origin
            folds.append(Fold(first + place, len(times), *in_step, base, times.tobytes()))
        varied = {*_unusual(shapes, places, step, phase), *filter(places.__contains__, events.rows)}
        rows = events.rows.get
        variations = [(first + at, shapes[at][FOOTPRINT_DETAIL], rows(at)) for at in sorted(varied)]
        return FoldedEvents(events.at(heads), folds, variations)


def _unusual(shapes: list[Shape], places: range, step: _LoopStep, phase: int) -> Iterator[int]:
    """The places whose shape is like the step's, but not the same. Most columns have none."""
    period = len(step.shapes)
    for start in places[:period]:
        usual = step.shapes[(phase + start - places.start) % period]
        column = shapes[start : places.stop : period]
        if column[0] != usual or column.count(column[0]) < len(column):
            yield from compress(count(start, period), map(ne, column, repeat(usual)))


def _pack_times(times: "array[int]", places: range) -> Iterator[tuple[int, int, "array[int]"]]:
    """Cuts the places into folds. Yields the start, the times' upper half, and the lower halves."""
    halves = array("I", times[places.start : places.stop].tobytes())
    lower, upper, start = halves[::2], halves[1::2], 0
    while start < len(places):
        epochs = upper[start : start + LARGEST_FOLD]
        size = len(epochs)
        if epochs != epochs[:1] * size:
            size = next(place for place, epoch in enumerate(epochs) if epoch != epochs[0])
        yield places[start], times[places[start]] >> _TIME_BITS, lower[start : start + size]
        start += size
