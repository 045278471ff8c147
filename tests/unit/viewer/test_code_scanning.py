"""What GitHub asks of a SARIF upload, beyond the schema."""

import json

import jsonschema
import pytest

from hazard_trace.tracer.trace.events import Gap, GapKind
from hazard_trace.viewer.reports import sarif
from support.checkers import sarif_schema
from support.namesakes import namesakes
from support.story import DEVICE, GPU, Story, read, write
from support.written import cut_short, serving, with_more_findings


def run_of(story):
    document = json.loads(sarif.render_sarif(story.judge()))
    jsonschema.validate(document, sarif_schema())
    return document["runs"][0]


def notifications(run):
    (invocation,) = run["invocations"]
    notes = invocation["toolExecutionNotifications"]
    return invocation["executionSuccessful"], {
        one["message"]["text"]: one["level"] for one in notes
    }


def test_each_rule_has_its_descriptions_and_help():
    rules = run_of(serving())["tool"]["driver"]["rules"]

    assert len(rules) == 4
    for rule in rules:
        for key in ("shortDescription", "fullDescription", "help"):
            assert 0 < len(rule[key]["text"]) <= 1024


def test_an_incomplete_run_keeps_its_results_and_says_what_it_missed():
    story = serving()
    assert "incomplete" not in run_of(story)["results"][0]["message"]["text"]
    story.gaps = [Gap(GapKind.LOST, "events were lost")]

    run = run_of(story)
    is_successful, levels = notifications(run)

    assert (is_successful, levels["events were lost"]) == (True, "warning")
    assert (
        "may have missed other findings: events were lost" in run["results"][0]["message"]["text"]
    )
    assert run["properties"]["blind"] == ["lost"]


def test_an_inconclusive_run_with_no_results_closes_no_alert():
    is_successful, levels = notifications(run_of(cut_short()))

    assert (is_successful, levels["events were lost"]) == (False, "error")


def test_findings_on_one_line_are_separate_alerts():
    first, second = (one["partialFingerprints"] for one in run_of(namesakes())["results"])

    assert first["findingId/v1"] == second["findingId/v1"]
    assert first["primaryLocationLineHash"] != second["primaryLocationLineHash"]
    assert first["findingFingerprint/v1"] == namesakes().judge().findings[0].fingerprint


def test_a_finding_with_no_stack_has_a_file_and_a_line():
    story = Story()
    story.launch(GPU, read(DEVICE))
    story.host("tensor_set", write(DEVICE))

    (result,) = run_of(story)["results"]

    for location in (*result["locations"], *result["relatedLocations"]):
        assert location["physicalLocation"] == {
            "artifactLocation": {"uri": "unknown"},
            "region": {"startLine": 1},
        }
    assert f"]({result['relatedLocations'][0]['id']})" in result["message"]["text"]


@pytest.mark.parametrize("folder", ["checkout/linked", "outside"])
def test_a_path_through_a_link_is_resolved(tmp_path, monkeypatch, folder):
    (tmp_path / "checkout/src").mkdir(parents=True)
    (tmp_path / folder).symlink_to(tmp_path / "checkout/src")
    monkeypatch.chdir(tmp_path / "checkout")

    (result,) = run_of(serving(source=str(tmp_path / folder / "inputs.cpp")))["results"]

    assert result["locations"][0]["physicalLocation"]["artifactLocation"] == {
        "uri": "src/inputs.cpp"
    }


def test_results_beyond_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(sarif, "_MOST_RESULTS", 2)

    run = run_of(with_more_findings(serving()))

    assert [one["level"] for one in run["results"]] == ["error", "error"]
    assert notifications(run)[1]["1 finding left out; the JSON has all"] == "warning"
