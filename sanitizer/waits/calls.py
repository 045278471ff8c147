"""Tells the order which wait each event belongs to, and keeps count of the waits."""

from ...tracer.trace.events import (
    Call,
    Event,
    EventId,
    GapKind,
    Operation,
    Queue,
    StackId,
)
from ...tracer.trace.reader import Trace
from ..core.order import Observer
from ..rules.detector import Detector
from .dependencies import DependencyOrder
from .evidence import Evidence, RunEvidence, SiteUse
from .trust import WaitKind, kind_of_wait

_CALLBACK = "a host callback that happened to start in time"
_TIMED = "An event's time is read after it, which fails unless the event is complete"
_TOO_MANY = "It is in one of more chains of stream waits than the audit follows"
_AS_IF_COUNTED = {
    Operation.WAIT_IGNORED: Operation.WAIT_END,
    Operation.EVENT_WAIT_IGNORED: Operation.EVENT_WAIT,
}
_Wait = tuple[WaitKind, SiteUse | None]


class WaitDetector(Detector):
    def __init__(
        self, trace: Trace, evidence: Evidence, run: RunEvidence, observer: Observer
    ) -> None:
        self._dependencies = DependencyOrder(evidence, run)
        super().__init__(observer, self._dependencies)
        self._trace, self._evidence, self._run = trace, evidence, run
        self._watches_all = all(gap.kind != GapKind.UNWATCHED for gap in trace.gaps)
        self._known: dict[tuple[Operation, Call | None, StackId | None], _Wait] = {}
        self._newest_covers: dict[Queue | str, tuple[EventId, SiteUse]] = {}
        """By queue or device: up to which event a wait of the host has covered it, and which."""
        self._on_wait = {
            Operation.SYNCHRONIZE: self._enter,
            Operation.EVENT_SYNCHRONIZE: self._enter,
            Operation.DEVICE_SYNCHRONIZE: self._enter,
            Operation.EVENT_WAIT: self._enter,
            Operation.EVENT_WAIT_IGNORED: self._enter,
            Operation.WAIT_END: self._leave,
            Operation.WAIT_IGNORED: self._leave,
        }

    def feed(self, event: Event) -> None:
        self._on_wait.get(event.operation, super().feed)(event)
        if self._dependencies.covered:
            self._dependencies.note_unwatched()
        if self._dependencies.presumed:
            self._doubt_the_presumed()

    def _enter(self, event: Event) -> None:
        kind, use = wait = self._wait_of(event)
        if use:
            use.count += 1
            use.last_call = event.id
            if event.queue:
                self._run.contacts.add((use.site, event.process, event.thread, event.queue))
        elif kind is WaitKind.TIMING:
            self._note_timing(event)
        self._feed_as(wait, event)

    def _leave(self, event: Event) -> None:
        if event.related not in self._open_waits:
            return
        entry, tokens = self._open_waits[event.related]
        kind, use = wait = self._wait_of(entry)
        if use:
            use.nanoseconds += max(event.time_ns - entry.time_ns, 0)
            if kind is WaitKind.EXPLICIT and entry.call:
                if queue := entry.queue:
                    is_whole = entry.operation is Operation.DEVICE_SYNCHRONIZE
                    self._newest_covers[queue.device if is_whole else queue] = entry.id, use
                elif tokens:
                    self._newest_covers[tokens[0].queue] = tokens[0].event.id, use
        self._feed_as(wait, event)

    def _feed_as(self, wait: _Wait, event: Event) -> None:
        order, (kind, use) = self._dependencies, wait
        if use:
            order.site, order.condition = use.site, use.site.condition
        elif kind is not WaitKind.IMPLIED:
            order.condition = self._evidence.unreliable_order(
                _CALLBACK if kind is WaitKind.CALLBACK else "reading an event's time"
            )
        if event.operation in _AS_IF_COUNTED:
            event = event._replace(operation=_AS_IF_COUNTED[event.operation])
            order.ignored |= order.condition * self._watches_all
        super().feed(event)
        order.site, order.condition = None, 0

    def _wait_of(self, entry: Event) -> _Wait:
        key = entry.operation, entry.call, entry.stack
        if key not in self._known:
            entry = entry._replace(operation=_AS_IF_COUNTED.get(entry.operation, entry.operation))
            kind, use = kind_of_wait(entry.operation, entry.call), None
            if kind in (WaitKind.EXPLICIT, WaitKind.QUERY):
                site = self._evidence.site_of(entry, self._trace.stack(entry.stack))
                use = self._run.uses.setdefault(site, SiteUse(site))
            self._known[key] = kind, use
        return self._known[key]

    def _note_timing(self, event: Event) -> None:
        """Recording an event is no work, so no access shows that this needs a wait."""
        if recording := self._recordings.get(event.gpu_event):
            queue, recorded = recording.queue, recording.event.id
            covers = map(self._newest_covers.get, (queue, queue.device))
            sure = [use for through, use in filter(None, covers) if through >= recorded]
            for use in sure[:1] or [x for x in self._run.uses.values() if x.last_call > recorded]:
                use.site.doubt = use.site.doubt or _TIMED

    def _doubt_the_presumed(self) -> None:
        evidence, presumed = self._evidence, self._dependencies.presumed
        self._dependencies.presumed = 0
        if presumed & evidence.unreliable:
            evidence.doubt = _TOO_MANY
        for site in evidence.sites_in(presumed):
            site.doubt = site.doubt or _TOO_MANY
