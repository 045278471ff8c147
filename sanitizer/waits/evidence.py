"""What the runs of a program have shown of its waits.

Each call site is a condition of the order, and so is each kind of order that cannot be relied on.
A dependency lists the ways in which two things were ordered. One of them has to stay whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...tracer.trace.events import Event, EventId, Queue, Stack
from ..core.conditional import Conditions
from ..core.conflict import Conflict
from ..findings.grouping import GroupedFinding
from .sites import WaitCall, find_call
from .trust import WaitKind, doubt_about_call, kind_of_wait


@dataclass(eq=False)
class WaitSite:
    id: str
    condition: Conditions
    event: Event
    stack: Stack
    call: WaitCall
    has_waited: bool = False
    doubt: str = ""
    """Why it cannot be offered, whatever depends on it."""
    conflict: Conflict | None = None
    """One that there would be without it."""
    prevents: GroupedFinding | None = None
    """The same, once it has its stacks."""


class Dependency(NamedTuple):
    ways: frozenset[Conditions]
    doubt: str = ""
    """Why it is not known to be real. Empty for a certain conflict."""
    needs_a_run: bool = False
    """A run that watches the host's accesses would show whether it is."""


Contact = tuple[WaitSite | None, int, int, Queue]
"""A wait's site, if it is explicit, its process and thread, and a queue that it involves."""


@dataclass
class SiteUse:
    site: WaitSite
    count: int = 0
    nanoseconds: int = 0
    last_call: EventId = 0


@dataclass
class RunEvidence:
    uses: dict[WaitSite, SiteUse] = field(default_factory=dict)
    dependencies: dict[Dependency, int] = field(default_factory=dict)
    """With how often each was met."""
    contacts: set[Contact] = field(default_factory=set)
    has_conflicts: bool = False


class Evidence:
    """What holds across runs."""

    def __init__(self) -> None:
        self._sites: dict[str, WaitSite] = {}
        self._of_sites: Conditions = 0
        self.needed: Conditions = 0
        self.doubt = ""
        """Why no wait at all can be offered."""
        self.unreliable: Conditions = 0
        self.unreliable_orders: dict[str, Conditions] = {}
        """By their descriptions."""
        self._by_condition: dict[Conditions, WaitSite] = {}
        self._count = 0

    def site_of(self, event: Event, stack: Stack) -> WaitSite:
        call = find_call(stack)
        if (site := self._sites.get(name := call.id)) is None:
            site = WaitSite(name, self._new_condition(), event, stack, call)
            self._sites[name] = self._by_condition[site.condition] = site
            self._of_sites |= site.condition
        site.doubt = site.doubt or doubt_about_call(event, call, stack)
        if kind_of_wait(event.operation, event.call) is WaitKind.QUERY:
            self.unreliable |= site.condition
        return site

    def unreliable_order(self, description: str) -> Conditions:
        if description not in self.unreliable_orders:
            self.unreliable_orders[description] = self._new_condition()
            self.unreliable |= self.unreliable_orders[description]
        return self.unreliable_orders[description]

    def mark_needed(self, conditions: Conditions, conflict: Conflict) -> None:
        for site in self.sites_in(conditions):
            self.needed |= site.condition
            site.conflict = conflict

    def sites_in(self, conditions: Conditions) -> list[WaitSite]:
        return [self._by_condition[one] for one in members(conditions & self._of_sites)]

    def _new_condition(self) -> Conditions:
        self._count += 1
        return 1 << (self._count - 1)


def members(conditions: Conditions) -> Iterator[Conditions]:
    while conditions:
        yield (lowest := conditions & -conditions)
        conditions ^= lowest
