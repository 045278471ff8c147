"""The verdict and the coverage, which stay at the top of every screen."""

from collections.abc import Iterator

from textual.content import Content

from ...sanitizer.analysis.result import Analysis
from ..console.plain import counted
from ..reports import facts, wording
from ..reports.outstanding import describe_seconds
from .colours import DOUBT, MUTED, QUEUED, VERDICT_STYLES
from .model import Model
from .page import Page, fitted, joined, plain

_ORDINARY_WAIT_SECONDS = 2.0


def notable_wait(analysis: Analysis) -> float | None:
    """The seconds of the longest open wait. None also for a short wait of a running program."""
    seconds = max((wait.seconds for wait in analysis.open_waits), default=None)
    is_ordinary = seconds is None or (analysis.running and seconds < _ORDINARY_WAIT_SECONDS)
    return None if is_ordinary else seconds


class Status(Page):
    def __init__(self, model: Model) -> None:
        super().__init__(self._write)
        self._model = model

    def reload(self) -> None:
        self.show(self._write)

    def _write(self, width: int) -> tuple[Content, Content]:
        return self._verdict(width), self._coverage(width)

    def _verdict(self, width: int) -> Content:
        result = self._model.result
        colour = VERDICT_STYLES[result.verdict]
        badge = plain(f" {result.verdict.upper()} ", f"bold reverse {colour}")
        if result.analysis.running:
            badge = joined(plain(" LIVE ", f"bold reverse {QUEUED}"), plain(" "), badge)
        verdict = joined(badge, plain(f" {wording.describe_verdict(result)}  ", "bold"))
        simulation = result.analysis.run.simulation
        device = f", simulated {simulation.device}" if simulation else ""
        room = width - verdict.cell_length
        return joined(verdict, fitted(plain((self._model.name + device).rjust(room), MUTED), room))

    def _coverage(self, width: int) -> Content:
        coverage = self._model.result.analysis.coverage
        warning = plain("".join(f"; {one}" for one in self._warnings()), DOUBT)
        observed = plain(facts.describe_coverage(coverage), MUTED)
        room = min(observed.cell_length, width - warning.cell_length)
        return joined(fitted(observed, room), warning)

    def _warnings(self) -> Iterator[str]:
        result, follower = self._model.result, self._model.follower
        analysis = result.analysis
        # That the program is running is one of the doubts, and has a badge of its own.
        gaps = len({*result.doubts, *(gap.detail for gap in analysis.coverage.gaps)})
        if gaps := gaps - analysis.running:
            allowed = len(result.allowed_gaps)
            yield counted(gaps, "gap") + f" ({allowed:,} blind but allowed)" * bool(allowed)
        if (seconds := notable_wait(analysis)) is not None:
            yield f"in a wait for {describe_seconds(seconds)}"
        if follower and follower.behind:
            yield f"{follower.behind:,} behind"
