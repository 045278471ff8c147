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


def plan_skip(
    folds: Folds, loop: Loop, model: EventId, states: tuple[State, State], compared: Comparisons
) -> Skip | None:
    """`model` is the first event of a step, with the states before and after it."""
    before, after = states
    oldest = before.moves_to(after, loop.period, model - loop.longest_distance)
    if oldest is None or oldest < loop.first:
        return None
    # A buffer without a size is one whose offsets are addresses.
    by_address = any(buffer.size is None for buffer in compared.buffers)
    last = folds.last_steady(loop._replace(first=oldest), by_address, compared.rows)
    first = model + loop.period
    to_restore = (model - oldest + loop.longest_distance) // loop.period + 1
    steps = (last + 1 - first) // loop.period - to_restore
    restored_by = first + (steps + to_restore) * loop.period - 1
    return Skip(first, loop.period, steps, oldest, restored_by) if steps > 0 else None
