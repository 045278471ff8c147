"""Happens-before in which an acquire can depend on conditions.

The clocks of `Order` hold what is ordered whatever the conditions, so it reports every conflict
that the failure of some of them would cause. Beside the clocks are the routes: each says that an
actor follows an operation if a set of conditions holds. One pass so answers for all sets at once.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator

from ...tracer.trace.events import Event, EventId, Queue
from .order import HOST, Actor, Observer, Order, Token, join
from .pending import Clock

Conditions = int
"""A set of them, as the bits of a number."""
Route = tuple[Queue, EventId, Conditions]

_MOST_ROUTES = 32
"""From one queue to another. Chains of acquires could otherwise give exponentially many."""


class _Routes:
    """Those from one queue to one actor: for each set of conditions, the newest operation."""

    def __init__(self) -> None:
        self.newest: dict[Conditions, EventId] = {}
        self.by_age: list[tuple[EventId, Conditions]] = []

    def add(self, newest: EventId, conditions: Conditions) -> None:
        if newest > (known := self.newest.get(conditions, 0)):
            if known:
                del self.by_age[bisect_left(self.by_age, (known, conditions))]
            self.newest[conditions] = newest
            insort(self.by_age, (newest, conditions))

    def drop_through(self, newest: EventId) -> None:
        end = bisect_left(self.by_age, (newest + 1, 0))
        for _, conditions in self.by_age[:end]:
            del self.newest[conditions]
        del self.by_age[:end]


class _ClockWithRoutes(Clock):
    routes: list[Route]


def routes_in(token: Token) -> Iterator[Route]:
    """All that precedes the token. What does so in any case has no conditions."""
    for queue, newest in token.clock.items():
        yield queue, newest, 0
    if isinstance(token.clock, _ClockWithRoutes):
        yield from token.clock.routes


class ConditionalOrder(Order):
    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        self._to_host: dict[Queue, _Routes] = {}
        self._to_queues: dict[Queue, dict[Queue, _Routes]] = {}
        self.presumed: Conditions = 0
        """Those that were taken to hold, because there were too many routes to follow."""

    def release(self, actor: Queue, cause: Event) -> Token:
        if actor not in self._to_queues:
            return super().release(actor, cause)
        clock = _ClockWithRoutes(self._clocks[actor])
        sources = self._to_queues[actor].items()
        clock.routes = [(queue, *route) for queue, routes in sources for route in routes.by_age]
        return Token(actor, cause, clock)

    def acquire_if(self, conditions: Conditions, actor: Actor, token: Token) -> None:
        if not conditions:
            self._advance(actor, token)
        for queue, newest, further in routes_in(token):
            if (conditions or further) and newest > self.certain(actor, queue):
                self._add_route(actor, queue, newest, conditions | further)

    def assume(self, actor: Actor, queue: Queue, operation: Event) -> None:
        """From now on the actor follows that operation, whatever the conditions."""
        self._advance(actor, Token(queue, operation, {queue: operation.id}))

    def is_done(self, token: Token) -> bool:
        return all(newest <= self.done(queue) for queue, newest, _ in routes_in(token))

    def certain(self, actor: Actor, queue: Queue) -> EventId:
        """The queue's newest operation that the actor follows whatever the conditions."""
        done = self._host.get(queue, 0)
        clock = None if actor is HOST else self._clocks.get(actor)
        return max(done, clock.get(queue, 0)) if clock else done

    def reach(self, actor: Actor, queue: Queue) -> EventId:
        """The newest that it follows if they all hold."""
        newest = self.certain(actor, queue)
        for routes in self._between(actor, queue):
            newest = max(newest, routes.by_age[-1][0])
        return newest

    def ways(self, actor: Actor, queue: Queue, operation: EventId) -> set[Conditions]:
        """The actor follows an operation beyond `certain` if all of one of these sets hold."""
        return {
            conditions
            for routes in self._between(actor, queue)
            for _, conditions in routes.by_age[bisect_left(routes.by_age, (operation, 0)) :]
        }

    def _between(self, actor: Actor, queue: Queue) -> list[_Routes]:
        found = [self._to_host[queue]] if queue in self._to_host else []
        if actor in self._to_queues and queue in self._to_queues[actor]:
            found.append(self._to_queues[actor][queue])
        return found

    def _add_route(self, actor: Actor, queue: Queue, newest: EventId, needs: Conditions) -> None:
        sources = self._to_host if actor is HOST else self._to_queues.setdefault(actor, {})
        routes = sources.get(queue) or sources.setdefault(queue, _Routes())
        if actor is HOST:
            routes.add(newest, needs)
            return
        clock = self._clocks.setdefault(actor, {})
        if not any(known >= newest and not other & ~needs for known, other in routes.by_age):
            routes.add(newest, needs)
        if len(routes.by_age) > _MOST_ROUTES:
            oldest, conditions = routes.by_age.pop(0)
            del routes.newest[conditions]
            join(clock, {queue: oldest})
            self.presumed |= conditions

    def _advance(self, actor: Actor, token: Token) -> None:
        # `Order` takes a shortcut between queues, which an assumed edge would make wrong.
        if actor is not HOST:
            join(self._clocks.setdefault(actor, {}), token.clock)
            return
        self._advance_host(token)
        for queue in token.clock:
            self._drop_done(self._to_host, queue)
        for waiter, sources in list(self._to_queues.items()):
            for queue in token.clock:
                self._drop_done(sources, queue)
            if sources:
                self._clocks.setdefault(waiter, {})  # It counts as busy.
            else:
                del self._to_queues[waiter]

    def _drop_done(self, sources: dict[Queue, _Routes], queue: Queue) -> None:
        if routes := sources.get(queue):
            routes.drop_through(self.done(queue))
            if not routes.by_age:
                del sources[queue]
