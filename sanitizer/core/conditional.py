"""Happens-before in which an acquire can depend on conditions.

The clocks of `Order` hold what is ordered whatever the conditions, so it reports every conflict
that the failure of some of them would cause. Beside the clocks are the routes: each says that an
actor follows an operation if a set of conditions holds. One pass so answers for all sets at once.
"""

from bisect import bisect_left, insort

from ...tracer.hot_loops import new_tuple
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


def routes_in(token: Token) -> list[Route]:
    """All that precedes the token. What does so in any case has no conditions."""
    clock = token.clock
    routes = [(queue, newest, 0) for queue, newest in clock.items()]
    return routes + clock.routes if isinstance(clock, _ClockWithRoutes) else routes


class ConditionalOrder(Order):
    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        self._to_host: dict[Queue, _Routes] = {}
        self._to_queues: dict[Queue, dict[Queue, _Routes]] = {}

    def presume(self, conditions: Conditions) -> None:
        """Is told of those that are taken to hold, because there are too many routes to follow."""

    def release(self, actor: Queue, cause: Event) -> Token:
        if actor not in self._to_queues:
            return Order.release(self, actor, cause)
        clock = _ClockWithRoutes(self._clocks[actor])
        sources = self._to_queues[actor].items()
        clock.routes = [(queue, *route) for queue, routes in sources for route in routes.by_age]
        return Token(actor, cause, clock)

    def acquire_if(self, conditions: Conditions, actor: Actor, token: Token) -> None:
        clock = token.clock
        if conditions:
            for queue, newest in clock.items():
                self._add_route(actor, queue, newest, conditions)
        else:
            self._advance(actor, token)
        if type(clock) is _ClockWithRoutes:
            for queue, newest, further in clock.routes:
                self._add_route(actor, queue, newest, conditions | further)

    def assume(self, actor: Actor, queue: Queue, operation: EventId, cause: Event) -> None:
        """From now on the actor follows that operation, whatever the conditions."""
        self._advance(actor, new_tuple(Token, (queue, cause, {queue: operation})))

    def is_done(self, token: Token) -> bool:
        return all(newest <= self.done(queue) for queue, newest, _ in routes_in(token))

    def certain(self, actor: Actor, queue: Queue) -> EventId:
        """The queue's newest operation that the actor follows whatever the conditions."""
        done = self._host.get(queue, 0)
        clock = actor and self._clocks.get(actor)
        return max(done, clock.get(queue, 0)) if clock else done

    def reach(self, actor: Actor, queue: Queue) -> EventId:
        """The newest that it follows if they all hold."""
        newest = self.certain(actor, queue)
        for routes in self._between(actor, queue):
            newest = max(newest, routes.by_age[-1][0])
        return newest

    def sources(self, actor: Actor) -> list[Queue]:
        """The queues from which a route leads to the actor."""
        return [*self._to_host, *(self._to_queues.get(actor, ()) if actor else ())]

    def ways(self, actor: Actor, queue: Queue, operation: EventId) -> list[Conditions]:
        """The actor follows an operation beyond `certain` if all of one of these sets hold."""
        ways = []
        for routes in self._between(actor, queue):
            for newest, conditions in reversed(routes.by_age):
                if newest < operation:
                    break
                ways.append(conditions)
        return ways

    def _between(self, actor: Actor, queue: Queue) -> list[_Routes]:
        found = [self._to_host[queue]] if queue in self._to_host else []
        if actor in self._to_queues and queue in self._to_queues[actor]:
            found.append(self._to_queues[actor][queue])
        return found

    def _add_route(self, actor: Actor, queue: Queue, newest: EventId, needs: Conditions) -> None:
        if newest <= self.certain(actor, queue):
            return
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
            self.presume(conditions)

    def _advance(self, actor: Actor, token: Token) -> None:
        if actor is HOST:
            self._advance_host(token)
            _drop_through(self._to_host, token.clock)
            waiters = list(self._to_queues)
        else:
            # `Order` takes a shortcut between queues, which an assumed edge would make wrong.
            join(self._clocks.setdefault(actor, {}), token.clock)
            waiters = [actor] if actor in self._to_queues else []
        for waiter in waiters:
            _drop_through(self._to_queues[waiter], token.clock)
            if self._to_queues[waiter]:
                self._clocks.setdefault(waiter, {})  # It counts as busy.
            else:
                del self._to_queues[waiter]


def _drop_through(sources: dict[Queue, _Routes], clock: Clock) -> None:
    """Drops the routes that lead no further than the clock does."""
    for queue in sources.keys() & clock.keys() if sources else ():
        if sources[queue].by_age[-1][0] <= clock[queue]:
            del sources[queue]
        else:
            sources[queue].drop_through(clock[queue])
