"""`doctor --self-test` on the stand-ins, and on drivers made from one."""

import ctypes.util
import shutil

import pytest

from hazard_trace.sanitizer.rules.cuda_hip_table import RULES
from hazard_trace.tracer.libraries import native_library
from hazard_trace.viewer.reports.self_test import render_self_test
from hazard_trace.viewer.workflows.self_test.program import pairs_for
from hazard_trace.viewer.workflows.self_test.results import (
    Outcome,
    PairResult,
    RunVerdict,
    Section,
    SelfTest,
    Target,
)
from support.builds import compile_program
from support.doctor import run_doctor
from support.tool import assert_one_line_error

slow = pytest.mark.slow
no_driver = pytest.mark.skipif(
    any(map(ctypes.util.find_library, ["cuda", "amdhip64"])), reason="a driver is installed"
)
RACED = ["hazards", "clean", "raced", "ok"]


def self_test(*options, rules=(), **variables):
    chosen = [word for rule in rules for word in ("--rule", rule)]
    result = run_doctor("--self-test", *options, *chosen, env=variables)
    assert all(line.startswith("hazard-trace: testing ") for line in result.stderr.splitlines())
    return result


def rows_of(result):
    """Each pair as its rule, and the cells after its claim."""
    lines = [line for line in result.stdout.splitlines() if line.startswith("| ")]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    return [(rule, cells) for rule, _, *cells in rows if rule in RULES]


@pytest.mark.parametrize("runtime", ["cuda", "hip"])
def test_every_rule_has_a_pair(runtime):
    assert {pair.rule for pair in pairs_for(runtime)} == set(RULES)


@slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("runtime", "stricter"),
    [
        ("cuda", {}),
        (
            "hip",
            {
                "legacy-handle": "host waited",
                "async-between-pinned": "host waited",
                "peer-copy": "host waited",
            },
        ),
    ],
)
def test_every_pair_passes_on_a_stand_in(runtime, stricter):
    unraced = {"malloc-async": "-", "free-async": "-", "fork-join": "kept order", **stricter}

    result = self_test("--simulate", runtime)

    assert rows_of(result) == [
        (pair.rule, ["hazards", "clean", unraced.get(pair.rule, "raced"), "ok"])
        for pair in pairs_for(runtime)
    ], result.stdout
    assert result.returncode == 0
    assert f"Stand-in {runtime.upper()} GPU" in result.stdout


@slow
@no_driver
def test_without_a_gpu_it_says_so_and_uses_the_stand_ins():
    rules = ["default-handle", "graph-update"]

    result = self_test(rules=rules)

    assert (result.returncode, rows_of(result)) == (0, [(rule, RACED) for rule in rules] * 2)
    assert "No CUDA GPU was tested: no NVIDIA driver could be loaded" in result.stdout
    assert "HIP on the stand-in `hip`" in result.stdout
    assert result.stdout.endswith("says nothing of any driver.\n")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """The variables under which the self-test finds one GPU, whose driver has that fault."""
    folder = tmp_path_factory.mktemp("faulty")
    standin = native_library("standin_hip")
    link = ["-Wl,--no-as-needed", standin, f"-Wl,-rpath,{standin.parent}", "-ldl"]
    compile_program("faulty_hip.cpp", folder / "libamdhip64.so", "-shared", "-fPIC", *link)
    found = {"LD_LIBRARY_PATH": str(folder)}
    return lambda fault: {**found, "HAZARD_TRACE_SCHEDULE": "late", "FAULT": fault}


@slow
@no_driver
def test_a_sound_driver_passes_the_pairs_that_one_gpu_allows(faulty):
    result = self_test(rules=["never-recorded", "peer-copy"], **faulty("none"))

    assert rows_of(result) == [
        ("never-recorded", RACED),
        ("peer-copy", ["-", "-", "-", "needs 2 GPUs"]),
    ]
    assert "### HIP on this machine" in result.stdout
    assert result.stdout.endswith("Self-test passed: 1 passed, 1 skipped.\n")
    assert result.returncode == 0


@slow
@no_driver
def test_a_driver_that_breaks_a_rule_is_caught_though_the_verdicts_are_right(faulty):
    result = self_test(rules=["event-synchronize"], **faulty("return early"))

    by_wait, by_query = (cells for _, cells in rows_of(result))
    assert by_wait[2:] == ["CONTRADICTS", "FAILED"]
    assert by_query == RACED
    assert f'contradicts "{RULES["event-synchronize"].hip.text}"' in result.stdout
    assert result.returncode == 1


@slow
@no_driver
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("refuse", "hipEventSynchronize answered hipErrorNotSupported"), ("crash", "SIGABRT")],
)
def test_a_pair_that_cannot_finish_does_not_stop_the_next(faulty, fault, reason):
    result = self_test(rules=["event-synchronize"], **faulty(fault))

    assert [cells[-1] for _, cells in rows_of(result)] == ["UNFINISHED", "ok"]
    assert reason in result.stdout
    assert result.returncode == 3


@slow
@no_driver
def test_it_gives_up_on_a_driver_that_hangs(faulty):
    rules = ["event-record", "never-recorded", "event-synchronize"]

    result = self_test("--timeout", 8, rules=rules, **faulty("hang"))

    assert f"{', '.join(rules)}: `the program did not end in 8 s" in result.stdout
    assert "not started, after 3 pairs did not end" in result.stdout
    assert result.returncode == 3


@slow
@no_driver
def test_a_pair_that_the_driver_is_too_old_for_is_skipped_alone(tmp_path):
    """Of external-events, only the fixed program needs the function. It shares a run at first."""
    standin = native_library("standin_cuda")
    link = ["-Wl,--no-as-needed", standin, f"-Wl,-rpath,{standin.parent}", "-ldl"]
    compile_program("old_cuda.cpp", tmp_path / "libcuda.so.1", "-shared", "-fPIC", *link)
    found = {"LD_LIBRARY_PATH": str(tmp_path), "HAZARD_TRACE_SCHEDULE": "late"}
    rules = ["batch-copy", "capture", "external-events"]

    result = self_test(rules=rules, WITHHELD="cuMemcpyBatchAsync cuStreamWaitEvent", **found)

    skipped = ["-", "-", "-", "needs a newer driver"]
    assert [cells for _, cells in rows_of(result)] == [skipped, skipped, RACED, skipped]
    assert result.returncode == 0


@slow
def test_a_driver_that_does_not_start_is_not_replaced_by_a_stand_in(compiled, tmp_path):
    shutil.copy(compiled("gpu_drivers.cpp", None, "-shared", "-fPIC"), tmp_path / "libcuda.so.1")

    result = self_test(rules=["free"], LD_LIBRARY_PATH=str(tmp_path), DRIVER_STATUS="3")

    assert "No pair could run: `cuInit answered CUDA_ERROR_NOT_INITIALIZED`" in result.stdout
    assert "stand-in" not in result.stdout
    assert result.returncode == 3


@pytest.mark.parametrize(
    ("racy", "fixed", "outcome"),
    [
        ("hazards", "clean", Outcome.PASSED),
        ("clean", "clean", Outcome.FAILED),
        ("hazards", "hazards", Outcome.FAILED),
        ("inconclusive", "inconclusive", Outcome.UNFINISHED),
    ],
)
def test_a_wrong_verdict_is_reported_in_plain_text(racy, fixed, outcome):
    result = PairResult(pairs_for("cuda")[0], RunVerdict(racy, []), RunVerdict(fixed, []))
    test = SelfTest([Section(Target("cuda"), "13.0", ["`GPU\x1b[31m"], [result])], {})

    text = render_self_test(test)

    assert test.outcome is outcome
    assert ("verdict should be" in text) == (outcome is not Outcome.PASSED)
    assert r"Device 0: ` GPU\x1b[31m`" in text


def test_an_unknown_rule_is_one_line():
    result = run_doctor("--self-test", "--rule", "legacy")

    assert_one_line_error(result, "no rule legacy", "legacy-stream")


def test_its_options_need_it():
    result = run_doctor("--simulate", "cuda")

    assert result.returncode == 2
    assert "need --self-test" in result.stderr
