"""Races between the streams of one ggml graph, in a real CUDA build on the stand-in."""

import subprocess

import pytest

from hazard_trace.viewer.workflows.sweep.models import write_model
from support.builds import KNOWN_HARMLESS, get_build
from support.gpu_toolkits import cuda_build

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("inside graphs")]

STEP = "graph_step"
STEPS = f"SELECT count(*) FROM event_log WHERE operation = '{STEP}'"
SPLIT = ("-sm", "row", "-n", 0)
DECODE = ("-p", 0, "-n", 6, "-fa", 1)
CONCURRENT = {"GGML_CUDA_GRAPH_OPT": "1"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_model(folder / "plain")
    write_model(folder / "experts", experts=4)
    quantise = [get_build(9222).programs / "llama-quantize", folder / "plain", folder / "quantised"]
    subprocess.run([*quantise, "Q8_0"], check=True, capture_output=True)
    return folder


@pytest.fixture
def bench(run, compiled, models):
    """Without the stream wait of that number, which is dropped before the recorder sees it."""

    def start(*arguments, model="plain", dropped=0, env=None, gate=KNOWN_HARMLESS):
        shim = compiled("no_stream_wait.cpp", None, "-shared", "-fPIC")
        wrapper = ["sh", "-c", f'LD_PRELOAD="{shim}:$LD_PRELOAD" exec "$@"', "sh"]
        command = cuda_build(7880).tool("llama-bench", models / model, "-r", 1, *arguments)
        options = "--simulate", "cuda", "--devices", 2 if "-sm" in arguments else 1
        variables = {"DROPPED_WAIT": str(dropped), **(env or {})}
        return run([*wrapper, *command], *options, gate=gate, env=variables)

    return start


def kinds_of(recording):
    assert {shape[1:] for shape in recording.shapes} == {(STEP, STEP, "certain")}
    return {shape[0] for shape in recording.shapes}


def test_a_graph_on_one_stream_has_no_steps(bench):
    recording = bench(*DECODE)

    recording.assert_clean()
    assert recording.query(STEPS) == [(0,)]
    assert recording.report["coverage"]["graph_launches"] >= 6


def test_split_rows_are_clean_and_name_no_weights(bench):
    recording = bench(*SPLIT, "-p", 16)

    recording.assert_clean()
    assert recording.query(STEPS)[0][0] > 200
    assert recording.query(
        """SELECT DISTINCT b.usage, a.exact FROM access_log a JOIN buffers b ON b.id = a.allocation
           WHERE operation = ? ORDER BY 1""",
        STEP,
    ) == [("any", 1), ("compute", 1)]
    assert recording.gaps("bounds") + recording.gaps("pointers") == []


@pytest.mark.parametrize(
    ("dropped", "earlier", "later"), [(3, "CUDA1", "CUDA0"), (10, "CUDA0", "CUDA1")]
)
def test_a_wait_that_is_taken_out_of_a_split_product(bench, dropped, earlier, later):
    racy = bench(*SPLIT, "-p", 16, dropped=dropped)

    assert (racy.status, "read-after-write" in kinds_of(racy)) == (1, True)
    first = next(one for one in racy.findings if one["kind"] == "read-after-write")
    assert [first[side]["actor"].partition(":")[0] for side in ("earlier", "later")] == [
        earlier,
        later,
    ]
    assert "ggml_cuda_op_mul_mat" in racy.stderr
    assert "cudaStreamWaitEvent" in first["advice"]


def test_a_missing_wait_for_the_steps_before_the_first_fork_is_a_gap(bench):
    bench(*SPLIT, "-p", 16, dropped=1).assert_inconclusive("began work without waiting")


def test_the_streams_of_a_split_product_share_their_scratch(bench):
    racy = bench(*SPLIT, "-p", 200)

    assert kinds_of(racy) == {"read-after-write", "write-after-read", "write-after-write"}
    assert racy.tensors == {"argument 2 of convert_unary", "A of cublasSgemm"}


def test_a_quantised_product_only_loads_columns_that_it_discards(bench):
    recording = bench(*SPLIT, "-p", 200, "--no-warmup", model="quantised")

    recording.assert_clean()
    assert "loads a whole tile" in recording.stderr


def test_concurrent_branches_overwrite_their_input(bench):
    racy = bench(*DECODE, env=CONCURRENT)
    without_a_join = bench(*DECODE, env=CONCURRENT, dropped=4)

    assert kinds_of(racy) == {"read-after-write"}
    assert racy.tensors == {"argument 2 of rope_norm", "argument 2 of mul_mat_vec_f"}
    assert "rope_norm_cuda" in racy.stderr
    assert any("flash_attn" in name for name in without_a_join.tensors)


def test_steps_end_where_the_host_reads_which_experts_run(bench):
    recording = bench(*SPLIT, "-p", 520, "-ub", 520, "--no-warmup", model="experts")
    ((wait,),) = recording.query(
        """SELECT min(event) FROM event_log JOIN stack_log USING (event)
           WHERE operation = 'synchronize' AND function = 'ggml_backend_cuda_graph_compute'"""
    )
    ((end,),) = recording.query(
        "SELECT min(event) FROM event_log WHERE operation = 'tensor_set' AND event > ?", wait
    )

    assert recording.query(f"{STEPS} AND event < ?", wait) != [(0,)]
    assert recording.query(f"{STEPS} AND event BETWEEN ? AND ?", wait, end) == [(0,)]
