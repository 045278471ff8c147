"""Says of each wait whether it is needed. It takes one pass over a trace."""

from collections import defaultdict
from collections.abc import Iterator

from ...tracer.progress import SILENT, Progress
from ...tracer.trace.events import GapKind, Operation, Queue, QueueKind
from ...tracer.trace.reader import Trace
from ..analysis.analyser import Analyser, stored_analysis
from ..core.order import Observer
from ..findings.identity import described
from ..gate.verdict import Gate, Result, findings_of, judge
from .calls import WaitDetector
from .choice import Choice
from .evidence import Contact, Dependency, Evidence, RunEvidence, SiteUse, WaitSite
from .result import Audit, AuditedWait, WaitStatus
from .trust import doubt_about_queue

_THREADS = "Another thread waits for the same queues, and what orders the two threads is not seen"
_BARRIER = "It can change which blocking streams the legacy stream holds back"
_GGML_FUNCTIONS = {
    Operation.SYNCHRONIZE: "ggml_backend_synchronize",
    Operation.EVENT_SYNCHRONIZE: "ggml_backend_event_synchronize",
    Operation.EVENT_WAIT: "ggml_backend_event_wait",
}


def audit_waits(trace: Trace, progress: Progress = SILENT) -> Audit:
    return Auditor(trace, progress).audit()


class Auditor:
    """Takes the trace of one run, and then any others of the same program and workload."""

    def __init__(self, trace: Trace, progress: Progress = SILENT) -> None:
        self._evidence = Evidence()
        run, self._result = self._read(trace, progress)
        self._uses, self._dependencies = run.uses, list(run.dependencies)
        self._has_conflicts, self.runs = run.has_conflicts, 1
        self._obstacle = ""
        """Why the last run did not settle the waits that need one."""
        if doubts := _doubts(self._result):
            self._evidence.doubt = f"The run cannot show that a wait is needless: {doubts[0]}"

    def add(self, trace: Trace, progress: Progress = SILENT) -> bool:
        """Returns whether the run was conclusive. Any run can show that a wait is needed."""
        run, result = self._read(trace, progress)
        self.runs += 1
        doubts = _doubts(result)
        unwatched = [gap.detail for gap in trace.gaps if gap.kind == GapKind.UNWATCHED]
        self._obstacle = next(iter(doubts + unwatched), "")
        if not doubts:
            ran = sum(site.condition for site in run.uses) | self._evidence.unreliable
            self._dependencies = [x for x in self._dependencies if not _is_superseded(x, ran)]
        self._dependencies += [one for one in run.dependencies if not (doubts and one.needs_a_run)]
        for site, use in run.uses.items():
            if doubts and site not in self._uses:
                site.doubt = site.doubt or f"It ran only in a run that failed: {doubts[0]}"
            self._uses.setdefault(site, use)
        return not doubts

    def audit(self) -> Audit:
        uses = sorted(self._uses.values(), key=lambda x: (x.site.has_waited, -x.count, x.site.id))
        dependencies = dict.fromkeys(self._dependencies)
        choice = Choice(self._evidence, dependencies, [use.site for use in uses])
        waits = [self._conclude(use, choice) for use in uses]
        waits.sort(key=lambda one: (list(WaitStatus).index(one.status), -one.count))
        return Audit(waits, self._result, self._has_conflicts, self.runs)

    def _read(self, trace: Trace, progress: Progress) -> tuple[RunEvidence, Result]:
        run, detectors = RunEvidence(), []

        def new_detector(observer: Observer) -> WaitDetector:
            detectors.append(WaitDetector(trace, self._evidence, run, observer))
            return detectors[-1]

        analyser = Analyser(trace, None, new_detector)
        analyser.catch_up(progress)
        for detector in detectors:
            detector.finish()
        analysis = stored_analysis(trace) or analyser.analysis()
        for site, doubt in _doubts_of_contacts(run.contacts, analysis.coverage.queues):
            site.doubt = site.doubt or doubt
        for site in run.uses:
            if site.conflict and not site.prevents:
                site.prevents = findings_of([described(site.conflict, trace.stack)], Gate())[0]
        return run, judge(analysis, Gate())

    def _conclude(self, use: SiteUse, choice: Choice) -> AuditedWait:
        site = use.site
        status, reason, covered_by = choice.decide(site, self._obstacle)
        return AuditedWait(
            id=site.id,
            status=status,
            reason=reason,
            event=site.event,
            stack=site.stack,
            frame=site.call.frame,
            function=_function_of(site),
            count=use.count,
            seconds=max(use.nanoseconds, 0) / 1e9,
            prevents=site.prevents,
            covered_by=covered_by,
            needs_a_run=choice.needs_a_run(site),
        )


def _doubts(result: Result) -> list[str]:
    """The verdict's, and what a verdict can do without."""
    gaps = result.analysis.coverage.gaps
    fatal = (GapKind.TRIMMED, GapKind.INSERTED)
    return result.doubts + [gap.detail for gap in gaps if gap.kind in fatal]


def _is_superseded(dependency: Dependency, ran: int) -> bool:
    """A later run in which all its waits ran has noted it again, if it still applies."""
    return dependency.needs_a_run and not any(way & ~ran for way in dependency.ways)


def _doubts_of_contacts(contacts: set[Contact], busy: set[Queue]) -> Iterator[tuple[WaitSite, str]]:
    """A process's threads are one timeline, so one's wait can stand in for another's by chance."""
    on_device = defaultdict(set)
    for queue in busy | {queue for *_, queue in contacts}:
        on_device[queue.backend, queue.device].add(queue)
    threads = defaultdict(set)
    for process, thread, queue in {contact[1:] for contact in contacts}:
        is_shared = queue.kind is QueueKind.LEGACY
        for one in on_device[queue.backend, queue.device] if is_shared else [queue]:
            threads[process, one].add((process, thread))
    sharing = {thread for several in threads.values() if len(several) > 1 for thread in several}
    for site, process, thread, queue in sorted(contacts, key=lambda contact: contact[3].id):
        if site is None:
            continue
        if doubt := doubt_about_queue(queue):
            yield site, doubt
        if (process, thread) in sharing:
            yield site, _THREADS
        if site.event.operation is Operation.EVENT_WAIT and queue.kind is QueueKind.LEGACY:
            kinds = {one.kind for one in on_device[queue.backend, queue.device]}
            if kinds & {QueueKind.BLOCKING, QueueKind.PER_THREAD}:
                yield site, _BARRIER


def _function_of(site: WaitSite) -> str:
    named = [frame.label for frame in site.call.wrappers if frame.exported]
    event = site.event
    if named:
        return named[-1]
    if event.call and not site.call.is_for_ggml:
        return event.call.name
    return _GGML_FUNCTIONS.get(event.operation, event.operation)
