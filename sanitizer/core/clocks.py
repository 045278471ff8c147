"""Happens-before, as vector clocks."""

from typing import NamedTuple

from ...tracer.trace.events import Event, EventId, Queue

Clock = dict[Queue, EventId]
"""For each queue, its newest operation that is ordered before the clock's owner."""


def join(clock: Clock, other: Clock) -> bool:
    """Returns whether `clock` advanced."""
    advanced = False
    for queue, newest in other.items():
        if newest > clock.get(queue, 0):
            clock[queue] = newest
            advanced = True
    return advanced


class Mark(NamedTuple):
    """A place in a queue that can be waited for: all that it was given up to an event."""

    queue: Queue
    event: Event
    clock: Clock


class Edge(NamedTuple):
    """All that precedes `mark` also precedes what `waiter` does from `cause` on."""

    mark: Mark
    waiter: Queue | None
    """None for the host."""
    cause: Event
    rule: str
    """The name of the rule, when the call is not simply a wait."""
