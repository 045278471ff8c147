"""Views, picked rows, host frees, and the rules of Vulkan and Metal, in real programs."""

import json
import shlex
import sys
from functools import partial

import pytest

from hazard_trace.viewer.workflows.sweep.models import LAYERS, write_model
from support.builds import on_builds
from support.tool import SUPPORT, free_port

pytestmark = pytest.mark.slow

OVERWRITTEN = ("write-after-read", "graph_launch", "tensor_set")
WRITTEN_TWICE = ("write-after-write", "graph_launch", "tensor_set")
FREED = ("use-after-free", "tensor_get_async", "host_free")
PAIRS = {
    "strided_view": ("discrete", OVERWRITTEN, "cache"),
    "view_with_two_strides": ("discrete", OVERWRITTEN, "cache"),
    "uploaded_indices": ("vulkan", WRITTEN_TWICE, "cache"),
    "indices_in_pinned_memory": ("integrated", WRITTEN_TWICE, "cache"),
    "gather_from_state": ("discrete", OVERWRITTEN, "state"),
    "free_target": ("metal", FREED, "result"),
    "delete_target": ("metal", FREED, "result"),
    "grow_target": ("metal", FREED, "result"),
    "unmap_target": ("metal", FREED, "result"),
    "free_device_buffer": ("vulkan", ("use-after-free", "graph_launch", "buffer_free"), "input"),
    "upload_as_wait": ("vulkan", OVERWRITTEN, "input"),
    "second_backend": ("metal", ("read-after-write", "graph_launch", "graph_launch"), "output"),
    "reuse_source_of_download": (
        "discrete",
        ("write-after-read", "tensor_get_async", "tensor_set"),
        "result",
    ),
}


@pytest.fixture
def play(scenario):
    return partial(scenario, program="memory_scenarios.cpp")


@pytest.mark.parametrize("name", PAIRS)
def test_racy_and_fixed(play, name):
    device, shape, tensor = PAIRS[name]

    racy = play(name, device=device)

    assert racy.shapes == {(*shape, "certain")}, racy.stderr
    assert racy.tensors == {tensor}
    play(name, "fixed", device=device).assert_clean()


def test_indices_that_the_device_changed_are_not_trusted(play):
    assert play("indices_changed_on_the_device").shapes == {(*WRITTEN_TWICE, "possible")}
    play("indices_changed_on_the_device", "fixed").assert_clean()


def test_indices_that_the_graph_changes_are_not_trusted(play):
    racy = play("indices_changed_by_the_graph")

    assert racy.shapes == {("read-after-write", "graph_launch", "tensor_get", "possible")}
    assert racy.stdout == "1 0\n"
    play("indices_changed_by_the_graph", "fixed").assert_clean()


def test_a_view_of_weights_is_recorded_as_all_of_them(play):
    reads = """SELECT operation, offset, length, exact FROM access_log
               WHERE tensor = 'table' AND mode = 'read' """

    assert play("row_of_weights").query(reads) == [
        ("graph_launch", 0, 256, 0),
        ("tensor_get", 0, 256, 0),
    ]


def test_frees_on_another_thread_do_not_block(play):
    play("unrelated_frees", device="metal", timeout=120).assert_clean()


def test_a_download_that_has_finished_leaves_its_target_free_to_go(play):
    recording = play("free_target", device="discrete")

    recording.assert_clean()
    # The download was complete on return, so the free is no event of its own.
    operations = [name for (name,) in recording.query("SELECT operation FROM event_log")]
    assert (operations.count("tensor_get_async"), operations.count("host_free")) == (1, 0)


def test_vulkan_buffers_share_a_base_and_no_bytes(play):
    racy = play("same_base", device="vulkan")

    assert racy.stdout == "0x1000 0x1000\n"
    assert racy.shapes == {(*OVERWRITTEN, "certain")}
    play("same_base", "fixed", device="vulkan").assert_clean()


ASK = """
import sys, ask
body = {"prompt": [300 + int(sys.argv[2]) * n % 200 for n in range(40)], "n_predict": 6}
body |= {"temperature": 0, "ignore_eos": True}
print(ask.post(sys.argv[1], "/completion", body)["content"])
"""
# Ordinary memory goes by address, which differs from run to run.
RANGES = """SELECT event, operation, mode, tensor, buffer, length, exact, width, stride, rows,
                   CASE WHEN buffer != 'ordinary memory' THEN offset END FROM access_log"""


@on_builds(9222, "newest")
@pytest.mark.parametrize("variant", ["-fa off", pytest.param("-ngl 2", marks=pytest.mark.slow)])
def test_two_prompts_of_one_length_record_the_same_ranges(run, build, hybrid_model, variant):
    def serve(step):
        port = free_port()
        shape = ["-ngl", 99, "-c", 256, "-np", 1, "-ub", 32, *variant.split()]
        client = shlex.join(map(str, [sys.executable, "-c", ASK, port, step]))
        return run(
            build.server(hybrid_model, *shape, port=port),
            *("--simulate", "discrete", "--ready", f"http://127.0.0.1:{port}/health"),
            *("--drive", client),
            env={"PYTHONPATH": str(SUPPORT)},
        )

    first, second = serve(7), serve(13)

    assert first.stdout != second.stdout
    assert first.query(RANGES) == second.query(RANGES)
    picked = first.query("SELECT DISTINCT rows FROM access_log WHERE rows IS NOT NULL")
    assert len(picked) > 6
    assert max(len(json.loads(rows)) for (rows,) in picked) <= 6
    assert not first.query("SELECT 1 FROM access_log WHERE row_list AND tensor LIKE '%.weight'")


@on_builds(9222, "newest", quick=0)
def test_the_choice_of_experts_leaves_no_mark(run, build, tmp_path):
    write_model(tmp_path / "experts.gguf", experts=32)

    def embed(prompt):
        shape = ["-ngl", 99, "--cpu-moe", "--no-warmup", "--pooling", "mean", "-p", prompt]
        return run(
            build.tool("llama-embedding", tmp_path / "experts.gguf", *shape),
            "--simulate",
            "discrete",
        )

    first, second = embed("b c d f g k " * 7), embed("z y x w z z " * 7)

    first.assert_clean()
    assert first.stdout != second.stdout
    assert first.query(RANGES) == second.query(RANGES)
    # Each layer has three tensors of experts. However many calls upload one, that is one event.
    uploads = """SELECT count(*), count(DISTINCT tensor), max(exact) FROM access_log
                 WHERE tensor LIKE '%exps%' AND operation = 'tensor_set_async' AND mode = 'write'"""
    assert first.query(uploads) == [(3 * LAYERS, 3 * LAYERS, 0)]
