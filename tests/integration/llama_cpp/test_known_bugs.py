"""The ordering bugs of docs/llama-cpp.md, on the builds that have them and those that do not.

tests/integration/llama_cpp/test_overwritten_inputs.py has more on the first.

The first also hits MTP's hidden-state input, though its download is ordered. Where the graph works
in place on an input, it is a write-after-write too. For the inputs that only some architectures
have, this confirms it on Debian's b11669:

    hazard-trace prove --simulate integrated \\
        -- test-llama-archs -s 1 -b SIM0 -a '^(llama4|gemma3|qwen4exp)$'

test_sweep.py has the experts' output, which `-ot exps=CPU` shows as `-cmoe` does. On b9222, `prove`
changes 7 of 13 answers. The simulated GPU also shows it in b6441 to b7880, whose own Vulkan backend
may copy at once. test_inside_graphs.py has the two bugs between the streams of one graph.
"""

import json

import pytest

from support.builds import KNOWN_HARMLESS, on_builds
from support.gpu_toolkits import cuda_build

pytestmark = pytest.mark.slow

TWO = ("--devices", 2)
NO_REUSE = {"LLAMA_GRAPH_REUSE_DISABLE": "1"}
MTP = ("--spec-type", "draft-mtp", "--spec-draft-n-max", 3)
PEER_COPY = ("write-after-read", "graph_launch", "tensor_copy_async", "certain")


def assert_clean_with_graphs(recording):
    recording.assert_clean()
    assert recording.report["coverage"]["graph_launches"] > 0


def graphs_between(recording):
    """How many graphs the reading device was given from the one that reads to the overwrite."""
    (finding,) = recording.findings
    sql = """SELECT count(*) FROM event_log
             WHERE operation = 'graph_launch' AND queue = ? AND event BETWEEN ? AND ?"""
    earlier, later = finding["earlier"], finding["later"]
    return recording.query(sql, earlier["actor"], earlier["event"], later["event"])[0][0]


@on_builds(6999, 8224, 8646, quick=0)
def test_overwritten_inputs_on_the_builds_between_the_layouts(drive):
    racy = drive("integrated", [70])

    assert (racy.status, len(racy.findings), len(racy.tensors)) == (1, 3, 5)
    assert_clean_with_graphs(drive("discrete", [70]))
    assert_clean_with_graphs(drive("integrated", [12]))


@on_builds(9222, "newest")
def test_overwritten_inputs_with_mtp(drive, mtp_model):
    racy = drive("integrated", [70], server=("-np", 1, *MTP), model=mtp_model)

    assert racy.status == 1
    assert racy.tensors & {"mtp_h_input", "mtp_h_rows"}
    assert not [name for name in racy.tensors if "nextn" in name]


class TestUploadOverwrittenByACpuSplit:
    @pytest.fixture
    def serve(self, drive, hybrid_model):
        def start(device, *options, flags=("-nkvo",)):
            return drive(device, [70], *options, server=("-np", 1, *flags), model=hybrid_model)

        return start

    @on_builds(9222, 8606, 8646)
    def test_found(self, serve):
        racy = serve("vulkan")

        assert racy.shapes == {("write-after-read", "tensor_copy_async", "host_graph", "certain")}
        assert {"model.input_embed", "conv_states-0"} <= racy.tensors
        assert serve("vulkan", "--schedule", "late").stdout != racy.stdout

    @on_builds(9222, 8606, 8646)
    def test_controls(self, serve):
        assert_clean_with_graphs(serve("discrete"))
        assert_clean_with_graphs(serve("vulkan", flags=()))

    @on_builds(8224, "newest", quick=0)
    def test_absent(self, serve):
        assert_clean_with_graphs(serve("vulkan"))


class TestPeerCopy:
    @pytest.fixture
    def perplexity(self, run, perplexity_command):
        def start(device="discrete", **settings):
            options = ("--simulate", device, *TWO)
            return run(perplexity_command, *options, gate=KNOWN_HARMLESS, **settings)

        return start

    @on_builds(7880, 6441, 6999, 7700, 8224)
    def test_found_one_ubatch_apart(self, perplexity):
        racy = perplexity()

        assert racy.shapes == {PEER_COPY}
        assert all("l_out" in name for name in racy.tensors)
        assert graphs_between(racy) == 1

    def test_found_on_the_cuda_12_6_build(self, run, model, perplexity_command):
        command = [cuda_build(6800).programs / "llama-perplexity", *perplexity_command[1:]]

        racy = run(command, "--simulate", "cuda", *TWO, gate=KNOWN_HARMLESS)

        assert racy.shapes == {PEER_COPY}
        assert graphs_between(racy) == 1
        assert_clean_with_graphs(run(command, "--simulate", "cuda", gate=KNOWN_HARMLESS))

    @on_builds(9222, 8606, 8646, "newest")
    def test_absent_while_graphs_are_reused(self, perplexity):
        assert_clean_with_graphs(perplexity())

    @on_builds(9222, 7880, 8646, "newest")
    def test_found_four_ubatches_apart(self, perplexity):
        racy = perplexity(env=NO_REUSE)

        assert racy.shapes == {PEER_COPY}
        assert all("l_out" in name for name in racy.tensors)
        assert graphs_between(racy) == 4
        # This device's copy waits for the destination.
        assert_clean_with_graphs(perplexity("metal", env=NO_REUSE))

    @on_builds(9222, 7880, 8646, "newest", quick=0)
    def test_found_with_a_long_prompt(self, drive):
        shape = ("-np", 1, "-c", 4096, "-ub", 512, "--override-kv", "llama.context_length=int:4096")

        racy = drive("discrete", [2600], *TWO, server=shape)

        assert racy.shapes == {PEER_COPY}
        assert graphs_between(racy) == 4
        assert_clean_with_graphs(drive("metal", [2600], *TWO, server=shape))


@on_builds(9222, "newest")
def test_the_fallback_all_reduce_overwrites_its_scratch_buffer(drive):
    shape = ("-np", 1, "-sm", "tensor", "-fa", "on", "-fit", "off")

    racy = drive("discrete", [70], *TWO, server=shape)

    assert racy.shapes == {PEER_COPY}
    readers = "SELECT DISTINCT consumer FROM access_log WHERE event = ? AND mode = 'read'"
    assert racy.query(readers, racy.findings[0]["earlier"]["event"]) == [("ADD",)]
    assert "the partial sums of an all-reduce" in racy.findings[0]["summary"]
    assert "_out-0 from SIM" in racy.findings[0]["purpose"]
    assert racy.findings[0]["advice"].endswith("both come from ggml_backend_meta_graph_compute")
    assert_clean_with_graphs(drive("metal", [70], *TWO, server=shape))


class TestOutputBufferFreedUnderADownload:
    @pytest.fixture
    def speculate(self, run, build, model):
        draft = ["-md", model, "-ngld", 99, "--draft-max", 4, "--draft-min", 0, "--draft-p-min", 0]
        shape = ["-ngl", 99, "-p", "the rain in spain", "-n", 16, "--temp", 0]
        command = build.tool("llama-speculative-simple", model, *draft, *shape)
        return lambda *options: run(command, "--simulate", *options, gate=KNOWN_HARMLESS)

    @on_builds(7327, 6999, 7126)
    def test_found(self, speculate):
        racy = speculate("vulkan")

        assert racy.shapes == {("use-after-free", "tensor_get_async", "buffer_free", "certain")}
        assert racy.tensors == {"result_output"}
        assert any("output_reserve" in frame for frame in racy.findings[0]["later"]["stack"])
        assert "killed by SIGSEGV" in speculate("vulkan", "--schedule", "late").stderr
        assert_clean_with_graphs(speculate("discrete"))

    @on_builds(7423, 7880, quick=0)
    def test_absent(self, speculate):
        assert_clean_with_graphs(speculate("vulkan"))


class TestEmbeddingFreedUnderItsDownload:
    @pytest.fixture
    def embed(self, exercise):
        def start(device, batch=16):
            shape = ("-c", 256, "-np", 1, "-b", batch, "-ub", 16, "--no-warmup")
            return exercise(device, server=("--embeddings", "--pooling", "last", *shape))

        return start

    @on_builds(9222, 7880, 8646)
    def test_found(self, embed):
        racy = embed("metal")

        assert racy.shapes == {("use-after-free", "tensor_get_async", "host_free", "certain")}
        assert racy.tensors == {"result_embd_pooled"}
        assert "llama_context::decode" in json.dumps(racy.findings[0]["later"]["stack"])
        assert_clean_with_graphs(embed("discrete"))

    @on_builds(9222, 7880, 8646)
    def test_a_prompt_that_fits_one_batch_is_clean(self, run, build, model):
        shape = ("-ngl", 99, "-c", 256, "-np", 1, "-b", 256, "-ub", 256, "--no-warmup")
        command = build.server(model, "--embeddings", "--pooling", "last", *shape)

        assert_clean_with_graphs(
            run(command, "--simulate", "metal", "--exercise", gate=KNOWN_HARMLESS)
        )

    @on_builds("newest")
    def test_absent(self, embed):
        assert_clean_with_graphs(embed("metal"))


class TestHarmless:
    @on_builds(8224, 8646, 9222, "newest")
    def test_the_start_up_probe_clears_the_cache_even_without_warm_up(self, drive):
        racy = drive("discrete", [12], gate=())

        assert {(later, certainty) for _, _, later, certainty in racy.shapes} == {
            ("buffer_clear", "certain")
        }
        assert racy.report["matching_sets"] == {"llama.cpp": len(racy.findings)}
        assert_clean_with_graphs(drive("discrete", [12], server=("-np", 1, "-nkvo"), gate=()))

    def test_a_tool_that_warms_up(self, run, perplexity_command):
        warming_up = [word for word in perplexity_command if word != "--no-warmup"]

        racy = run(warming_up, "--simulate", "discrete")

        assert {finding["later"]["operation"] for finding in racy.findings} == {"buffer_clear"}
        assert racy.report["matching_sets"] == {"llama.cpp": len(racy.findings)}

    @on_builds(9222, "newest")
    @pytest.mark.parametrize("kind", ["draft", "mtp"])
    def test_shutdown_frees_buffers_under_a_draft(self, drive, build, model, mtp_model, kind):
        draft = ("-md", model, "-ngld", 99, "--spec-type", "draft-simple")
        setting = (
            {"model": model, "server": draft}
            if kind == "draft"
            else {"model": mtp_model, "server": MTP}
        )

        def frees(device, gate=()):
            recording = drive(device, [12], gate=gate, **setting)
            assert recording.report["coverage"]["queues"] == 2
            return [one for one in recording.findings if one["kind"] == "use-after-free"]

        # The newest waits in a context's destructor, which leaves only the state that MTP shares.
        assert bool(frees("vulkan")) == ((build.name, kind) != ("newest", "draft"))
        assert not frees("vulkan", KNOWN_HARMLESS)
        assert not frees("discrete")
