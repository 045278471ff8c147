"""Several traces give one verdict, and every format says which of them shows a finding."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.gate.several import judge_runs
from hazard_trace.sanitizer.gate.verdict import Gate, NamedRun, load_gate
from hazard_trace.tracer.trace.events import Simulation
from hazard_trace.viewer.reports.json import render_json
from hazard_trace.viewer.reports.junit import render_junit
from hazard_trace.viewer.reports.markdown import render_markdown
from hazard_trace.viewer.reports.sarif import render_sarif
from hazard_trace.viewer.reports.text import render_text
from support.in_process import invoke, output_of
from support.tool import assert_one_line_error
from support.written import HOSTILE, cut_short, save, serving, with_more_findings


def on(device, story):
    story.run = replace(story.run, simulation=Simulation(device, 2))
    return story


@pytest.fixture(autouse=True)
def traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(on("integrated", serving(3)), "apu.db")
    save(on("vulkan", with_more_findings(serving(2))), "vulkan.db")
    save(on("discrete", serving(fixed=True)), "clean.db")
    save(on("metal", serving(fixed=True)), "also-clean.db")
    save(cut_short(), "cut.db")


def report(*arguments):
    return json.loads(output_of("report", *arguments, "--format", "json"))


@pytest.mark.parametrize(
    ("other", "status"), [("also-clean.db", 0), ("apu.db", 1), ("cut.db", 3), ("absent.db", 2)]
)
def test_the_worst_trace_decides(other, status):
    assert invoke("check", "clean.db", other).returncode == status
    assert invoke("check", other, "clean.db").returncode == status


def test_a_finding_is_listed_once_with_the_runs_that_show_it():
    merged = report("clean.db", "apu.db", "vulkan.db", "cut.db")
    shared, *others = merged["findings"]

    assert (shared["count"], shared["runs"]) == (5, ["apu", "vulkan"])
    assert [one["runs"] for one in others] == [["vulkan"], ["vulkan"]]
    assert [(run["name"], run["verdict"], len(run["findings"])) for run in merged["runs"]] == [
        ("clean", "clean", 0),
        ("apu", "hazards", 1),
        ("vulkan", "hazards", 3),
        ("cut", "inconclusive", 0),
    ]
    assert merged["runs"][1]["findings"] == [shared["fingerprint"]]
    assert merged["reasons"] == [f"cut: {reason}" for reason in report("cut.db")["reasons"]]
    assert merged["coverage"]["events"] == sum(run["coverage"]["events"] for run in merged["runs"])
    assert merged.keys() - {"runs"} == report("apu.db").keys()


def test_a_trace_that_is_named_twice_counts_once():
    assert report("apu.db", "./apu.db") == report("apu.db")


def test_traces_of_one_name_are_told_apart_by_their_paths(tmp_path):
    (tmp_path / "other").mkdir()
    save(serving(), "other/apu.db")

    assert report("apu.db", "other/apu.db")["findings"][0]["runs"] == ["apu.db", "other/apu.db"]


def test_a_damaged_trace_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("some words")

    assert_one_line_error(invoke("check", "clean.db", "notes.db"), "notes.db")


@pytest.mark.parametrize("output_format", ["text", "markdown", "junit", "sarif"])
def test_every_format_names_the_configurations(output_format):
    alone = output_of("report", "apu.db", "--format", output_format)
    merged = output_of("report", "clean.db", "apu.db", "vulkan.db", "--format", output_format)

    assert "2 integrated GPUs" in alone
    assert "apu, vulkan" in merged
    assert "clean: server -ngl 99; 2 discrete GPUs" in merged


def test_a_finding_is_fixed_once_every_configuration_that_had_it_has_been_run_again(tmp_path):
    (tmp_path / "main.json").write_text(json.dumps(report("apu.db", "vulkan.db", "clean.db")))
    save(on("integrated", serving(fixed=True)), "apu-fixed.db")
    save(on("vulkan", serving(fixed=True)), "vulkan-fixed.db")

    def counts(*traces):
        compared = report(*traces, "--baseline", "main.json")
        return len(compared["fixed"]), len(compared["not_retested"])

    assert counts("clean.db") == counts("apu-fixed.db") == (0, 3)
    assert counts("vulkan-fixed.db", "clean.db") == (2, 1)
    assert counts("vulkan-fixed.db", "apu-fixed.db", "cut.db") == (3, 0)


def test_runs_that_a_trace_cannot_tell_apart_are_matched_by_name(tmp_path):
    save(serving(), "hybrid.db")
    save(serving(fixed=True), "dense.db")
    (tmp_path / "main.json").write_text(json.dumps(report("hybrid.db", "dense.db")))
    (tmp_path / "hybrid.db").unlink()
    save(serving(fixed=True), "hybrid.db")

    assert report("dense.db", "clean.db", "--baseline", "main.json")["fixed"] == []
    assert len(report("hybrid.db", "clean.db", "--baseline", "main.json")["fixed"]) == 1


def test_a_sweep_of_one_model_does_not_fix_the_finding_of_another(tmp_path):
    def swept(name, story, gate):
        return judge_runs([NamedRun(name, f"run -m {name}", None, analyse(story))], gate)

    (tmp_path / "main.json").write_text(render_json(swept("hybrid", serving(), Gate())))
    gate = load_gate(baseline="main.json")

    assert swept("dense", serving(fixed=True), gate).fixed == []
    assert len(swept("hybrid", serving(fixed=True), gate).fixed) == 1


def test_markdown_names_no_home_where_runs_are_named_by_their_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "other").mkdir()
    save(serving(), "other/apu.db")

    shown = output_of("report", *tmp_path.rglob("apu.db"), "--format", "markdown")

    assert "~/other/apu.db" in shown and str(tmp_path) not in shown


def test_the_verdict_counts_what_was_accepted(tmp_path):
    (tmp_path / "mask.toml").write_text('[[suppress]]\nreason = "known"\ntensor = "mask"')
    gate = "--suppressions", "mask.toml"

    assert "clean (1 finding accepted by suppressions, and no other)" in output_of(
        "check", "apu.db", *gate
    )
    assert "gate; 1 finding accepted by" in invoke("check", "apu.db", "vulkan.db", *gate).stdout
    assert "clean (no findings)" in output_of("check", "clean.db", *gate)
    assert report("apu.db", *gate)["accepted"] == 1


def test_a_skipped_run_is_no_doubt_but_a_failed_one_is():
    clean = NamedRun("a", "", None, analyse(serving(fixed=True)))
    skipped = NamedRun("b", "", None, None, "the build has no such option", skipped=True)
    failed = NamedRun("c", "", None, None, "it left no trace")

    assert judge_runs([clean, skipped], Gate()).verdict == "clean"
    assert judge_runs([clean, failed], Gate()).doubts == ["c: it left no trace"]
    assert judge_runs([skipped], Gate()).verdict == "inconclusive"


def test_a_command_is_never_wrapped():
    command = "hazard-trace run" + " --option" * 40
    result = judge_runs([NamedRun("a", command, "a.db", analyse(serving()))], Gate())

    assert command in render_text(result)
    assert command in render_markdown(result)


def test_the_name_of_a_run_stays_plain_text():
    runs = [
        NamedRun(HOSTILE, HOSTILE, HOSTILE, analyse(serving())),
        NamedRun(HOSTILE + "2", "", None, None, HOSTILE),
        NamedRun(HOSTILE + "3", "", None, None, HOSTILE, skipped=True),
    ]
    result = judge_runs(runs, Gate())

    assert json.loads(render_json(result))["runs"][0]["name"] == HOSTILE
    assert len(ElementTree.fromstring(render_junit(result)).findall(".//testcase")) == 5
    for render in (render_text, render_markdown, render_junit, render_sarif):
        assert "\x1b[2J" not in render(result)
        assert "\u202e" not in render(result)
