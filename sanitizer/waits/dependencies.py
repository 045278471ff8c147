"""Follows one process with each of its waits as a condition, and notes what depends on them."""

from bisect import bisect_right
from collections import defaultdict, deque
from functools import reduce
from operator import and_

from ...tracer.hot_loops import new_tuple
from ...tracer.trace.events import Buffer, Event, EventId, Footprint, Memory, Operation, Queue
from ..core.conditional import ConditionalOrder, Conditions, routes_in
from ..core.conflict import Conflict, ConflictSide
from ..core.order import HOST, Actor, Observer, Token
from ..core.repeats import EVENT_ID
from ..rules.certainty import is_pair_verified
from .evidence import Dependency, Evidence, RunEvidence, WaitSite
from .trust import (
    Exposure,
    exposure_of,
    exposure_of_guess,
    is_guessed,
    may_be_made_at_once,
    unpromised_order,
)

_POSSIBLE = "Without it there is a possible conflict, of accesses that are not known exactly"
_GUESSED = "It orders a kernel, which can print, or use memory that its arguments do not name"
_TOO_MANY = "It is in one of more chains of stream waits than the audit follows"
_FEW_WAYS = 8
_PATIENCE = 64
"""So many times a doubtful conflict is followed up in the hope of a certain one."""
_KEPT_PENDING = 1024
"""So many operations stay pending, in the same hope, after their watch has ended."""
_DIRECT = (Operation.HOST_STORE, Operation.HOST_READ, Operation.HOST_FREE)
_BUFFER_FREE = Operation.BUFFER_FREE


class _ConflictList(Observer):
    follows_order = False

    def __init__(self) -> None:
        self.conflicts: list[Conflict] = []

    def conflict(self, conflict: Conflict) -> None:
        self.conflicts.append(conflict)


class _Exposed:
    """A queue's operations of one exposure."""

    def __init__(self) -> None:
        self.watched: deque[Event] = deque()
        self.unwatched: Event | None = None
        """The newest whose watch has ended, until that has been noted as a dependency."""

    def end_watch(self, through: EventId) -> None:
        while self.watched and self.watched[0].id <= through:
            self.unwatched = self.watched.popleft()


class DependencyOrder(ConditionalOrder):
    """A dependency that has been noted is assumed from then on, so that little stays pending.

    That hides nothing: whatever else relies on that order has the same ways, or more.
    """

    def __init__(self, evidence: Evidence, run: RunEvidence, watches_all: bool) -> None:
        self._found = _ConflictList()
        super().__init__(self._found)
        self._evidence, self._run = evidence, run
        self.watches_all = watches_all
        """False if the trace says of any host memory that it was not watched."""
        self.site: WaitSite | None = None
        """The wait that the current event is part of."""
        self.condition: Conditions = 0
        """What the current event's acquires depend on."""
        self.ignored: Conditions = 0
        """The waits past which the recorder has kept watching."""
        self.covered: set[Queue] = set()
        """The queues whose watches the current event may have ended."""
        self.has_managed_memory = False
        self._exposed: dict[Queue, dict[Exposure, _Exposed]] = {}
        self._pinned: set[Buffer] = set()
        self._lingering: list[tuple[Queue, Event]] = []
        self._last_guesses: dict[Queue, EventId] = {}
        """Each queue's newest kernel whose accesses are guessed."""
        self._noted_guesses: dict[tuple[Actor, Queue], EventId] = {}
        self._settled: dict[Conditions, set[frozenset[Conditions]]] = defaultdict(set)
        """The ways of certain dependencies that come again and again, by their last wait."""
        self._last_on_host: Conditions = 0

    def alloc(self, actor: Actor, event: Event) -> None:
        super().alloc(actor, event)
        if buffer := event.buffer:
            self.has_managed_memory |= buffer.memory is Memory.MANAGED
            if buffer.memory is Memory.PINNED:
                self._pinned.add(buffer)

    def access(self, actor: Actor, event: Event, footprint: Footprint) -> None:
        ConditionalOrder.access(self, actor, event, footprint)
        if conflicts := self._found.conflicts:
            for conflict in reversed(conflicts):  # Assuming the newest settles the older ones.
                self._follow_up(conflict)
            conflicts.clear()
        if actor is HOST:
            if event.operation is _BUFFER_FREE:
                self._pinned.discard(event.buffer)
                self.note_guesses(HOST)
            return
        exposure = exposure_of(event, footprint)
        if is_guess := is_guessed(event, footprint):
            self._last_guesses[actor] = event.id
            if not exposure or exposure.can_be_watched:
                exposure = exposure_of_guess(footprint, self._pinned, self.watches_all) or exposure
        if self._last_guesses:
            self.note_guesses(actor, is_guess)
        if exposure:
            if actor not in self._exposed:
                self._exposed[actor] = defaultdict(_Exposed)
            self._exposed[actor][exposure].watched.append(event)

    def acquire(self, actor: Actor, token: Token, cause: Event, rule: str = "") -> None:
        evidence, site, conditions = self._evidence, self.site, self.condition
        if rule and (unpromised := unpromised_order(rule, token.queue)):
            conditions |= evidence.unreliable_order(unpromised)
        if site or not conditions:
            self._run.contacts.add((site, cause.process, cause.thread, token.queue))
        if site and not site.has_waited and not rule:
            routes = routes_in(token)
            site.has_waited = any(last > self.reach(actor, queue) for queue, last, _ in routes)
        conditions &= ~evidence.needed
        self.acquire_if(conditions, actor, token)
        if actor is not HOST:
            return
        self._last_on_host = conditions or self._last_on_host
        for queue, newest in token.clock.items() if conditions in self._settled else ():
            if self._ways_left(HOST, queue, newest) in self._settled[conditions]:
                self.assume(HOST, queue, newest, cause)
        for queue, newest, further in routes_in(token) if self._exposed else ():
            self._end_watches(queue, newest, not (conditions | further) & self.ignored)

    def presume(self, conditions: Conditions) -> None:
        if conditions & self._evidence.unreliable:
            self._evidence.doubt = _TOO_MANY
        for site in self._evidence.sites_in(conditions):
            site.doubt = site.doubt or _TOO_MANY

    def note_guesses(self, actor: Actor, is_guess: bool = False) -> None:
        """What the actor does now may depend on any such kernel, and one on anything at all."""
        for queue in self.sources(actor):
            newest = self.reach(actor, queue) if queue is not actor else 0
            if not is_guess:
                newest = min(newest, self._last_guesses.get(queue, 0))
            if newest > max(self.certain(actor, queue), self._noted_guesses.get((actor, queue), 0)):
                self._noted_guesses[actor, queue] = newest
                self._count(Dependency(self._ways_left(actor, queue, newest), _GUESSED))

    def note_unwatched(self) -> None:
        """Once the watch of an operation has ended, the host may depend on it unseen."""
        for queue in self.covered:
            is_empty = True
            for exposure, exposed in self._exposed[queue].items():
                if (event := exposed.unwatched) and self._note_exposure(queue, event, exposure):
                    exposed.unwatched = None
                is_empty = is_empty and not (exposed.watched or exposed.unwatched)
            if is_empty and queue not in self.busy:
                del self._exposed[queue]
        self.covered.clear()
        if len(self._lingering) > 2 * _KEPT_PENDING:
            for queue, event in dict(self._lingering[:_KEPT_PENDING]).items():
                self.assume(HOST, queue, event.id, event)
            del self._lingering[:_KEPT_PENDING]

    def _end_watches(self, queue: Queue, through: EventId, is_counted: bool) -> None:
        if queue in self._exposed:
            self.covered.add(queue)
            for exposure, exposed in self._exposed[queue].items():
                if is_counted or not exposure.can_be_watched:
                    exposed.end_watch(through)

    def _note_exposure(self, queue: Queue, event: Event, exposure: Exposure) -> bool:
        """Returns False if the wait that the program relies on may be yet to come."""
        if event.id <= self.done(queue):
            return True
        if not (ways := self._ways_left(HOST, queue, event.id)):
            return False
        self._lingering.append((queue, event))
        self._count(new_tuple(Dependency, (ways, *exposure)))
        return self._is_reliable(ways)

    def _follow_up(self, conflict: Conflict) -> None:
        """Of its repeats, the newest that the program's waits do order says the most."""
        queue, positions = conflict.earlier.queue, conflict.positions
        later, actor, _ = conflict.later
        assert queue is not None
        reach = self.reach(actor, queue)
        end = bisect_right(conflict.repeats, reach, positions.start, positions.stop, key=EVENT_ID)
        if end < positions.stop:
            self._run.has_conflicts = True
            if later.operation in _DIRECT:  # Only the first such access is recorded.
                self._end_watches(queue, conflict.earlier.event.id, is_counted=True)
        earlier = conflict.repeats[end - 1] if end > positions.start else None
        if earlier and earlier.id > self.certain(actor, queue):
            conflict.earlier = ConflictSide(earlier, queue)
            self._note_conflict(conflict, queue)

    def _note_conflict(self, conflict: Conflict, queue: Queue) -> None:
        earlier, actor = conflict.earlier.event, conflict.later.queue
        ways = self._ways_left(actor, queue, earlier.id)
        is_on_host = actor is HOST or ways == self._ways_left(HOST, queue, earlier.id)
        if 0 not in ways:
            is_certain = _is_certain(conflict)
            times = self._count(Dependency(ways, "" if is_certain else _POSSIBLE))
            if is_certain:
                self._evidence.mark_needed(reduce(and_, ways), conflict)
            is_settled = is_certain and self._is_reliable(ways)
            if not is_settled and times < _PATIENCE:
                return
            if is_settled and is_on_host and 1 < len(ways) <= _FEW_WAYS:
                self._settled[self._last_on_host].add(ways)
        self.assume(HOST if is_on_host else actor, queue, earlier.id, earlier)

    def _ways_left(self, actor: Actor, queue: Queue, operation: EventId) -> frozenset[Conditions]:
        """Without the waits that are known to stay."""
        ways, needed = self.ways(actor, queue, operation), self._evidence.needed
        return frozenset([way & ~needed for way in ways] if needed else ways)

    def _is_reliable(self, ways: frozenset[Conditions]) -> bool:
        unreliable = self._evidence.unreliable
        return not unreliable or any(not way & unreliable for way in ways)

    def _count(self, dependency: Dependency) -> int:
        dependencies = self._run.dependencies
        dependencies[dependency] = dependencies.get(dependency, 0) + 1
        return dependencies[dependency]


def _is_certain(conflict: Conflict) -> bool:
    earlier, later = conflict.earlier.event, conflict.later.event
    if may_be_made_at_once(earlier) or may_be_made_at_once(later):
        return False
    return any(one.is_certain for one in conflict.overlaps) and is_pair_verified(earlier, later)
