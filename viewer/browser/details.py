"""The pages for one finding, one event and the whole run."""

from collections.abc import Iterator
from functools import partial
from posixpath import basename

from textual.content import Content

from ...sanitizer.analysis.result import Analysis
from ...sanitizer.core.conflict import ConflictSide
from ...sanitizer.findings.advice import advice, summary
from ...sanitizer.findings.callers import is_program_code, own_frames
from ...sanitizer.findings.grouping import GroupedFinding
from ...sanitizer.gate.verdict import Result, Verdict
from ...tracer.trace.events import Access, Event, EventId, Frame, Mode, Stack
from ..console.plain import counted
from ..explain.narrator import MISSING, call_behind, duration
from ..reports import facts, wording
from ..reports.outstanding import OutstandingWork, outstanding_facts
from ..reports.sources import source_lines
from .buffer_bar import buffer_bar
from .colours import ALARM, BAD, DOUBT, GOOD, MUTED, QUEUED, VERDICT_STYLES
from .model import Model
from .page import BLANK, field, heading, joined, plain, side_by_side

_TWO_COLUMNS = 130
_MOST_TENSORS = 12
_MOST_FRAMES = 24
_MOST_ACCESSES = 200
_BRIEF_ACCESSES = 4
_MOST_PENDING = 20
_FACT_INDENT = 12
_FACT_STYLES = {"Gap": DOUBT, "Blind": DOUBT, "Waiting": "bold"}


def finding_page(model: Model, finding: GroupedFinding, width: int) -> Iterator[Content]:
    yield from field("", summary(finding), width, "bold", indent=0)
    yield from field("fix", advice(finding), width, GOOD)
    yield from field("caveat", wording.describe_undocumented(finding), width, DOUBT)
    yield from field("gate", wording.describe_standing(finding, model.result.gate), width)
    yield from field("differs", wording.describe_difference(finding), width)
    yield from field("tensors", wording.describe_tensors(finding, _MOST_TENSORS), width)
    yield from field("holds", wording.describe_purpose(finding), width)
    yield from field("memory", wording.describe_memory(finding), width)
    yield from buffer_bar(finding, width)
    for line in wording.describe_writers(finding, _MOST_TENSORS):
        yield from field("writer", line, width)
    yield from heading("Order", width)
    for label, text, callers in model.narrator.story(finding):
        yield from field(label, text, width, ALARM if label == MISSING else "")
        yield from field("", callers, width, MUTED)
    conflict, overlap = finding.example, finding.overlaps[0]
    earlier = partial(_side, "Earlier", conflict.earlier, overlap.earlier.mode, QUEUED)
    later = partial(_side, "Later", conflict.later, overlap.later.mode, DOUBT)
    if width >= _TWO_COLUMNS:
        yield from side_by_side(earlier, later, width)
    else:
        yield from (*earlier(width), *later(width))
    yield BLANK
    yield from field("id", wording.describe_names(finding), width, MUTED)


def _side(title: str, side: ConflictSide, mode: Mode, style: str, width: int) -> Iterator[Content]:
    yield from heading(f"{title} {mode}", width)
    yield from field("", wording.describe_operation(side), width, style, indent=0)
    if not side.stack:
        yield from field("", "No stack was recorded for it.", width, MUTED, indent=2)
    yield from stack_lines(side.stack)


def stack_lines(stack: Stack) -> Iterator[Content]:
    """A line for each frame, with the source of the program's own: more for the innermost."""
    innermost = next(iter(own_frames(stack)), None)
    # A library can put dozens of frames between a script and its call.
    shown = max(_MOST_FRAMES, stack.index(innermost) + 1 if innermost else 0)
    for frame in stack[:shown]:
        own = is_program_code(frame)
        place = f"  {basename(frame.file)}:{frame.line or '?'}" if frame.file else ""
        yield joined(plain(f"  {frame.label}", "" if own else MUTED), plain(place, MUTED))
        if own:
            yield from _source(frame, context=2 if frame is innermost else 0)
    if len(stack) > shown:
        yield plain(f"  and {counted(len(stack) - shown, 'more frame')}", MUTED)


def _source(frame: Frame, context: int) -> Iterator[Content]:
    lines = source_lines(frame, context)
    margin = min((len(text) - len(text.lstrip()) for text in lines.values() if text), default=0)
    for number, text in lines.items():
        marked = context and number == frame.line
        gutter = plain(f"  {'▶' if marked else ' '}{number:>6} │ ", MUTED)
        yield joined(gutter, plain(text[margin:], "bold" if marked else MUTED))


def event_page(model: Model, number: EventId, full: bool, width: int) -> Iterator[Content]:
    index, narrator = model.index, model.narrator
    event = index.lookup.event(number)
    if event is None:
        yield plain(f"Event #{number} was dropped to keep the trace within --max-size.", MUTED)
        return
    when = f"  {duration(event.time_ns)} into the run, thread {event.thread}"
    yield joined(plain(wording.describe_call(event), "bold"), plain(when, MUTED))
    if span := index.span(number):
        yield from field("state", narrator.pending(span), width, QUEUED)
    for entered in index.analysis.open_waits:
        if entered.event.id == number:
            state = OutstandingWork(index.analysis).describe_wait(entered)
            yield from field("state", state, width, BAD)
    for _, text, _ in map(narrator.wait, index.waits(number, number)):
        yield from field("orders", text, width, GOOD)
    yield from _references(model, event, span is not None, width)
    stack = index.lookup.stack(call_behind(index.lookup, event))
    if full:
        yield from (*heading("Stack", width), *stack_lines(stack)) if stack else ()
    else:
        yield from field("called by", wording.describe_callers(stack), width)
    yield from _accesses(event, full, width)


def _references(model: Model, event: Event, queued: bool, width: int) -> Iterator[Content]:
    labels = {queue.id: label for queue, label in model.narrator.labels.items()}
    queue, source = (
        one and labels.get(one.id, one.name) for one in (event.queue, event.source_queue)
    )
    references = {
        "queue": None if queued else queue,
        "source": source,
        "buffer": event.buffer and wording.describe_buffer(event.buffer),
        "GPU event": event.gpu_event and str(event.gpu_event),
        "follows": event.related and f"#{event.related}",
    }
    for label, text in references.items():
        yield from field(label, text or "", width)


def _accesses(event: Event, full: bool, width: int) -> Iterator[Content]:
    """A line for each access. Host memory comes first: that is where a graph's inputs are."""
    accesses = event.footprint.accesses if event.footprint else ()
    most = _MOST_ACCESSES if full else _BRIEF_ACCESSES
    if full and accesses:
        yield from heading("Accesses", width)
    for access in sorted(accesses, key=lambda one: one.buffer.memory == "device")[:most]:
        yield _access(access)
    if len(accesses) > most:
        where = "the trace's access_log view has all" if full else "Enter opens the event"
        yield from field("", f"and {len(accesses) - most:,} more; {where}", width, MUTED)


def _access(access: Access) -> Content:
    name = wording.describe_tensor(access)
    return joined(
        plain(f"{access.mode:<11}", MUTED),
        plain(name and f"{name}  "),
        plain(wording.describe_access(access), MUTED if name else ""),
    )


def run_page(result: Result, width: int) -> Iterator[Content]:
    style = VERDICT_STYLES[result.verdict]
    yield from field("", _explain_verdict(result), width, f"bold {style}", indent=0)
    for doubt in result.doubts:
        yield from field("  •", doubt, width, indent=4)
    analysis, run = result.analysis, result.analysis.run
    recorded = ("Recorded", f"{run.started} by hazard-trace {run.version}")
    sections = {
        "Now" if analysis.running else "At the end": list(outstanding_facts(analysis, full=False)),
        "The run": [*facts.recording_facts(result), recorded],
        "The gate": list(facts.gate_facts(result)),
    }
    for title, section in sections.items():
        yield from heading(title, width) if section else ()
        for label, text in section:
            yield from field(label, text, width, _FACT_STYLES.get(label, ""), _FACT_INDENT)
    yield from _outstanding_in_full(analysis, width)
    yield BLANK


def _outstanding_in_full(analysis: Analysis, width: int) -> Iterator[Content]:
    about = OutstandingWork(analysis)
    for wait in about.waits[:_MOST_PENDING]:
        yield from heading(f"Thread {wait.thread}", width)
        yield from field("", about.describe_wait(wait), width, indent=0)
        yield from stack_lines(wait.stack)
    for queue, pending in list(about.pending.items())[:_MOST_PENDING]:
        yield from heading(f"Pending on {about.labels[queue]}, oldest first", width)
        for one in pending[:_MOST_PENDING]:
            state = plain("  the host waits for it" * one.host_waiting, MUTED)
            yield joined(plain(wording.describe_call(one.event)), state)
        if len(pending) > _MOST_PENDING:
            yield plain(f"and {len(pending) - _MOST_PENDING:,} more", MUTED)


def _explain_verdict(result: Result) -> str:
    if result.analysis.running and not result.failing:
        return "Nothing fails the gate so far. The verdict comes when the program ends."
    if result.verdict is Verdict.INCONCLUSIVE:
        return "This run cannot show that the program is clean:"
    if result.verdict is Verdict.HAZARDS:
        more = " It may have missed more:" if result.doubts else ""
        return f"This run made accesses that nothing orders.{more}"
    queued = counted(result.analysis.coverage.queued_operations, "queued operation")
    accepted = result.findings or any(result.suppressed.values())
    outcome = "no conflict that fails the gate" if accepted else "no conflict"
    risk = " A race could be hidden in the allowed gaps." * bool(result.allowed_gaps)
    return f"{queued} and {outcome}. Paths that this run did not take are not checked.{risk}"
