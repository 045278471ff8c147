"""Leaves out the steps of a loop that can conclude nothing new, and counts them instead.

One step is analysed as the model. If it leaves the detector's state as it found it, one period on,
then the detector is given a shorter run of the same program: the next steps are left out. The
events before those stand in for the last of them, until the steps that follow have replaced every
stand-in. Then the state is the true one again, and so is each event that it names.
"""

from typing import NamedTuple

from ...tracer.trace.events import Event, EventId
from ...tracer.trace.folds import Folds, Loop
from ..core.order import Observer
from ..core.state import Comparisons, State

FEWEST_STEPS = 4
"""Fewer are not worth a try: one is the model, and at least one more has to be analysed."""
_LARGEST_RING = 16
_MOST_FAILURES = 12


class Skip(NamedTuple):
    """The steps that are left out, and that directly follow the model."""

    first: EventId
    period: int
    steps: int
    oldest: EventId
    """From this event on, what the model refers to moves with each step. Older ones stay."""
    restored_by: EventId
    """The event after which nothing is a stand-in."""

    @property
    def size(self) -> int:
        return self.steps * self.period

    def as_shortened(self, event: Event) -> Event:
        """A later event, with a stand-in for a related one that is left out."""
        if event.related and event.related < self.first + self.size:
            return event._replace(related=event.related - self.size)
        return event


class LoopObserver(Observer):
    """One that does without being told of each step. For any other, no step is left out."""

    def describe(self, state: State) -> None:
        """Adds what it remembers of earlier events."""

    def begin_model(self) -> None:
        """The next step may be repeated."""

    def begin_skip(self, skip: Skip) -> None:
        """The model is over, and is repeated. What follows may name stand-ins."""

    def end_skip(self) -> None:
        """There are no stand-ins any more, or the step was no model."""


class SkipPlanner:
    """Says when to try a step as a model, and what can then be left out."""

    def __init__(self, folds: Folds) -> None:
        self._folds = folds
        self.next_try: EventId = 0
        """The model is the step after this event, at the earliest."""
        self._loop: Loop | None = None
        self._period = self._failures = 0

    def period_to_try(self, loop: Loop) -> int:
        """Takes what is ahead of a loop, from the last analysed event. 0 if that is too little."""
        if self._loop and loop.continues(self._loop):
            self._loop = loop._replace(first=self._loop.first)
        else:
            self._loop, self._period, self._failures = loop, loop.period, 0
        if loop.last - loop.first >= FEWEST_STEPS * self._period:
            return self._period
        self.next_try = loop.last + 1
        return 0

    def plan(
        self, model: EventId, before: State, after: State, compared: Comparisons
    ) -> Skip | None:
        """Takes the first event of the step that was tried, and the states around it."""
        assert self._loop
        loop, period, first = self._loop, self._period, model + self._period
        oldest, skip = before.moves_to(after, period, model - loop.longest_distance), None
        if oldest is not None and oldest >= loop.first:
            last = self._last_steady(loop._replace(first=oldest), period, compared)
            to_restore = (model - oldest + loop.longest_distance) // period + 1
            if (steps := (last + 1 - first) // period - to_restore) > 0:
                skip = Skip(first, period, steps, oldest, first + (steps + to_restore) * period - 1)
            else:
                self._period = self._period_of_offsets(loop._replace(first=first), compared)
        # Tries that fail get rarer, and take a small part of the time however large the state is.
        self._failures = 0 if skip else min(self._failures + 1, _MOST_FAILURES)
        pause = period * (2**self._failures // 4)
        self.next_try = max(min(first - 1 + pause, loop.last), model + len(before))
        return skip

    def _period_of_offsets(self, loop: Loop, compared: Comparisons) -> int:
        """Where steps take turns at the slots of a ring, only a whole round repeats."""
        for period in range(loop.period, (_LARGEST_RING + 1) * loop.period, loop.period):
            sample = loop._replace(last=min(loop.last, loop.first + FEWEST_STEPS * period))
            if self._last_steady(sample, period, compared) == loop.first + FEWEST_STEPS * period:
                return period
        return loop.period

    def _last_steady(self, loop: Loop, period: int, compared: Comparisons) -> EventId:
        buffers = {buffer.id for buffer in compared.buffers}
        return self._folds.last_steady(loop, period, buffers, compared.rows)
