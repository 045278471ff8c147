"""Markdown, SARIF and JUnit, each read back by someone else's parser."""

import json

import jsonschema
import junitparser
import pytest
from markdown_it import MarkdownIt

from hazard_trace.sanitizer.gate.verdict import judge
from hazard_trace.viewer.reports.json import render_json
from hazard_trace.viewer.reports.junit import render_junit
from hazard_trace.viewer.reports.markdown import render_markdown
from hazard_trace.viewer.reports.sarif import render_sarif
from hazard_trace.viewer.reports.text import render_text
from support.checkers import sarif_schema
from support.in_process import output_of
from support.story import DEVICE, GPU, OTHER_GPU, PINNED, Story, frames, read, write
from support.tool import REPOSITORY, tool
from support.written import HOSTILE_SHOWN, cut_short, hostile, save, serving, with_more_findings

EXAMPLE = REPOSITORY / "examples/llama-server.db"


def report(trace, form, *gate):
    return output_of("report", trace, "--format", form, *gate)


def valid_sarif(text):
    document = json.loads(text)
    jsonschema.validate(document, sarif_schema(), format_checker=jsonschema.FormatChecker())
    return document["runs"][0]


def test_sarif_of_a_real_trace_is_valid():
    text = report(EXAMPLE, "sarif", "--suppressions", "llama.cpp")
    results = valid_sarif(text)["results"]

    assert [(one["ruleId"], one["level"]) for one in results] == [("write-after-read", "error")] * 3
    assert all(one["locations"][0]["physicalLocation"] for one in results)
    with pytest.raises(jsonschema.ValidationError):
        valid_sarif(text.replace('"level": "error"', '"level": "fatal"'))


def test_sarif_points_into_the_checkout_and_knows_the_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = str(tmp_path / "src/my inputs.cpp")
    trace = save(with_more_findings(serving(source=source)), tmp_path / "three.db")
    baseline = tmp_path / "main.json"
    baseline.write_text(render_json(serving().judge()))
    results = valid_sarif(report(trace, "sarif", "--baseline", baseline))["results"]

    assert results[0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "src/my%20inputs.cpp"},
        "region": {"startLine": 3},
    }
    assert [(one["baselineState"], one["level"]) for one in results] == [
        ("unchanged", "warning"),
        ("new", "error"),
        ("new", "warning"),
    ]


@pytest.mark.parametrize(
    ("story", "conclusive", "totals"),
    [
        (with_more_findings(serving()), True, (4, 2, 0, 1)),
        (serving(fixed=True), True, (1, 0, 0, 0)),
        (cut_short(), False, (1, 0, 1, 0)),
    ],
)
def test_no_format_shows_a_false_green(story, conclusive, totals):
    result = story.judge()
    (suite,) = junitparser.JUnitXml.fromstring(render_junit(result).encode())
    (invocation,) = valid_sarif(render_sarif(result))["invocations"]

    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == totals
    assert invocation["executionSuccessful"] is conclusive
    assert render_markdown(result).startswith(f"## hazard-trace: {result.verdict}")


def test_markdown_stays_short_however_much_was_found():
    story = serving(0)
    for number in range(200):
        story.launch(GPU, read(PINNED))
        story.host("tensor_set", write(PINNED), stack=frames(f"caller_{number}"))
        story.synchronize(GPU)
    text = render_markdown(story.judge())

    assert "200 findings fail the gate" in text
    assert "and 187 more" in text
    assert len(text.splitlines()) < 75
    assert len(report(EXAMPLE, "markdown")) < 4000


def test_markdown_names_no_home_directory(tmp_path):
    accepted = tmp_path / "accepted.toml"
    accepted.write_text('[[suppress]]\nreason = "known"\nid = "9b51322c"')
    text = tool(
        "report",
        EXAMPLE,
        "--format",
        "markdown",
        "--suppressions",
        accepted,
        env={"HOME": str(tmp_path)},
    ).stdout

    assert "by ~/accepted.toml:1: known" in text


@pytest.fixture
def hostile_trace(tmp_path):
    return save(hostile(), tmp_path / "hostile.db")


def test_hostile_names_stay_inside_code_in_markdown(hostile_trace):
    text = report(hostile_trace, "markdown")
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    tokens = [child for block in blocks for child in block.children or [block]]

    assert {one.type for one in tokens if "bold" in one.content} == {"fence", "code_inline"}
    assert not any(one.type.startswith("html") for one in tokens)
    assert text.replace("\n", "").isprintable()


def test_hostile_names_stay_text_in_xml_and_sarif(hostile_trace):
    (suite,) = junitparser.JUnitXml.fromstring(report(hostile_trace, "junit").encode())
    message = valid_sarif(report(hostile_trace, "sarif"))["results"][0]["message"]["text"]

    assert [HOSTILE_SHOWN in case.result[0].text for case in suite] == [True] * 6
    assert "\\[bold\\]x\\[/\\]" in message
    assert "{{0}}" in message


@pytest.mark.parametrize(
    "render", [render_text, render_json, render_markdown, render_sarif, render_junit]
)
def test_every_format_says_what_undocumented_behaviour_a_finding_rests_on(render):
    result = serving().judge()
    assert "promises" not in render(result)

    result.analysis.conflicts[0].undocumented = ("memset-returns-early",)
    text = render(judge(result.analysis, result.gate))

    assert "memset-returns-early" in text
    assert render is render_json or "no vendor promises" in text


def test_a_pending_copy_can_be_the_only_work_of_the_queue_that_runs_it():
    story = Story()
    story.add("tensor_copy_async", write(DEVICE), queue=OTHER_GPU, source_queue=GPU)
    result = story.judge()

    assert [one["queue"] for one in json.loads(render_json(result))["pending"]] == ["GPU0"]
    assert "GPU0: 1 asynchronous copy" in render_text(result)
