"""Chooses waits that can go together, and says of each other one why it cannot."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

from ..core.conditional import Conditions
from ..findings.advice import summary
from .evidence import Dependency, Evidence, WaitSite, members
from .result import WaitStatus

_IDLE = "Each time, all the work that it waits for had been waited for already."
_REMOVABLE = (
    "It waits for work, but nothing that follows touches that work's memory before other order "
    "covers it. Keep it if a timer or an error check follows, which no trace shows."
)


class Decision(NamedTuple):
    status: WaitStatus
    reason: str
    covered_by: tuple[str, ...] = ()


class Choice:
    """Takes the sites in the order of preference. Those on one source line go or stay together."""

    def __init__(
        self, evidence: Evidence, dependencies: Iterable[Dependency], sites: list[WaitSite]
    ) -> None:
        self._evidence = evidence
        self._involving: dict[Conditions, list[Dependency]] = defaultdict(list)
        for dependency in dependencies:
            for condition in members(reduce(or_, dependency.ways)):
                self._involving[condition].append(dependency)
        self._lines: dict[Hashable, list[WaitSite]] = defaultdict(list)
        for site in sites:
            self._lines[_line_of(site)].append(site)
        self._offered: Conditions = 0
        for line in () if evidence.doubt else self._lines.values():
            without = reduce(or_, (site.condition for site in line), self._offered)
            if not any(one.prevents or one.doubt or self._broken(one, without) for one in line):
                self._offered = without

    def decide(self, site: WaitSite, obstacle: str) -> Decision:
        """`obstacle` says why no run has seen all that the host does after a wait."""
        if site.prevents:
            return Decision(WaitStatus.NEEDED, f"Without it: {summary(site.prevents)}")
        if doubt := site.doubt or self._evidence.doubt:
            return Decision(WaitStatus.UNPROVEN, f"{doubt}.")
        if site.condition & self._offered:
            if site.has_waited:
                return Decision(WaitStatus.REMOVABLE, _REMOVABLE)
            return Decision(WaitStatus.IDLE, _IDLE)
        if broken := self._broken(site, site.condition):
            worst = min(broken, key=lambda one: one.needs_a_run)
            reason = self._explain(site, worst)
            if worst.needs_a_run and obstacle:
                reason += f" A run without it could not settle that: {obstacle}."
            return Decision(WaitStatus.UNPROVEN, reason)
        if others := len(self._lines[_line_of(site)]) - 1:
            reason = f"Its source line has {others:,} more of these calls, and not all can go."
            return Decision(WaitStatus.UNPROVEN, reason)
        covers = tuple(one.id for one in self._evidence.sites_in(self._covers(site)))
        reason = f"It can go only if {', '.join(covers)} stays, which orders the same work."
        return Decision(WaitStatus.COVERED, reason, covers)

    def needs_a_run(self, site: WaitSite) -> bool:
        is_open = not (site.prevents or site.condition & self._offered)
        return is_open and any(one.needs_a_run for one in self._involving[site.condition])

    def _broken(self, site: WaitSite, removed: Conditions) -> list[Dependency]:
        return [one for one in self._involving[site.condition] if not self._holds(one, removed)]

    def _holds(self, dependency: Dependency, removed: Conditions) -> bool:
        """A reliable way has to be left. If there was none, all the ways do."""
        if reliable := self._reliable_ways(dependency):
            return any(not way & removed for way in reliable)
        intact = [way for way in dependency.ways if not way & removed]
        return all(any(not other & ~way for other in intact) for way in dependency.ways)

    def _reliable_ways(self, dependency: Dependency) -> list[Conditions]:
        return [way for way in dependency.ways if not way & self._evidence.unreliable]

    def _covers(self, site: WaitSite) -> Conditions:
        """Waits that order all that this one does."""
        covers = 0
        for dependency in self._involving[site.condition]:
            reliable = self._reliable_ways(dependency)
            others = [way for way in reliable or dependency.ways if not way & site.condition]
            if reliable:
                fewest = ~(covers | self._evidence.needed)
                others = [min(others, key=lambda way: ((way & fewest).bit_count(), way))]
            covers = reduce(or_, others, covers)
        return covers & ~self._evidence.needed

    def _explain(self, site: WaitSite, dependency: Dependency) -> str:
        others = reduce(or_, (way for way in dependency.ways if not way & site.condition), 0)
        orders = self._evidence.unreliable_orders.items()
        causes = [text for text, condition in orders if condition & others]
        queries = self._evidence.sites_in(others & self._evidence.unreliable)
        causes += [f"the query {one.id}, which happened to succeed" for one in queries]
        if not causes:
            return f"{dependency.doubt}."
        lead = f"{dependency.doubt}. Besides it" if dependency.doubt else "Without it"
        return f"{lead}, that work is ordered only by {' or '.join(causes)}."


def _line_of(site: WaitSite) -> Hashable:
    """A compiler can make several calls of one line."""
    frame = site.call.frame
    return (frame.file, frame.line) if frame and frame.file and frame.line else site
