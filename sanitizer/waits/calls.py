"""Tells the order which wait each event belongs to, and keeps count of the waits."""

from typing import NamedTuple

from ...tracer.trace.events import (
    Call,
    Event,
    EventId,
    GapKind,
    Operation,
    Queue,
    QueueKind,
    StackId,
)
from ...tracer.trace.reader import Trace
from ..core.conditional import Conditions
from ..core.order import HOST, Observer
from ..rules.detector import Detector
from .dependencies import DependencyOrder
from .evidence import Evidence, RunEvidence, SiteUse
from .trust import WaitKind, kind_of_wait

_BY_CHANCE = {
    WaitKind.CALLBACK: "a host callback that happened to start in time",
    WaitKind.TIMING: "reading an event's time, which happened to succeed",
}
_TIMED = "An event's time is read after it, which fails unless the event is complete"
_MEASURED = "It waits for work after a timed event, so it can decide what that time includes"
_FIRST_USE = "It may be what creates its stream, which from then on waits for the legacy stream"
_CAPTURED = "The program launches a captured graph, and this call may also have run in its capture"
_MANAGED = (
    "The program has managed memory, whose attachments and prefetches are not recorded, and which "
    "on some GPUs the host may not touch while any work runs"
)
_AS_IF_COUNTED = {
    Operation.WAIT_IGNORED: Operation.WAIT_END,
    Operation.EVENT_WAIT_IGNORED: Operation.EVENT_WAIT,
}
# Looking a member up in its enumeration is slow enough to show in a profile.
_EXPLICIT, _PER_THREAD = WaitKind.EXPLICIT, QueueKind.PER_THREAD
_FAILED, _DEVICE_SYNCHRONIZE = Operation.WAIT_FAILED, Operation.DEVICE_SYNCHRONIZE


class _KnownWait(NamedTuple):
    kind: WaitKind
    condition: Conditions
    use: SiteUse | None = None


class WaitDetector(Detector):
    def __init__(
        self, trace: Trace, evidence: Evidence, run: RunEvidence, observer: Observer
    ) -> None:
        watches_all = all(gap.kind != GapKind.UNWATCHED for gap in trace.gaps)
        self._dependencies = DependencyOrder(evidence, run, watches_all)
        super().__init__(observer, self._dependencies)
        self._trace, self._evidence, self._run = trace, evidence, run
        self._known: dict[tuple[Operation, Call | None, StackId | None], _KnownWait] = {}
        self._newest_covers: dict[Queue | str, tuple[EventId, SiteUse]] = {}
        """By queue or device: up to which event a wait of the host has covered it, and which."""
        self._entered: dict[EventId | None, tuple[Event, _KnownWait]] = {}
        self._has_captured = False
        self._follow_rules = super().feed
        self._on_wait = {
            Operation.SYNCHRONIZE: self._enter,
            Operation.EVENT_SYNCHRONIZE: self._enter,
            Operation.DEVICE_SYNCHRONIZE: self._enter,
            Operation.EVENT_WAIT: self._make_queue_wait,
            Operation.EVENT_WAIT_IGNORED: self._make_queue_wait,
            Operation.WAIT_END: self._leave,
            Operation.WAIT_IGNORED: self._leave,
            Operation.WAIT_FAILED: self._leave,
            Operation.GRAPH_REPLAY: self._replay,
        }

    def feed(self, event: Event) -> None:
        self._on_wait.get(event.operation, self._follow_rules)(event)
        if self._dependencies.covered:
            self._dependencies.note_unwatched()

    def finish(self) -> None:
        """The process has ended."""
        self._dependencies.note_guesses(HOST)
        for site in (wait.use.site for wait in self._known.values() if wait.use):
            if self._dependencies.has_managed_memory:
                site.doubt = site.doubt or _MANAGED
            if self._has_captured and site.event.operation is Operation.EVENT_WAIT:
                site.doubt = site.doubt or _CAPTURED

    def _replay(self, event: Event) -> None:
        self._has_captured = True
        self._follow_rules(event)

    def _enter(self, event: Event) -> None:
        self._entered[event.id] = event, self._count(event)
        self._follow_rules(event)

    def _make_queue_wait(self, event: Event) -> None:
        self._follow_as(self._count(event), event)

    def _leave(self, event: Event) -> None:
        if event.related not in self._entered:
            return
        entry, wait = self._entered.pop(event.related)
        if use := wait.use:
            use.nanoseconds += event.time_ns - entry.time_ns
            if wait.kind is _EXPLICIT and event.operation is not _FAILED:
                self._note_cover(entry, use)
        self._follow_as(wait, event)

    def _count(self, entry: Event) -> _KnownWait:
        key = entry.operation, entry.call, entry.stack
        wait = self._known.get(key) or self._known.setdefault(key, self._recognise(entry))
        if use := wait.use:
            use.count += 1
            use.last_call = entry.id
            if queue := entry.queue:
                self._run.contacts.add((use.site, entry.process, entry.thread, queue))
                if queue.kind is _PER_THREAD and self._is_unused(queue):
                    use.site.doubt = use.site.doubt or _FIRST_USE
        elif wait.kind is WaitKind.TIMING:
            self._note_timing(entry)
        return wait

    def _follow_as(self, wait: _KnownWait, event: Event) -> None:
        order = self._dependencies
        if event.operation in _AS_IF_COUNTED:
            event = event._replace(operation=_AS_IF_COUNTED[event.operation])
            order.ignored |= wait.condition * order.watches_all
        order.site, order.condition = wait.use.site if wait.use else None, wait.condition
        self._follow_rules(event)
        order.site, order.condition = None, 0

    def _recognise(self, entry: Event) -> _KnownWait:
        entry = entry._replace(operation=_AS_IF_COUNTED.get(entry.operation, entry.operation))
        kind = kind_of_wait(entry.operation, entry.call)
        if kind is WaitKind.IMPLIED:
            return _KnownWait(kind, 0)
        if kind in _BY_CHANCE:
            return _KnownWait(kind, self._evidence.unreliable_order(_BY_CHANCE[kind]))
        site = self._evidence.site_of(entry, self._trace.stack(entry.stack))
        return _KnownWait(kind, site.condition, self._run.uses.setdefault(site, SiteUse(site)))

    def _note_cover(self, entry: Event, use: SiteUse) -> None:
        if queue := entry.queue:
            is_whole = entry.operation is _DEVICE_SYNCHRONIZE
            self._newest_covers[queue.device if is_whole else queue] = entry.id, use
        elif tokens := self._open_waits[entry.id][1]:
            self._newest_covers[tokens[0].queue] = tokens[0].event.id, use

    def _is_unused(self, queue: Queue) -> bool:
        return not self._dependencies.done(queue) and queue not in self._dependencies.busy

    def _note_timing(self, event: Event) -> None:
        """Recording an event is no work, so no access shows that its time needs a wait."""
        if recording := self._recordings.get(event.gpu_event):
            queue, recorded = recording.queue, recording.event.id
            covers = [self._newest_covers.get(queue), self._newest_covers.get(queue.device)]
            sure = [use for through, use in filter(None, covers) if through >= recorded]
            since = [use for use in self._run.uses.values() if use.last_call > recorded]
            for use in sure[:1] or since:
                use.site.doubt = use.site.doubt or _TIMED
            for use in since:
                if use.site.has_waited:
                    use.site.doubt = use.site.doubt or _MEASURED
