"""The main job, on real and unmodified llama-server builds."""

import json
import os
import subprocess
import time
import urllib.request

import pytest

from hazard_trace.tracer.libraries import native_library
from support.ask import ask
from support.builds import LAYOUTS, NEWEST, on_builds
from support.tool import free_port

every_layout = pytest.mark.parametrize("build", LAYOUTS, indirect=True)
every_layout_one_quickly = on_builds(9222, 5649, 6441, 7880, "newest")
recent_builds = pytest.mark.parametrize("build", [9222, NEWEST], indirect=True)

WRITERS = {"tensor_set", "host_store", "host_graph"}
FOUR_PROMPTS = [70, 61, 52, 43]


def graph_inputs(recording):
    """Straight from the trace: what the second graph of the prompt read from pinned memory."""
    return {
        name
        for (name,) in recording.query(
            """SELECT tensor FROM access_log WHERE mode = 'read' AND memory = 'pinned' AND event = (
                   SELECT event FROM event_log WHERE operation = 'graph_launch' AND event > (
                       SELECT min(event) FROM stack_log WHERE function LIKE '%update_slots')
                   ORDER BY event LIMIT 1 OFFSET 1)"""
        )
    }


@every_layout
def test_every_overwritten_input_is_named(drive, build):
    recording = drive("integrated", [70])

    assert recording.status == 1
    assert recording.shapes == {
        ("write-after-read", "graph_launch", op, "certain") for op in WRITERS
    }
    assert len(recording.findings) == 3
    assert recording.tensors == graph_inputs(recording)
    assert len(recording.tensors) == (3 if build.name == 5649 else 5)


@every_layout_one_quickly
def test_ids_are_the_same_in_every_run_and_schedule(exercise):
    first = exercise("integrated")

    assert first.status == 1
    assert {finding["later"]["operation"] for finding in first.findings} == WRITERS
    assert len(first.findings) <= 8
    assert "The host overwrote graph inputs while SIM0 could still be reading them" in first.stderr
    for schedule in ("eager", "late", "random"):
        assert exercise("integrated", "--schedule", schedule).ids == first.ids


@on_builds(6441, 9222, 6999, 7327, 8224, 8646, "newest", quick=2)
def test_ids_are_the_same_across_builds(exercise):
    assert exercise("integrated").ids == {"9b51322c", "2b12322c", "489f322c"}


@every_layout
def test_a_discrete_gpu_is_clean(exercise):
    recording = exercise("discrete")

    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] > 40


@every_layout
def test_one_request_that_fits_one_ubatch_is_clean(drive):
    recording = drive("integrated", [12])

    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] >= 8


@every_layout_one_quickly
def test_the_added_wait_cures_it(exercise, compiled):
    shim = compiled("wait_shim.cpp", None, "-shared", "-fPIC")
    recording = exercise("integrated", env={"LD_PRELOAD": str(shim)})

    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] > 40


@recent_builds
def test_the_default_ubatch_shows_it_too(exercise):
    assert exercise("integrated", server=("-np", 4)).status == 1


@every_layout_one_quickly
def test_a_slow_gpu_changes_the_answers_only_if_it_is_integrated(drive):
    def answers(device, schedule):
        recording = drive(device, FOUR_PROMPTS, "--schedule", schedule, server=("-np", 4))
        return json.loads(recording.stdout)

    right = answers("discrete", "eager")

    assert len(set(right)) == 4
    assert answers("discrete", "late") == right
    assert answers("integrated", "eager") == right
    assert answers("integrated", "late") != right


@every_layout_one_quickly
def test_the_recorder_changes_no_answer(drive, build, model):
    port = free_port()
    command = build.server(model, "-ngl", 99, "-c", 1024, "-ub", 16, "-np", 4, port=port)
    simulator_only = {
        "LD_PRELOAD": str(native_library("simulator")),
        "HAZARD_TRACE_SIMULATE": "integrated",
    }
    with subprocess.Popen(map(str, command), env=os.environ | simulator_only) as server:
        try:
            wait_until_healthy(server, port)
            with open(f"/proc/{server.pid}/maps") as maps:
                assert "libhazard_recorder" not in maps.read()
            unrecorded = ask(port, FOUR_PROMPTS)
        finally:
            server.kill()

    assert json.loads(drive("integrated", FOUR_PROMPTS, server=("-np", 4)).stdout) == unrecorded


def wait_until_healthy(server, port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        try:
            return opener.open(f"http://127.0.0.1:{port}/health").close()
        except OSError:
            time.sleep(0.05)
    raise AssertionError("the server ended")


@recent_builds
def test_start_up_is_reported_until_the_shipped_set_is_named(exercise):
    recording = exercise("discrete", gate=())

    assert recording.status == 1
    assert {finding["later"]["operation"] for finding in recording.findings} == {"buffer_clear"}
    assert recording.report["matching_sets"] == {"llama.cpp": len(recording.findings)}
    assert "--suppressions llama.cpp would accept" in recording.stderr
