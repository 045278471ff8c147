"""--watch-reads on a runtime's memory: each kind of it, neighbours, signals and threads."""

from collections import Counter

import pytest

from support.bare import on_standin
from support.builds import PROGRAMS
from support.gpu_toolkits import nvcc

WATCH = "--watch-reads"
READ = ("read-after-write", "memcpy_async", "host_read", "certain")
STORE = ("write-after-write", "memcpy_async", "host_store", "certain")
SAME = ("write-after-read", "memcpy_async", "host_store", "certain")
QUICK = {"read_managed", "copy_across_the_edge"}
PAIRS = {
    "read_managed": {READ: 1},
    "store_into_managed_result": {STORE: 1},
    "store_same_into_managed_input": {SAME: 1},
    "read_managed_upload_from_pageable": {READ: 1},
    "store_same_into_registered_input": {SAME: 1},
    "load_across_the_edge": {READ: 1},
    "store_across_the_edge": {SAME: 1},
    "copy_across_the_edge": {READ: 4},
    "string_beside_a_result": {READ: 1},
    "read_then_store": {READ: 1, STORE: 1},
    "read_two_results": {READ: 2},
    "read_with_signals_blocked": {READ: 1},
    "neighbours_in_a_handler": {READ: 1},
    "handlers_of_strict_c": {READ: 1},
    "small_signal_stack": {READ: 1},
}


@pytest.fixture
def play(run, compiled):
    program = compiled("guard_scenarios.cpp", None, *on_standin())
    return lambda *words, options=(): run([program, *words], "--simulate", "cuda", WATCH, *options)


def counts_of(recording):
    assert "exited with status 0" in recording.stderr
    counts = Counter()
    for one in recording.findings:
        operations = one["earlier"]["operation"], one["later"]["operation"]
        counts[one["kind"], *operations, one["certainty"]] += one["count"]
    return counts


@pytest.mark.parametrize(
    "name", [pytest.param(one, marks=() if one in QUICK else pytest.mark.slow) for one in PAIRS]
)
def test_racy_and_fixed(play, name):
    assert counts_of(play(name)) == PAIRS[name]
    fixed = play(name, "fixed")
    fixed.assert_clean()
    assert fixed.report["coverage"]["gaps"] == []


@pytest.mark.slow
def test_the_runtimes_own_copy_during_a_wait_is_not_the_hosts(play):
    late = ["--schedule", "late"]

    play("read_managed", "fixed", options=late).assert_clean()
    assert counts_of(play("read_managed", options=late)) == {READ: 1}


@pytest.mark.slow
def test_the_stack_starts_at_the_very_instruction(play):
    """It is the first of its line, so the byte before it belongs to the line above."""
    (finding,) = play("read_managed").findings

    innermost = finding["later"]["stack"][0]
    line = int(innermost.removesuffix(")").rpartition(":")[2])
    assert "access" in innermost
    assert "(+*memory)" in (PROGRAMS / "guard_scenarios.cpp").read_text().splitlines()[line - 1]


@pytest.mark.slow
def test_a_read_during_another_threads_wait(run, compiled):
    shim = compiled("slow_wait_shim.cpp", None, "-shared", "-fPIC")
    program = compiled("guard_scenarios.cpp", None, str(shim), *on_standin())
    command = [program, "read_during_another_threads_wait"]

    assert counts_of(run(command, WATCH)) == {READ: 1}
    run([*command, "fixed"], WATCH).assert_clean()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["system_call_after_an_implicit_wait", "read_only_input_stays_so"])
def test_protection_is_as_it_was_once_the_work_is_done(play, name):
    play(name).assert_clean()


@pytest.mark.slow
def test_a_fault_of_another_kind_on_a_guarded_page_is_a_crash(play):
    play("jump_into_a_guarded_page").assert_inconclusive("killed by SIGSEGV")


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["pinned", "managed"])
def test_a_kernels_argument_is_guarded_and_hides_no_exact_range(run, tmp_path, memory):
    command = [nvcc("guarded_kernels.cu", tmp_path / "program"), memory]

    assert counts_of(run(command, "--simulate", "cuda", WATCH)) == {
        ("read-after-write", "kernel_launch", "host_read", "possible"): 1,
        READ: 1,
    }
    run([*command, "fixed"], "--simulate", "cuda", WATCH).assert_clean()
