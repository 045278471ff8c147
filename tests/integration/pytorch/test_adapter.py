"""What the recorder takes from PyTorch, and what it leaves as it is."""

import json
from functools import cache

import pytest

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.analysis.stored import from_rows, to_rows
from hazard_trace.tracer.trace.reader import open_trace
from support.tool import REPOSITORY, record
from support.torch_builds import NEWEST, on_torch_releases, torch_python

pytestmark = [pytest.mark.torch, pytest.mark.xdist_group("adapter")]

PROGRAMS = REPOSITORY / "tests/programs/torch_adapter"
HANDS_OUT = "Tensor::tolist or Tensor::numpy"
# What the recorder and the analysis from before the adapter gave for the functions of races.py.
RELEASED_IDS = {"copies": "22d6a40e", "store": "fa4426e9", "early_read": "6de559ba"}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @cache
    def record_once(release, script, *options):
        folder, (name, *arguments) = tmp_path_factory.mktemp("adapter"), script.split()
        (folder / "sitecustomize.py").touch()
        command = [torch_python(release), PROGRAMS / name, *arguments]
        environment = {"PYTHONPATH": str(folder)}
        return record(folder / "trace.db", command, "--simulate=cuda", *options, env=environment)

    return record_once


def finding_in(recording, function):
    """The only one that a function of races.py has."""
    (finding,) = [one for one in recording.findings if line_in(one["earlier"], function)]
    return finding


def line_in(side, function):
    """The source of the line of that function of races.py that the stack holds, or None."""
    frames = [one for one in side["stack"] if one.startswith(f"{function} (") and "races.py" in one]
    number = frames and int(frames[0].rpartition(":")[2].rstrip(")"))
    return (PROGRAMS / "races.py").read_text().splitlines()[number - 1].strip() if frames else None


@on_torch_releases
@pytest.mark.parametrize(
    ("function", "kind", "earlier", "later", "shape"),
    [
        ("reuse", "write-after-write", "self of aten::neg_", "result of aten::zeros", "6"),
        ("in_a_thread", "read-after-write", "self of aten::neg_", "self of aten::exp", "7"),
        ("backward", "write-after-read", "other of aten::mul", "self of aten::zero_", "8"),
        ("copies", "read-after-write", "self of aten::copy_", "self of aten::to", "10"),
        ("store", "write-after-read", "self of aten::to", "self of aten::add_", "11"),
        ("early_read", "read-after-write", "result of aten::to", f"self of {HANDS_OUT}", "12"),
    ],
)
def test_a_race_is_one_certain_finding_that_names_both_tensors(
    recorded, release, function, kind, earlier, later, shape
):
    finding = finding_in(recorded(release, "races.py"), function)

    assert (finding["kind"], finding["certainty"]) == (kind, "certain")
    assert finding["tensors"] == [f"{name} (float32[{shape}])" for name in (earlier, later)]
    assert ("record_stream" in finding["advice"]) == (function == "reuse")
    assert "cuda" not in finding["advice"]


@on_torch_releases
def test_printing_a_pending_download_is_one_finding(recorded, release):
    finding = finding_in(recorded(release, "races.py"), "printed")

    assert line_in(finding["later"], "printed") == "str(host)"


@on_torch_releases
def test_an_operator_that_copies_and_then_launches_is_one_finding(recorded, release):
    finding = finding_in(recorded(release, "races.py"), "linear")

    assert finding["certainty"] == "certain"
    assert finding["tensors"] == [
        "new memory of aten::linear",
        "self of aten::relu (float32[3, 5])",
    ]


def test_stored_results_keep_the_free_of_a_reuse(recorded):
    with open_trace(recorded(NEWEST, "races.py").trace) as trace:
        analysis = analyse(trace)
        stored = from_rows(trace, to_rows(analysis))
    before, after = (
        [(one.freed.event.id, one.freed.stack) for one in kept.conflicts if one.freed]
        for kept in (analysis, stored)
    )

    assert len(before) == 1
    assert after == before


def test_the_same_program_with_its_waits_is_clean(recorded):
    recorded(NEWEST, "races.py fixed").assert_clean()


@on_torch_releases
def test_rows_that_data_picks_give_only_a_possible_finding(recorded, release):
    assert finding_in(recorded(release, "races.py"), "picked_rows")["certainty"] == "possible"


@on_torch_releases
def test_an_operator_on_autograds_thread_has_the_line_of_backward(recorded, release):
    finding = finding_in(recorded(release, "races.py"), "backward")

    assert ".backward(" in line_in(finding["earlier"], "backward")
    assert any("MulBackward0" in frame for frame in finding["earlier"]["stack"])


def test_without_the_adapter_the_certain_findings_have_the_same_names(recorded):
    followed, guessed = recorded(NEWEST, "races.py"), recorded(NEWEST, "races.py", "--no-torch")
    certain = [one for one in guessed.findings if one["certainty"] == "certain"]
    transfers = [finding_in(guessed, function) for function in ("copies", "store")]

    assert not any("aten::" in name for name in guessed.tensors)
    assert all(one in certain for one in transfers)
    assert {(one["id"], one["fingerprint"]) for one in transfers} <= {
        (one["id"], one["fingerprint"]) for one in followed.findings
    }


@pytest.mark.parametrize("watches_reads", [False, True], ids=["plain", "--watch-reads"])
def test_a_certain_finding_has_the_id_that_was_released(recorded, watches_reads):
    recording = recorded(NEWEST, "races.py", *["--watch-reads"] * watches_reads)
    functions = ["copies", "store", "early_read"] if watches_reads else ["copies", "store"]
    found = {function: finding_in(recording, function) for function in functions}

    assert {one["certainty"] for one in found.values()} == {"certain"}
    assert all(found[function]["id"] == RELEASED_IDS[function] for function in functions)


@on_torch_releases
def test_a_poll_by_pytorchs_watchdog_is_not_the_programs_wait(recorded, release):
    findings = recorded(release, "collectives.py").findings

    assert {one["kind"] for one in findings} == {"write-after-write", "write-after-read"}
    for finding in findings:
        assert finding["certainty"] == "certain"
        assert finding["tensors"] == ["self of aten::div_ (float32[6])"]
        assert "work.wait()" in finding["advice"]


def test_a_view_is_exactly_its_bytes_even_across_mappings(recorded):
    recording = recorded(NEWEST, "views.py")
    printed = json.loads(recording.stdout)
    with open_trace(recording.trace) as trace:
        events = [one for one in trace.events() if one.call and one.call.name == "aten::neg"]
    reads = [[x for x in one.footprint.accesses if x.mode == "read"] for one in events]
    first = min(access.buffer.id for accesses in reads for access in accesses)

    def bytes_of(access):
        start = access.offset + printed["mapping"] * (access.buffer.id != first)
        stride, width = access.stride or 1, access.width or 1
        return {start + one for one in range(access.length) if one % stride < width}

    recording.assert_clean()
    assert all(one.exact and one.end <= one.buffer.size for accesses in reads for one in accesses)
    assert any(len({one.buffer for one in accesses}) == 2 for accesses in reads)
    assert [set().union(*map(bytes_of, one)) for one in reads] == list(map(set, printed["views"]))


def test_the_adapter_changes_no_result(recorded):
    followed, guessed = recorded(NEWEST, "results.py"), recorded(NEWEST, "results.py", "--no-torch")

    followed.assert_clean()
    assert followed.stdout == guessed.stdout
    assert "True None True" in followed.stdout
    assert followed.query("SELECT 1 FROM calls WHERE name = 'aten::tanh'")
