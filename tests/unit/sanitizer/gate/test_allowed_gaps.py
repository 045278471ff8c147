"""A blind gap stays in sight in every output, whether or not the gate allows it."""

import junitparser
import pytest

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.api import check
from hazard_trace.sanitizer.gate.verdict import Gate, judge, load_gate
from hazard_trace.tracer.trace.events import Gap, GapKind
from hazard_trace.viewer.browser.details import run_page
from hazard_trace.viewer.reports.json import render_json
from hazard_trace.viewer.reports.junit import render_junit
from hazard_trace.viewer.reports.markdown import render_markdown
from hazard_trace.viewer.reports.sarif import render_sarif
from hazard_trace.viewer.reports.text import render_text
from support.written import save, serving

ALLOWING = Gate(allowed_gaps=("lost",))
RISK = "could be hidden in the allowed gaps"


def with_gap(kind=GapKind.LOST):
    story = serving(fixed=True)
    story.gaps = [Gap(kind, "something was missed")]
    return story


def render_run_page(result):
    return "\n".join(line.plain for line in run_page(result, 200))


@pytest.mark.parametrize("render", [render_markdown, render_sarif, render_run_page])
def test_a_clean_verdict_names_the_risk_that_was_accepted(render):
    analysis = analyse(with_gap())
    allowed, blind = (render(judge(analysis, gate)) for gate in (ALLOWING, Gate()))

    assert RISK in allowed
    assert "something was missed (allowed by --allow-gap lost)" in allowed
    assert RISK not in blind
    assert "something was missed" in blind
    assert RISK not in render(judge(analyse(serving(fixed=True)), ALLOWING))


@pytest.mark.parametrize(("gate", "totals"), [(ALLOWING, (2, 0, 1)), (Gate(), (1, 1, 0))])
def test_junit_skips_a_test_for_an_allowed_gap(gate, totals):
    text = render_junit(judge(analyse(with_gap()), gate))
    (suite,) = junitparser.JUnitXml.fromstring(text.encode())

    assert (suite.tests, suite.errors, suite.skipped) == totals


@pytest.mark.parametrize(("kind", "fixed"), [(GapKind.LOST, 0), (GapKind.SYMBOLS, 1)])
def test_nothing_is_fixed_behind_a_blind_gap(tmp_path, kind, fixed):
    baseline = tmp_path / "main.json"
    baseline.write_text(render_json(serving().judge()))

    report = check(save(with_gap(kind), tmp_path / "a.db"), baseline=baseline, allow_gap="lost")

    assert (report.verdict, len(report.fixed)) == ("clean", fixed)
    text = render_text(judge(analyse(with_gap(kind)), load_gate((), (), str(baseline), ["lost"])))
    assert ("cannot tell what is fixed" in " ".join(text.split())) == (not fixed)
    assert report.blind == ("lost",)[fixed:]
