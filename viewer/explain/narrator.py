"""Puts the events of an indexed trace into words, for `explain` and for the browser."""

from typing import NamedTuple

from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.timeline.lookup import Lookup
from ...sanitizer.timeline.queries import HOST, Index, Lane, Occurrence, Span, Wait
from ...tracer.trace.events import Event, EventId, Mode, Operation
from ..reports import wording

_UNITS = (("s", 10**9), ("ms", 10**6), ("µs", 10**3))
VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.FREE: "frees"}
MISSING = "missing"


class StoryLine(NamedTuple):
    label: str
    """An event's number, MISSING for the wait that is missing, or "before"."""
    text: str
    callers: str = ""


def duration(nanoseconds: int) -> str:
    unit, size = next((one for one in _UNITS if nanoseconds >= one[1]), ("ns", 1))
    return f"{nanoseconds / size:,.{1 if size > 1 else 0}f} {unit}"


def call_behind(lookup: Lookup, event: Event) -> Event:
    """The event with the call's name and stack: for the end of a wait, that is its entry."""
    is_return = event.operation is Operation.WAIT_END and event.related
    return (lookup.event(event.related or 0) if is_return else None) or event


def describe_wait(waiter: str, queue: str, call: Event, mark: EventId, rule: str) -> str:
    reach = "" if mark == call.id else f" up to #{mark}"
    why = f" (rule: {rule})" if rule else ""
    return f"{waiter} waits for {queue}{reach} in {wording.describe_call(call)}{why}"


class Narrator:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._lookup = index.lookup
        self.labels = wording.label_queues(index.analysis, index.queues)
        self.lanes = ["host", *(self.labels[queue] for queue in index.queues)]

    def actor(self, lane: Lane) -> str:
        return "the host" if lane == HOST else self.lanes[lane]

    def wait(self, wait: Wait) -> tuple[EventId, str, str]:
        """The number of the call that waits, its description, and its callers."""
        actors = self.actor(wait.waiter), self.actor(wait.lane)
        cause = self._lookup.event(wait.cause)
        if cause is None:
            return wait.cause, f"{actors[0]} waits for {actors[1]}", ""
        call = call_behind(self._lookup, cause)
        text = describe_wait(*actors, call, wait.mark, wait.rule)
        return call.id, text, wording.describe_callers(self._lookup.stack(call))

    def _wait_at(self, cause: EventId | None, lane: Lane) -> Wait | None:
        """An event's wait. One event can wait for several queues: this prefers that of `lane`."""
        waits = self._index.waits(cause, cause) if cause else []
        return min(waits, key=lambda wait: wait.lane != lane, default=None)

    def pending(self, span: Span) -> str:
        pending = f"pending on {self.lanes[span.lane]}"
        if span.until is None:
            return f"{pending} {'now' if self._index.analysis.running else 'to the end'}"
        if span.is_cut:
            return f"{pending} until #{span.until} at least; the events after that are dropped"
        start, end = (self._lookup.event(one) for one in (span.event, span.until))
        took = f" for {duration(end.time_ns - start.time_ns)}," if start and end else ""
        return f"{pending}{took} until #{span.until}"

    def missing(self, occurrence: Occurrence) -> str:
        later = self.actor(occurrence.later_lane)
        return f"nothing makes {later} wait for #{occurrence.earlier}"

    def story(self, finding: GroupedFinding) -> list[StoryLine]:
        """The last wait, the two accesses with the gap between them, and the wait that is late."""
        conflict, overlap = finding.example, finding.overlaps[0]
        earlier, later = conflict.earlier, conflict.later
        occurrence = self._index.example(conflict)
        lane, span = occurrence.earlier_lane, self._index.span(occurrence.earlier)
        tensor = wording.describe_tensor(overlap.earlier) or "bytes"
        first = f"{self.actor(lane)} is given {wording.describe_call(earlier.event)}, which "
        first += f"{VERBS[overlap.earlier.mode]} {tensor}"
        second = f"{self.actor(occurrence.later_lane)} {VERBS[overlap.later.mode]} the same bytes: "
        second += wording.describe_operation(later, with_actor=False)
        lines = [
            StoryLine(f"#{earlier.event.id}", first, wording.describe_callers_of(earlier)),
            StoryLine(MISSING, self.missing(occurrence)),
            StoryLine(f"#{later.event.id}", second, wording.describe_callers_of(later)),
        ]
        if last := self._wait_at(occurrence.last_wait, lane):
            call, text, callers = self.wait(last)
            text += f"; that covers its work only up to #{conflict.newest_ordered}"
            lines.insert(int(call > earlier.event.id), StoryLine(f"#{call}", text, callers))
        if not conflict.newest_ordered:
            lines.insert(0, StoryLine("before", wording.describe_order(finding)))
        if late := self._wait_at(span.until if span and not span.is_cut else None, lane):
            call, text, callers = self.wait(late)
            lines.append(StoryLine(f"#{call}", f"too late, {text}", callers))
        return lines
