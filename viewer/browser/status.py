"""The verdict and the coverage, which stay at the top of every screen."""

from collections.abc import Iterator

from textual.content import Content

from ..plain import counted
from ..reports import facts, wording
from .model import Model
from .page import DOUBT, MUTED, VERDICT_STYLES, Page, fitted, joined, plain


class Status(Page):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self.reload()

    def reload(self) -> None:
        self.show(self._write)

    def _write(self, width: int) -> Iterator[Content]:
        yield self._verdict(width)
        yield self._coverage(width)

    def _verdict(self, width: int) -> Content:
        result = self._model.result
        badge = plain(
            f" {result.verdict.upper()} ", f"bold reverse {VERDICT_STYLES[result.verdict]}"
        )
        verdict = joined(badge, plain(f" {wording.describe_verdict(result)}  ", "bold"))
        simulation = result.analysis.run.simulation
        device = f", simulated {simulation.device}" if simulation else ""
        room = width - verdict.cell_length
        return joined(verdict, fitted(plain((self._model.name + device).rjust(room), MUTED), room))

    def _coverage(self, width: int) -> Content:
        result = self._model.result
        coverage = result.analysis.coverage
        gaps = len({*result.doubts, *(gap.detail for gap in coverage.gaps)})
        warning = plain(f"; {counted(gaps, 'gap')}" if gaps else "", DOUBT)
        observed = plain(facts.describe_coverage(coverage), MUTED)
        room = min(observed.cell_length, width - warning.cell_length)
        return joined(fitted(observed, room), warning)
