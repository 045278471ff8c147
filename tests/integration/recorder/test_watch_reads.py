"""--watch-reads: the host's own loads and stores, caught by page protection."""

import re
import sys
from functools import partial

import pytest

from support.builds import PROGRAMS, on_builds

pytestmark = pytest.mark.slow

WATCH = ["--watch-reads"]
PAIRS = {
    "read_result": ("read-after-write", "tensor_get_async", "host_read"),
    "store_into_result": ("write-after-write", "tensor_get_async", "host_store"),
    "store_the_same_value": ("write-after-read", "graph_launch", "host_store"),
}


@pytest.fixture
def play(scenario):
    return partial(scenario, program="reading_scenarios.cpp", options=WATCH)


@pytest.mark.parametrize("name", PAIRS)
def test_racy_and_fixed_and_off_by_default(play, name):
    racy = play(name)

    assert racy.shapes == {(*PAIRS[name], "certain")}
    assert any(name in frame for frame in racy.findings[0]["later"]["stack"])
    play(name, "fixed").assert_clean()
    play(name, options=()).assert_clean()


def test_the_stack_has_the_line_of_the_read_and_results_are_unchanged(play):
    racy = play("read_result")

    frame = next(frame for frame in racy.findings[0]["later"]["stack"] if "read_result" in frame)
    line = int(re.search(r"\.cpp:(\d+)\)$", frame)[1])
    assert "printf" in (PROGRAMS / "reading_scenarios.cpp").read_text().splitlines()[line - 1]
    assert racy.stdout == "1 1\n"
    assert play("read_result", options=[*WATCH, "--schedule", "late"]).stdout == "1 0\n"


def test_a_store_is_one_finding_with_the_same_id_either_way(play):
    watched = play("store_another_value")

    assert [finding["count"] for finding in watched.findings] == [1]
    assert watched.ids == play("store_another_value", options=()).ids


def test_neighbours_on_other_threads(play):
    recording = play("busy_neighbours")

    recording.assert_clean()
    assert recording.stdout == "20000 20000\n"


def test_the_program_keeps_its_own_handler(play):
    racy = play("own_handler")

    assert racy.stdout == "1 neighbours recovered 1\n"
    assert racy.shapes == {(*PAIRS["read_result"], "certain")}
    play("own_handler", "fixed").assert_clean()


def test_a_vfork_child_does_not_take_the_handler_away(run):
    script = "import subprocess, ctypes; subprocess.run(['true']); ctypes.string_at(0)"

    recording = run([sys.executable, "-X", "faulthandler", "-c", script], *WATCH)

    assert "Fatal Python error: Segmentation fault" in recording.stderr


def test_a_real_crash_is_still_one(play):
    play("crash").assert_inconclusive("killed by SIGSEGV")


def test_a_child_inherits_no_guard(play):
    recording = play("read_in_child")

    recording.assert_clean()
    assert "child 0" in recording.stderr


@on_builds(9222, 6441, "newest", quick=0)
@pytest.mark.parametrize("device", ["discrete", "vulkan", "metal"])
def test_no_false_alarm_on_a_server(exercise, device):
    recording = exercise(device, *WATCH)

    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] > 40


def test_overwritten_inputs_get_their_stack(exercise):
    watched = exercise("integrated", *WATCH)

    assert watched.ids == exercise("integrated").ids
    (store,) = [one for one in watched.findings if one["later"]["operation"] == "host_store"]
    assert any("set_input" in frame for frame in store["later"]["stack"])
