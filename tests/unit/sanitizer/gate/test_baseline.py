import json
from dataclasses import replace

import pytest

from hazard_trace.tracer.trace.events import Simulation
from support.story import DEVICE, GPU, frames, write
from support.tool import assert_one_line_error, report_of, tool
from support.written import cut_short, save, serving, wait, with_more_findings


@pytest.fixture
def one(tmp_path):
    return save(serving(), tmp_path / "one.db")


@pytest.fixture
def three(tmp_path):
    return save(with_more_findings(serving()), tmp_path / "three.db")


def baseline_of(trace):
    path = trace.with_suffix(".json")
    path.write_text(tool("report", trace, "--format", "json").stdout)
    return path


def test_only_new_findings_fail(one, three):
    gate = ("--baseline", baseline_of(one))
    checked = tool("check", three, *gate)
    failing = [one["kind"] for one in report_of(three, *gate)["findings"] if one["fails"]]

    assert tool("check", one, *gate).returncode == 0
    assert (checked.returncode, failing) == (1, ["read-after-write"])
    assert "3 conflicts  (in the baseline)" in checked.stdout
    assert "1 conflict  (new)" in checked.stdout


def test_fixed_findings_are_listed(one, three):
    gate = ("--baseline", baseline_of(three))
    checked = tool("check", one, *gate)
    fixed = report_of(one, *gate)["fixed"]

    assert checked.returncode == 0
    assert [one["kind"] for one in fixed] == ["read-after-write", "write-after-write"]
    assert f"Fixed       read-after-write  {fixed[0]['id']}" in checked.stdout


@pytest.mark.parametrize(
    ("change", "is_retest"),
    [
        ({}, True),
        ({"simulation": Simulation("integrated", 2, "late")}, True),
        ({"command": "server ... -ngl 99 ..."}, True),
        ({"simulation": Simulation("discrete", 2)}, False),
        ({"simulation": Simulation("integrated", 1)}, False),
        ({"simulation": None}, False),
        ({"command": "server -ngl 99 -nkvo"}, False),
        ({"command": "bench -ngl 99"}, False),
        ({"workload": "exercise"}, False),
        ({"environment": "LLAMA_GRAPH_REUSE_DISABLE=1"}, False),
    ],
    ids=str,
)
def test_only_a_run_of_the_same_configuration_fixes_a_finding(one, tmp_path, change, is_retest):
    story = serving(fixed=True)
    story.run = replace(story.run, **change)
    baseline = tmp_path / "main.json"
    baseline.write_text(json.dumps(report_of(one)))

    report = report_of(save(story, tmp_path / "fixed.db"), "--baseline", baseline)

    assert report["verdict"] == "clean"
    assert (len(report["fixed"]), len(report["not_retested"])) == (is_retest, not is_retest)


def test_a_suppressed_finding_is_not_fixed(one, tmp_path):
    accepted = tmp_path / "accepted.toml"
    accepted.write_text('[[suppress]]\nreason = "known"\ntensor = "mask"')
    report = report_of(one, "--baseline", baseline_of(one), "--suppressions", accepted)

    assert (report["findings"], report["fixed"]) == ([], [])


def test_an_inconclusive_run_fixes_nothing(one, tmp_path):
    checked = tool("check", save(cut_short(), tmp_path / "cut.db"), "--baseline", baseline_of(one))

    assert checked.returncode == 3
    assert "Fixed" not in checked.stdout
    assert "cannot tell what is fixed" in " ".join(checked.stdout.split())


def test_a_finding_that_has_become_certain_is_new(three, tmp_path):
    story = serving(0)
    story.launch(GPU, write(DEVICE, tensor="cache"), stack=frames("compute"))
    story.host("tensor_set", write(DEVICE, tensor="cache"), stack=frames("restore"))
    wait(story, GPU)
    (finding,) = report_of(save(story, tmp_path / "a.db"), "--baseline", baseline_of(three))[
        "findings"
    ]

    assert finding["id"] in {one["id"] for one in report_of(three)["findings"]}
    assert (finding["fails"], finding["in_baseline"]) == (True, False)


def test_of_two_entries_with_one_id_the_certain_one_counts(one, tmp_path):
    (finding,) = report_of(one)["findings"]
    entries = [{"id": finding["id"], "certainty": word} for word in ("certain", "possible")]
    (tmp_path / "old.json").write_text(json.dumps({"findings": entries}))

    assert tool("check", one).returncode == 1
    assert tool("check", one, "--baseline", tmp_path / "old.json").returncode == 0


def test_run_takes_a_baseline(scenario, tmp_path):
    racy = scenario("set")
    again = scenario("set", gate=("--baseline", baseline_of(racy.trace)))

    assert (racy.status, again.status, again.ids) == (1, 0, racy.ids)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows_reads_the_same(one, encoding):
    path = baseline_of(one)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))

    assert tool("check", one, "--baseline", path).returncode == 0


def second_finding(**keys):
    return json.dumps({"findings": [{"id": "0123abcd"}, keys]}, indent=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"schema": 1,\n"finding": []}', ":3: unknown key 'finding'; did you mean 'findings'"),
        (second_finding(kind="x", ID="0123abcd"), ":8: unknown key 'ID'; did you mean 'id'"),
        (second_finding(id="0123abcd", certanty="possible"), ":8: unknown key 'certanty'"),
        (second_finding(id="0123abcd", certainty="sure"), ":8: unknown certainty 'sure'"),
        (second_finding(kind="x"), ":6: the key 'id' is missing"),
        (second_finding(id=12345678), ":7: an id is 8 hex digits in quotes"),
        ('{"findings": [],\n"schema": 2}', ":2: this release reads schema 1"),
        ('{"findings": ["0123abcd"]}', ":1: findings takes a list of"),
        ('{"findings": [\n}', ":2: not valid JSON"),
        ("[" * 5000, ":1: not valid JSON"),
        ('{"findings": [],\n"program": 1}', ":2: program, simulation or runs is not as"),
        ('{"findings": [],\n"runs": [{}]}', ":2: program, simulation or runs is not as"),
        ("[]", ":1: this is not a report"),
        ("", "is empty"),
        ("SQLite format 3\0", "is a trace, not a report"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_line(one, tmp_path, text, message):
    path = tmp_path / "main.json"
    path.write_text(text)

    assert_one_line_error(tool("check", one, "--baseline", path), "main.json", message)
