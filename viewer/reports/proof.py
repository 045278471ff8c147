"""What `prove` prints. All that comes from the program passes through `printable`."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import click

from ...sanitizer.findings.advice import advice, summary
from ...sanitizer.gate.verdict import Verdict
from ..console.plain import counted, printable
from ..workflows.prove.experiment import Experiment, Trial
from ..workflows.prove.outputs import SAME_TEXT, Change
from . import facts, wording
from .text import detail_lines, fact_lines, labelled, verdict_line

NOT_SHOWN = "not shown to change the result"

_CONFIRMED = click.style("confirmed", fg="red", bold=True)
_MAX_CHANGES = 25
_MAX_ROWS = 3
_LOG_LINES = 5


def render_trial(trial: Trial, answers: int) -> str:
    finding = trial.finding
    word = _CONFIRMED if trial.confirmed else NOT_SHOWN
    lines = [
        f"{finding.kind}  {click.style(finding.id, bold=True)}  {word}",
        labelled("", summary(finding), 2),
        *detail_lines((label, text) for label, text in _facts(trial, answers) if text),
    ]
    if trial.changes and not trial.same_as:
        lines += ["", *_side_by_side(trial.changes)]
    return "\n".join([*lines, ""])


def _facts(trial: Trial, answers: int) -> Iterator[facts.Fact]:
    yield "tensors", wording.describe_tensors(trial.finding, 6)
    yield "held", _describe_hold(trial)
    yield "result", trial.doubt or f"{_describe_effect(trial, answers)}; the wait cures it"
    yield "", trial.same_as and f"the changes are those of {trial.same_as}"
    if trial.confirmed:
        yield "fix", advice(trial.finding)
    if trial.finding.namesakes:
        yield from facts.identity_facts(trial.finding)


def _describe_hold(trial: Trial) -> str:
    site = trial.finding.example
    if not trial.held:
        return f"all work of {site.earlier.actor}, until the host waited for it"
    earlier, later = (
        wording.name_operation(one.event.operation) for one in (site.earlier, site.later)
    )
    times = "once" if trial.held == 1 else f"{trial.held:,} times"
    also = f", which lets {', '.join(trial.exposed)} happen too" if trial.exposed else ""
    return f"the {earlier} until after the {later}, {times}{also}"


def _describe_effect(trial: Trial, answers: int) -> str:
    if trial.failure:
        return trial.failure
    if not answers:
        return "the output changed"
    texts = sum(change.after != SAME_TEXT for change in trial.changes)
    numbers = f"the numbers behind {len(trial.changes) - texts}"
    if not texts:
        return f"{numbers} of {counted(answers, 'answer')} changed"
    more = f", and {numbers} more" if texts < len(trial.changes) else ""
    return f"{texts} of {counted(answers, 'answer')} changed{more}"


def _side_by_side(changes: list[Change]) -> Iterator[str]:
    texts = [change for change in changes if change.after != SAME_TEXT]
    shown = (texts or changes)[:_MAX_CHANGES]
    label_width = max(len(change.label) for change in shown)
    columns = min(shutil.get_terminal_size((100, 24)).columns, 120)
    width = max(20, (columns - label_width - 6) // 2)
    for change in [Change("", "as usual, and with the wait", "held back"), *shown]:
        cells = (_cell(text, width) for text in (change.before, change.after))
        for label, before, after in zip_longest([change.label], *cells, fillvalue=""):
            yield f"  {label:{label_width}}  {before:{width}}  {after}".rstrip()
    if hidden := len(texts or changes) - len(shown):
        yield f"  and {hidden:,} more"


def _cell(text: str, width: int) -> list[str]:
    room = width * _MAX_ROWS
    rows = textwrap.wrap(printable(text[: 2 * room].strip(" ")), width) or ["(nothing)"]
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS - 1 :] = [f"{rows[_MAX_ROWS - 1][: width - 3]}..."]
    return rows


def render_summary(experiment: Experiment, trials: Sequence[Trial]) -> str:
    result = experiment.result
    wanted = ("Program", "Simulated", *(("Gap", "Blind") if result.analysis.coverage.blind else ()))
    about_run = [fact for fact in facts.run_facts(result) if fact[0] in wanted]
    lines = fact_lines([*about_run, *facts.gate_facts(result), *_notes(experiment)])
    if experiment.usual[0].failure and experiment.log:
        lines += ["", "The program's last words:"]
        lines += [f"  {printable(line)}" for line in experiment.log[-_LOG_LINES:]]
    if confirmed := sum(trial.confirmed for trial in trials):
        changed = f"{counted(confirmed, 'finding')} of {len(trials)} changed the result"
        lines.append(f"\nVerdict: {_CONFIRMED} ({changed})")
    elif result.verdict is Verdict.CLEAN:
        lines.append(verdict_line(Verdict.CLEAN, wording.describe_verdict(result)))
    else:
        why = f"{counted(len(trials), 'finding')} {NOT_SHOWN}" if trials else ""
        lines.append(verdict_line(Verdict.INCONCLUSIVE, why or wording.describe_verdict(result)))
    return "\n".join([*lines, *(labelled("  -", doubt, 4) for doubt in result.doubts)])


def _notes(experiment: Experiment) -> Iterator[facts.Fact]:
    if skipped := len(experiment.result.findings) - len(experiment.wanted()):
        yield "Not tried", f"{counted(skipped, 'finding')} that the gate lets pass"
    if not experiment.repeats_its_calls:
        yield (
            "Note",
            "the program's calls differ from run to run, so a whole device was held back and a "
            "change may come from any of its findings; send concurrent prompts in one request, as "
            "--exercise does",
        )
    if not experiment.has_stable_output:
        yield "Note", "nothing in the output is the same twice, so only a crash could be noticed"
