"""When a stand-in runs host callbacks: in a call that waits, or on a helper thread."""

import pytest

from hazard_trace.tracer.launch.simulation import SCHEDULES
from support.gpu_toolkits import toolkit

pytestmark = pytest.mark.slow

on_schedules = pytest.mark.parametrize("schedule", SCHEDULES)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("callbacks") / "program"
    return toolkit("cuda13").compile("standin_callbacks.cpp", output)


@pytest.fixture
def play(run, program):
    """Runs checks of standin_callbacks.cpp, which must all hold."""

    def start(*checks, options=()):
        recording = run([program, *checks], "--simulate", "cuda", *options)
        assert recording.stdout == "done\n", recording.stderr
        return recording

    return start


@on_schedules
def test_only_a_call_that_waits_runs_a_callback(play, schedule):
    play("waits", options=("--schedule", schedule))


@on_schedules
def test_a_callback_that_the_host_does_not_await_hides_no_race(play, schedule):
    racy = play("racy_recycle", options=("--schedule", schedule))
    fixed = play("fixed_recycle", options=("--schedule", schedule))

    assert racy.report["verdict"] == "hazards"
    assert {finding["kind"] for finding in racy.findings} == {"write-after-read"}
    assert fixed.findings == []
    assert fixed.report["coverage"]["queues"] > 0


def test_only_a_function_that_has_been_awaited_is_held_briefly(play):
    play("awaited")


@pytest.mark.parametrize("schedule", ["eager", "late"])
def test_a_callback_that_blocks_stops_no_other_call(play, schedule):
    play("gate", "gate_in_a_wait", "wait_for_itself", options=("--schedule", schedule))


def test_held_callbacks_survive_a_fork_and_do_not_delay_an_exit(play):
    play("forks", "exits")


def test_the_helpers_transfers_are_not_taken_for_the_hosts_accesses(play):
    recording = play("transfers_on_the_helper", options=("--watch-reads",))

    assert recording.findings == []
    assert recording.report["coverage"]["queues"] > 0


def test_a_held_copy_from_memory_that_is_gone_does_not_crash(play):
    play("unmapped_source")
