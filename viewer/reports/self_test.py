"""What `doctor --self-test` prints: Markdown that also reads well in a terminal."""

import platform
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version

from ...sanitizer.rules.cuda_hip_table import RULES
from ...tracer.privacy import home_directory
from ..console.plain import printable
from ..workflows.self_test.results import Driver, Outcome, PairResult, Section, SelfTest

_HEADINGS = ("Rule", "Claim", "Racy", "Fixed", "Driver", "Result")
_LEGEND = {
    Driver.RACED: "with work held back, only the racy program got wrong bytes, as the rule says",
    Driver.HOST_WAITED: "a call of the racy program waited, though the rule does not count on it",
    Driver.KEPT_ORDER: "the racy program got right bytes, though the rule does not promise them",
    Driver.CONTRADICTS: "the fixed program got wrong bytes, so the rule can hide a real race",
}


def render_self_test(test: SelfTest) -> str:
    sections = [block for section in test.sections for block in _section(section)]
    blocks = [_bullets(_machine(test)), *sections, _bullets(_legend(test)), _summary(test)]
    return "\n\n".join(filter(None, blocks))


def _quoted(text: str) -> str:
    """What a driver or a program said, as plain text in backquotes, without the home folder."""
    home = home_directory().rstrip("/")
    return f"`{printable(text.replace(f'{home}/', '~/') if home else text).replace('`', ' ')}`"


def _bullets(lines: Iterator[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _machine(test: SelfTest) -> Iterator[str]:
    yield f"hazard-trace {version('hazard-trace')}, Python {platform.python_version()}"
    system = f"Linux {platform.release()} {platform.machine()}"
    yield f"{system}, {' '.join(platform.libc_ver())}"
    for runtime, reason in test.absent.items():
        yield f"No {runtime.upper()} GPU was tested: {printable(reason)}"


def _section(section: Section) -> Iterator[str]:
    runtime, standin = section.target
    yield f"### {runtime.upper()} on {f'the stand-in `{standin}`' if standin else 'this machine'}"
    yield _bullets(_facts(section))
    if section.results:
        yield _table([_HEADINGS, *map(_row, section.results)])
        yield _bullets(_notes(section))


def _facts(section: Section) -> Iterator[str]:
    if section.failure:
        yield f"No pair could run: {_quoted(section.failure)}"
        return
    yield f"{section.target.runtime.upper()} {section.driver_version}"
    for index, name in enumerate(section.devices[:2]):
        yield f"Device {index}: {_quoted(name)}"


def _row(result: PairResult) -> tuple[str, ...]:
    verdicts = [one.name if one else "-" for one in (result.racy, result.fixed)]
    rule, claim = result.pair.rule, result.pair.claim
    outcome = f"needs {result.needs}" if result.needs else result.outcome.value
    return rule, claim, *verdicts, result.driver.value, outcome


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], tuple("-" * width for width in widths), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _notes(section: Section) -> Iterator[str]:
    """Each problem once, with the rules that have it."""
    rules: dict[str, dict[str, None]] = defaultdict(dict)
    for result in section.results:
        for problem in _problems(result, section.target.runtime):
            rules[problem][result.pair.rule] = None
    return (f"{', '.join(names)}: {problem}" for problem, names in rules.items())


def _problems(result: PairResult, runtime: str) -> Iterator[str]:
    if result.failure:
        yield _quoted(result.failure)
    if result.driver is Driver.CONTRADICTS:
        yield f'the driver contradicts "{RULES[result.pair.rule].of(runtime).text}"'
    for variant, verdict, due in (
        ("racy", result.racy, "hazards"),
        ("fixed", result.fixed, "clean"),
    ):
        if verdict and verdict.name != due:
            reasons = f" ({_quoted('; '.join(verdict.reasons))})" if verdict.reasons else ""
            yield f"the {variant} program's verdict should be {due}{reasons}"


def _legend(test: SelfTest) -> Iterator[str]:
    seen = {one.driver for section in test.sections for one in section.results}
    return (f"{driver.value}: {text}" for driver, text in _LEGEND.items() if driver in seen)


def _summary(test: SelfTest) -> str:
    counts = [f"{test.count(one)} {one.name.lower()}" for one in Outcome if test.count(one)]
    result = "inconclusive" if test.outcome is Outcome.UNFINISHED else test.outcome.name.lower()
    summary = f"Self-test {result}: {', '.join(counts) or 'no pair ran'}."
    if any(section.target.standin for section in test.sections):
        return f"{summary} A stand-in checks hazard-trace itself, and says nothing of any driver."
    return summary
