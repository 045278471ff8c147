"""All that takes or shows an id, given two findings that share one."""

import json

import junitparser
import pytest

from hazard_trace.sanitizer.analysis.analyser import Analyser
from hazard_trace.sanitizer.api import HazardTraceError, check
from hazard_trace.sanitizer.gate.verdict import load_gate
from hazard_trace.tracer.trace.reader import open_trace
from hazard_trace.viewer.browser.timeline import Timeline
from hazard_trace.viewer.reports.junit import render_junit
from hazard_trace.viewer.reports.live import LiveReport
from hazard_trace.viewer.reports.markdown import render_markdown
from hazard_trace.viewer.reports.proof import render_trial
from hazard_trace.viewer.reports.sarif import render_sarif
from hazard_trace.viewer.reports.text import render_text
from hazard_trace.viewer.workflows.prove.experiment import Trial
from support.browsing import after, browsing
from support.namesakes import LEFT, called, namesakes, racing_from
from support.tool import report_of, tool
from support.written import save

FIRST, SECOND = namesakes().judge().findings


@pytest.fixture
def trace(tmp_path):
    return save(namesakes(), tmp_path / "both.db")


@pytest.fixture
def baseline(tmp_path):
    def write(*entries):
        (tmp_path / "main.json").write_text(json.dumps({"findings": entries}))
        return tmp_path / "main.json"

    return write


@pytest.mark.parametrize(
    ("entry", "fails"),
    [
        ({"id": FIRST.id, "fingerprint": FIRST.fingerprint}, [False, True]),
        ({"fingerprint": SECOND.fingerprint.upper()}, [True, False]),
        ({"id": SECOND.fingerprint}, [True, False]),
        ({"id": FIRST.id}, [False, False]),
        ({"id": FIRST.id, "fingerprint": None}, [False, False]),
    ],
)
def test_a_baseline_matches_by_fingerprint_or_else_by_id(trace, baseline, entry, fails):
    report = check(trace, baseline=baseline(entry))

    assert [finding.fails for finding in report.findings] == fails
    assert report.fixed == ()


@pytest.mark.parametrize("value", [FIRST.id, 0, ["x"]])
def test_a_wrong_fingerprint_does_not_fall_back_on_the_id(trace, baseline, value):
    with pytest.raises(HazardTraceError, match=":1: a fingerprint is 24 hex digits"):
        check(trace, baseline=baseline({"id": FIRST.id, "fingerprint": value}))


def test_one_of_two_is_fixed(trace, baseline, tmp_path):
    gate = ("--baseline", baseline(*report_of(trace)["findings"]))
    branch = save(racing_from(LEFT), tmp_path / "one.db")

    (fixed,) = report_of(branch, *gate)["fixed"]
    report = check(branch, baseline=gate[1])
    (suite,) = junitparser.JUnitXml.fromstring(
        tool("report", branch, "--format", "junit", *gate).stdout.encode()
    )

    assert (fixed["id"], fixed["fingerprint"]) == (SECOND.id, SECOND.fingerprint)
    assert (report.fixed, report.fixed_fingerprints) == ((SECOND.id,), (SECOND.fingerprint,))
    assert len({case.name for case in suite}) == 3
    assert f"{SECOND.id}  {SECOND.fingerprint}" in tool("check", branch, *gate).stdout


def test_prove_says_which_one_it_tried():
    first, second = (render_trial(Trial(one, 1, []), 0) for one in (FIRST, SECOND))

    assert (FIRST.fingerprint in first, "from left" in first) == (True, True)
    assert (SECOND.fingerprint in second, "from right" in second) == (True, True)


@pytest.mark.parametrize(
    ("keys", "remaining"),
    [
        (f'id = "{FIRST.id}"', []),
        (f'id = "{FIRST.fingerprint}"', [SECOND]),
        (f'fingerprint = "{SECOND.fingerprint}"', [FIRST]),
        (f'id = "{FIRST.id}"\nfingerprint = "{FIRST.fingerprint}"', [SECOND]),
        (f'id = "0123abcd"\nfingerprint = "{FIRST.fingerprint}"', [FIRST, SECOND]),
    ],
)
def test_a_suppression_takes_either(trace, tmp_path, keys, remaining):
    (tmp_path / "a.toml").write_text(f'[[suppress]]\nreason = "known"\n{keys}')

    report = check(trace, suppressions=tmp_path / "a.toml")

    assert [one.fingerprint for one in report.findings] == [one.fingerprint for one in remaining]


def test_a_suppression_takes_no_id_for_a_fingerprint(trace, tmp_path):
    (tmp_path / "a.toml").write_text(f'[[suppress]]\nreason = "known"\nfingerprint = "{FIRST.id}"')

    with pytest.raises(HazardTraceError, match=":3: a fingerprint is 24 hex digits"):
        check(trace, suppressions=tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("name", "told"), [(FIRST.id, [True, True]), (SECOND.fingerprint[:6], [False, True])]
)
def test_explain_takes_either(trace, name, told):
    text = tool("explain", trace, name).stdout

    assert [one.fingerprint in text for one in (FIRST, SECOND)] == told


@pytest.mark.parametrize("render", [render_text, render_markdown, render_sarif, render_junit])
def test_every_format_says_how_they_differ(render):
    stacks = [(called("serve", 0x10 * number),) for number in range(1, 6)]
    result = racing_from(*stacks).judge()

    text = " ".join(render(result).split())

    for number, finding in enumerate(result.findings, start=1):
        assert finding.fingerprint in text
        assert f"its tensor set is from serve (libprogram.so+0x{number}0)" in text
    assert "is from" not in render(racing_from(stacks[0]).judge())


@browsing(namesakes, size=(100, 30))
async def test_the_browser_keeps_them_apart(pilot):
    screen = await after(pilot, "down")
    assert all(f"{one.id} {one.fingerprint[:6]}" in screen for one in (FIRST, SECOND))
    assert "its tensor set is from right" in screen

    assert f"{FIRST.fingerprint}  conflict 1 of 2" in await after(pilot, "up", "2")
    assert f"{SECOND.fingerprint}  conflict 1 of 1" in await after(pilot, "1", "down", "2")
    assert pilot.app.query_one(Timeline).occurrence.later == SECOND.example.later.event.id

    assert "1 filtered out" in await after(pilot, "1", "slash", *SECOND.fingerprint[:5], "enter")
    await after(pilot, "a", "k", "enter")
    entries = load_gate(suppressions=["hazard-trace.toml"]).suppressions
    left = namesakes().judge(suppressions=entries).findings
    assert [one.fingerprint for one in left] == [FIRST.fingerprint]


def test_a_running_program_gets_both_announced(trace, capsys):
    live = LiveReport(load_gate())
    with open_trace(trace) as opened:
        analyser = Analyser(opened)
        analyser.catch_up()
        live.look(analyser)

    assert capsys.readouterr().err.count("new finding:") == 2
