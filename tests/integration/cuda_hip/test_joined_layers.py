"""ggml over a GPU runtime: conda-forge's CUDA builds, and a backend over HIP, on the stand-ins."""

import pytest

from support.builds import KNOWN_HARMLESS, get_build, with_library
from support.gpu_toolkits import cuda_build, hip_backend

pytestmark = pytest.mark.slow

cuda_builds = pytest.mark.parametrize("number", [7700, 7880])
TWO_DEVICES = ("--devices", 2)
SIMULATED = ("--simulate", "discrete", *TWO_DEVICES, "--exercise")
PEER_COPY = ("write-after-read", "graph_launch", "tensor_copy_async", "certain")
UPLOAD = ("write-after-read", "graph_launch", "tensor_set", "certain")


@pytest.fixture
def build(request):
    if "number" in request.fixturenames:
        return cuda_build(request.getfixturevalue("number"))
    return get_build("newest")


@pytest.fixture
def over_hip(build, tmp_path_factory):
    return with_library(hip_backend(build, tmp_path_factory.mktemp("hip")))


def launch_calls(recording):
    rows = recording.query("SELECT DISTINCT call FROM event_log WHERE operation = 'graph_launch'")
    return {call for (call,) in rows}


def assert_only_start_up(recording, layer="cuda"):
    recording.assert_clean()
    coverage = recording.report["coverage"]
    assert coverage["graph_launches"] >= 60
    assert coverage["layers"] == ["ggml", layer, "host"]
    assert not any("not recorded" in gap for gap in coverage["gaps"])


@cuda_builds
@pytest.mark.parametrize("graphs", [True, False])
def test_one_device(exercise, number, graphs):
    recording = exercise("cuda", env={} if graphs else {"GGML_CUDA_DISABLE_GRAPHS": "1"})

    assert_only_start_up(recording)
    assert ("cudaGraphLaunch" in launch_calls(recording)) == graphs
    assert None not in launch_calls(recording)


@cuda_builds
@pytest.mark.parametrize("variant", ["-ngl 2", "-ngl 2 -ub 64", "-nkvo", "--no-mmap"])
def test_partial_offload_and_staged_loading(exercise, number, variant):
    recording = exercise("cuda", server=("-np", 4, "-ub", 16, *variant.split()))

    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] >= 40


@cuda_builds
def test_rows_split_over_two_devices(exercise, number):
    recording = exercise("cuda", *TWO_DEVICES, server=("-np", 4, "-ub", 16, "-sm", "row"))

    assert_only_start_up(recording)
    later_parts = (
        "SELECT DISTINCT queue FROM event_log WHERE operation = 'graph_launch' AND related_event"
    )
    assert {queue.partition(":")[0] for (queue,) in recording.query(later_parts)} == {
        "CUDA0",
        "CUDA1",
    }


@cuda_builds
def test_layers_split_over_two_devices(exercise, run, model, number):
    server = ("-np", 4, "-ub", 16, "-sm", "layer")
    recording = exercise("cuda", *TWO_DEVICES, server=server)

    assert recording.shapes == {PEER_COPY}
    assert all("l_out" in name for name in recording.tensors)
    on_simulated_gpus = run(
        get_build(7880).server(model, "-ngl", 99, *server), *SIMULATED, gate=KNOWN_HARMLESS
    )
    assert recording.ids == on_simulated_gpus.ids


@cuda_builds
@pytest.mark.parametrize(
    ("variables", "distance"), [({}, 1), ({"LLAMA_GRAPH_REUSE_DISABLE": "1"}, 4)]
)
def test_the_peer_copy_races_at_both_distances(
    run, build, model, tmp_path, number, variables, distance
):
    (tmp_path / "text.txt").write_text("a quick brown fox jumps over the lazy dog " * 30)
    shape = ["-ngl", 99, "-c", 128, "-b", 128, "-ub", 16, "--chunks", 2, "--no-warmup"]
    command = build.tool("llama-perplexity", model, "-f", tmp_path / "text.txt", *shape)

    racy = run(command, "--simulate", "cuda", *TWO_DEVICES, gate=KNOWN_HARMLESS, env=variables)

    assert racy.shapes == {PEER_COPY}
    (finding,) = racy.findings
    assert all(name.startswith("CUDA1#l_out") for name in finding["tensors"])
    earlier, later = finding["earlier"], finding["later"]
    graphs_between = """SELECT count(*) FROM event_log
                        WHERE operation = 'graph_launch' AND queue = ? AND event BETWEEN ? AND ?"""
    assert racy.query(graphs_between, earlier["actor"], earlier["event"], later["event"]) == [
        (distance,)
    ]
    run(command, "--simulate", "cuda", env=variables).assert_clean()


def check_upload_needs_the_schedulers_wait(exercise, compiled, device, **settings):
    shim = compiled("no_scheduler_wait.cpp", None, "-shared", "-fPIC")
    racy = exercise(device, env={"LD_PRELOAD": str(shim)}, **settings)

    assert UPLOAD in racy.shapes
    finding = next(one for one in racy.findings if one["later"]["operation"] == "tensor_set")
    assert finding["later"]["actor"].endswith(":per-thread")
    assert racy.query(
        "SELECT DISTINCT kind FROM queues WHERE name = ?", finding["earlier"]["actor"]
    ) == [("non-blocking",)]
    assert any("#embd#" in name or "#inp_embd#" in name for name in finding["tensors"])
    assert_only_start_up(exercise(device, **settings), layer=device)


@cuda_builds
def test_an_upload_needs_the_schedulers_wait_on_cuda(exercise, compiled, number):
    check_upload_needs_the_schedulers_wait(exercise, compiled, "cuda")


@pytest.mark.parametrize("number", [7880])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("set", UPLOAD),
        ("get", ("read-after-write", "graph_launch", "tensor_get", "certain")),
        ("upload", ("write-after-read", "tensor_set_async", "host_store", "certain")),
        ("queue_waits_for_event", ("read-after-write", "graph_launch", "graph_launch", "certain")),
        ("host_waits_for_event", ("read-after-write", "graph_launch", "tensor_get", "certain")),
        (
            "download_then_cpu_graph",
            ("read-after-write", "tensor_get_async", "host_graph", "certain"),
        ),
        ("peer_copy", PEER_COPY),
    ],
)
def test_one_operation_is_one_conflict(scenario, number, name, shape):
    racy = scenario(name, device="cuda")

    assert racy.shapes == {shape}
    assert [finding["count"] for finding in racy.findings] == [1]
    assert racy.tensors
    scenario(name, "fixed", device="cuda").assert_clean()


@pytest.mark.upstream
def test_an_upload_needs_the_schedulers_wait_on_hip(exercise, compiled, over_hip):
    check_upload_needs_the_schedulers_wait(exercise, compiled, "hip", wrapper=over_hip)


@pytest.mark.upstream
def test_an_apu_shows_the_overwritten_inputs_once(exercise, over_hip):
    on_apu = exercise("hip-apu", wrapper=over_hip)
    without_a_runtime = exercise("integrated")

    def outline(recording):
        return {(one["id"], one["count"], *one["tensors"]) for one in recording.findings}

    assert on_apu.report["coverage"]["layers"] == ["ggml", "hip", "host"]
    assert len(on_apu.findings) == 3
    # This backend looks the embeddings up itself, so its fifth input is the tokens.
    assert on_apu.tensors ^ without_a_runtime.tensors == {"inp_tokens", "embd"}
    assert len(outline(on_apu) & outline(without_a_runtime)) == 2
    assert {one["earlier"]["actor"].partition(":")[0] for one in on_apu.findings} == {"HIP0"}


@pytest.mark.upstream
def test_a_backends_own_all_reduce_is_one_operation_on_each_queue(exercise, over_hip):
    server = ("-np", 4, "-ub", 16, "-sm", "tensor", "-fa", "on", "-fit", "off")
    recording = exercise("hip", *TWO_DEVICES, server=server, wrapper=over_hip)

    recording.assert_clean()
    (first, parts), (second, as_many) = recording.query(
        "SELECT queue, count(*) FROM event_log WHERE operation = 'all_reduce' GROUP BY 1"
    )
    assert (first.partition(":")[0], second.partition(":")[0]) == ("HIP0", "HIP1")
    assert parts == as_many > 60
    assert recording.query("SELECT count(*) FROM event_log WHERE operation = 'kernel_launch'") == [
        (0,)
    ]


@pytest.mark.upstream
def test_a_call_that_orders_a_graphs_first_kernels_does_not_end_it(run, compiled, build, over_hip):
    command = [*over_hip, compiled("scenarios.cpp", build), "set"]
    for how in ("free", "thread", "event"):
        settings = {"env": {"INSIDE_GRAPH": how}}

        assert run(command, "--simulate", "hip", **settings).shapes == {UPLOAD}, how
        run([*command, "fixed"], "--simulate", "hip", **settings).assert_clean()
