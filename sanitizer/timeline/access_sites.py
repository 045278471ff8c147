"""The call sites that access a tensor's bytes, and the waits that order each pair of them.

Each access is paired with those back to the last write of all its bytes, since earlier ones are
ordered through them. Every conflict is listed, however far apart. In a trimmed trace, the pairs are
those of the events that are kept.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple
from weakref import WeakSet

from ...tracer.progress import SILENT, Progress
from ...tracer.trace.events import Access, Buffer, Event, Footprint, Mode, Queue
from ...tracer.trace.reader import Trace
from ..analysis.analyser import analyse
from ..analysis.result import Analysis
from ..core.conflict import Conflict, ConflictSide
from ..core.order import Actor, Edge, Observer
from ..core.ranges.strides import has_gaps, touches
from ..findings.callers import site_key
from ..findings.grouping import finding_id
from .lookup import Range

WaitChain = tuple[Edge, ...]


@dataclass(eq=False)
class AccessSite:
    """All the operations of one kind, by one actor, from one caller."""

    first: ConflictSide
    count: int = 0
    accesses: dict[tuple[Mode, Buffer], dict[str, None]] = field(default_factory=dict)
    """The names under which it touches the bytes. A graph reuses memory for other tensors."""
    is_sparse: bool = False
    """Whether some access of it touches only some rows of its range."""
    awaited: tuple[Event, WaitChain] | None = None
    """One of its operations on a queue, and how the host came to wait for that."""


@dataclass
class EventPairs:
    """A number of pairs of operations that are alike. The events are those of the first pair."""

    earlier: Event
    later: Event
    chain: WaitChain = ()
    """The waits that order them. Empty if none does, or none has to."""
    count: int = 0


@dataclass
class SitePair:
    """How the operations of one site are ordered after those of another."""

    ordered: dict[Hashable, EventPairs] = field(default_factory=dict)
    """One entry for each way in which they are ordered."""
    conflicts: EventPairs | None = None
    findings: dict[str, str] = field(default_factory=dict)
    """The id and kind of each finding that the conflicts belong to."""
    surely_overlaps: bool = False
    apart: int = 0
    """How often nothing orders two whose rows differ. It counts conflicts too, if there are any."""


@dataclass
class TensorAccesses:
    tensor: str
    sites: list[AccessSite]
    pairs: dict[tuple[AccessSite, AccessSite], SitePair]
    """The earlier and the later one, where one writes and one touches the tensor by its name."""
    queues: list[Queue]
    analysis: Analysis
    """Of the whole run, which a trimmed trace has more of than its events."""


def find_access_sites(
    trace: Trace, tensor: str, ranges: Iterable[Range], progress: Progress = SILENT
) -> TensorAccesses:
    tracker = _Tracker(trace, tensor, _Segments(tensor, ranges))
    analysis = analyse(trace, progress, tracker)
    # A site that only shares reused memory with other tensors has no bearing on this one.
    paired = {site for pair in tracker.pairs for site in pair}
    sites = [
        site
        for site in tracker.sites.values()
        if site in paired or any(tensor in names for names in site.accesses.values())
    ]
    return TensorAccesses(tensor, sites, dict(tracker.pairs), list(tracker.queues), analysis)


def _is_sparse(access: Access) -> bool:
    return has_gaps(access) or bool(access.row_list)


class _SegmentUse(NamedTuple):
    """What one operation does to one segment."""

    writes: bool = False
    named: bool = False
    replaces: bool = False


class _Segments:
    """The tensor's bytes, cut wherever one of its ranges begins or ends."""

    def __init__(self, tensor: str, ranges: Iterable[Range]) -> None:
        self._tensor = tensor
        self._ranges: dict[int, list[Range]] = defaultdict(list)
        depth_changes: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for buffer, start, end in ranges:
            depth_changes[buffer][start] += 1
            depth_changes[buffer][end] -= 1
        for buffer, changes in depth_changes.items():
            depth = 0
            for start, end in pairwise(sorted(changes)):
                if depth := depth + changes[start]:
                    self._ranges[buffer].append(Range(buffer, start, end))
        self.touched_by = lru_cache(4096)(self._touched_by)

    def _touched_by(self, footprint: Footprint) -> tuple[dict[Range, _SegmentUse], list[Access]]:
        touched: dict[Range, _SegmentUse] = {}
        accesses = []
        for access in footprint.accesses:
            if segments := [one for one in self._under(access) if touches(access, *one[1:])]:
                accesses.append(access)
            writes, named = access.mode is not Mode.READ, access.tensor == self._tensor
            for segment in segments:
                covers = access.offset <= segment.start and segment.end <= access.end
                replaces = writes and covers and access.exact and not _is_sparse(access)
                touch = (writes, named, replaces)
                touched[segment] = _SegmentUse(
                    *map(max, touch, touched.get(segment, _SegmentUse()))
                )
        return touched, accesses

    def _under(self, access: Access) -> list[Range]:
        ranges = self._ranges.get(access.buffer.id, []) if access.length > 0 else []
        first = bisect_right(ranges, access.offset, key=itemgetter(2))
        return ranges[first : bisect_left(ranges, access.end, key=itemgetter(1))]


@dataclass(eq=False)
class _Use:
    """One operation on the tensor's bytes."""

    event: Event
    actor: Actor
    site: AccessSite
    chains: dict[Actor, WaitChain] = field(default_factory=dict)
    """For each actor that has come after it, the first waits that made it so."""


class _Tracker(Observer):
    """Follows the analysis, and notes how each use is ordered after the earlier ones."""

    def __init__(self, trace: Trace, tensor: str, segments: _Segments) -> None:
        self._trace = trace
        self._tensor = tensor
        self._segments = segments
        self.sites: dict[Hashable, AccessSite] = {}
        self.pairs: dict[tuple[AccessSite, AccessSite], SitePair] = defaultdict(SitePair)
        self.queues: dict[Queue, None] = {}
        # For each segment, the newest uses since it was last replaced.
        self._history: dict[Range, dict[tuple[AccessSite, _SegmentUse], _Use]] = defaultdict(dict)
        self._pending: WeakSet[_Use] = WeakSet()
        self._caller = lru_cache(None)(lambda stack: site_key(trace.stack(stack)))

    def operation(self, event: Event, actor: Actor, footprint: Footprint) -> None:
        if actor:
            self.queues[actor] = None
        touched, accesses = self._segments.touched_by(footprint)
        if not touched:
            return
        use = _Use(event, actor, self._site(event, actor))
        use.site.count += 1
        for access in accesses:
            use.site.accesses.setdefault((access.mode, access.buffer), {})[access.tensor] = None
            use.site.is_sparse |= _is_sparse(access)
        for earlier in self._follow(use, touched):
            self._note_order(earlier, use)
        if actor:
            self._pending.add(use)

    def edge(self, edge: Edge) -> None:
        for use in list(self._pending):
            covered = use.actor and use.event.id <= edge.token.clock.get(use.actor, 0)
            if covered and edge.waiter is not use.actor and edge.waiter not in use.chains:
                chain = use.chains[edge.waiter] = (*use.chains.get(edge.token.queue, ()), edge)
                if edge.waiter is None:
                    use.site.awaited = use.site.awaited or (use.event, chain)
                    self._pending.discard(use)

    def conflict(self, conflict: Conflict) -> None:
        overlaps = [
            one
            for one in conflict.overlaps
            if self._tensor in (one.earlier.tensor, one.later.tensor)
        ]
        if not overlaps:
            return
        earlier = self._site(*conflict.earlier[:2])
        later = self._site(*conflict.later[:2])
        pair = self.pairs[earlier, later]
        pair.conflicts = pair.conflicts or EventPairs(conflict.earlier.event, conflict.later.event)
        pair.conflicts.count += conflict.count
        pair.surely_overlaps |= any(one.is_certain for one in overlaps)
        for kind in sorted({one.kind for one in overlaps}):
            pair.findings[finding_id(kind, earlier.first, later.first)] = kind

    def end_process(self) -> None:
        self._history.clear()
        self._pending.clear()

    def _site(self, event: Event, actor: Actor) -> AccessSite:
        key = (event.operation, actor, self._caller(event.stack))
        if key not in self.sites:
            self.sites[key] = AccessSite(ConflictSide(event, actor, self._trace.stack(event.stack)))
        return self.sites[key]

    def _follow(self, use: _Use, touched: dict[Range, _SegmentUse]) -> Iterable[_Use]:
        """Enters a use in the history. Returns each site's newest that it must come after."""
        before: dict[AccessSite, _Use] = {}
        for segment, touch in touched.items():
            history = self._history[segment]
            for (_, other), earlier in history.items():
                if (touch.writes or other.writes) and (touch.named or other.named):
                    known = before.get(earlier.site, earlier)
                    before[earlier.site] = max(known, earlier, key=attrgetter("event.id"))
            if touch.replaces:
                history.clear()
            history[use.site, touch] = use
        return before.values()

    def _note_order(self, earlier: _Use, later: _Use) -> None:
        chain: WaitChain | None = ()
        if earlier.actor is not None and earlier.actor is not later.actor:
            chain = earlier.chains.get(later.actor) or earlier.chains.get(None)
        if chain is None:
            # Unless their rows differ it is a conflict, and the detector tells of those.
            if earlier.site.is_sparse or later.site.is_sparse:
                self.pairs[earlier.site, later.site].apart += 1
        elif earlier.event.id != later.event.id:
            way = tuple((edge.waiter, edge.token.queue, edge.rule) for edge in chain)
            known = self.pairs[earlier.site, later.site].ordered
            known.setdefault(way, EventPairs(earlier.event, later.event, chain)).count += 1
