import json
import sys

import pytest

from support.builds import KNOWN_HARMLESS, NEWEST, on_builds


def test_it_hides_every_other_accelerator(scenario):
    assert scenario("list_devices").stdout.split() == ["CPU", "SIM0", "SIM1"]


def test_schedules(scenario):
    def timing(*options):
        return scenario("print_timing", options=["--schedule", *options]).stdout

    assert timing("eager") == "e" * 32
    assert timing("late") == "l" * 32
    chance = timing("random", "--seed", 1)
    assert set(chance) == {"e", "l"}
    assert timing("random", "--seed", 1) == chance
    assert timing("random", "--seed", 2) != chance


def test_an_invalid_index_is_counted_and_skipped(scenario):
    recording = scenario("invalid_indices")

    recording.assert_clean()
    assert recording.stdout == "0 30 0 10\n"
    assert recording.report["simulation"]["invalid_indices"] == 2
    assert "out-of-range indices that it skipped: 2" in recording.stderr


def test_every_report_names_the_device_and_what_it_assumes(scenario):
    recording = scenario("set", "fixed", device="discrete")

    assert "2 discrete GPUs, eager schedule" in recording.stderr
    assert "orders work as ggml-cuda does" in recording.report["simulation"]["assumes"]


@pytest.fixture
def perplexity(run, build, model, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("a quick brown fox jumps over the lazy dog " * 30)

    def start(*simulation, flags=("-fa", "off")):
        shape = ["-ngl", 99, "-c", 128, "-b", 128, "-ub", 16, "--chunks", 2, "--no-warmup"]
        command = build.tool("llama-perplexity", model, "-f", text, *flags, *shape)
        return run(command, *simulation, gate=KNOWN_HARMLESS)

    return start


@pytest.mark.parametrize("build", [9222, NEWEST], indirect=True)
def test_it_computes_what_the_cpu_does(drive):
    shape = ("-np", 2, "-fa", "off")
    on_cpu = drive("discrete", [12, 9], server=(*shape, "--device", "none"))
    on_two = drive("discrete", [12, 9], "--devices", 2, "--schedule", "late", server=shape)

    assert len(set(json.loads(on_cpu.stdout))) == 2
    assert on_two.stdout == on_cpu.stdout
    assert [one.report["coverage"]["queues"] for one in (on_cpu, on_two)] == [0, 2]


@pytest.mark.parametrize("build", [7880], indirect=True)
def test_the_shipped_set_does_not_hide_the_race_between_two_devices(perplexity):
    recording = perplexity("--simulate", "discrete", "--devices", 2)

    assert ("write-after-read", "graph_launch", "tensor_copy_async", "certain") in recording.shapes
    assert any("l_out" in name for name in recording.tensors)
    perplexity("--simulate", "discrete").assert_clean()


def test_a_split_by_rows_is_stated_as_untested(perplexity):
    recording = perplexity("--simulate", "discrete", "--devices", 2, flags=("-sm", "row"))

    recording.assert_clean()
    (gap,) = recording.gaps("untested")
    assert "-sm row split no tensor" in gap
    assert gap in " ".join(recording.stderr.split())


@on_builds(9222, "newest", quick=0)
def test_the_backends_own_all_reduce_is_stated_as_untested(perplexity):
    recording = perplexity("--simulate", "discrete", "--devices", 2, flags=("-sm", "tensor"))

    (gap,) = recording.gaps("untested")
    assert "all-reduce" in gap


@pytest.mark.slow
def test_a_request_that_a_stand_in_refuses_is_stated_as_untested(run):
    script = """if True:
        from ctypes import CDLL, byref, c_void_p
        runtime, driver, memory = CDLL("libcudart.so.12"), CDLL("libcuda.so.1"), c_void_p()
        runtime.cudaMalloc(byref(memory), 64)
        runtime.cudaMemsetAsync(memory, 0, 64, None)
        runtime.cudaDeviceSynchronize()
        print(driver.cuPointerGetAttribute(byref(c_void_p()), 5, memory))"""

    recording = run([sys.executable, "-c", script], "--simulate", "cuda")

    recording.assert_clean()
    assert recording.stdout == "801\n"
    (gap,) = recording.gaps("untested")
    assert "pointer attribute 5" in gap


@pytest.mark.slow
def test_a_stand_in_under_a_cpu_build_suggests_a_ggml_gpu(perplexity):
    recording = perplexity("--simulate", "hip-apu")

    recording.assert_inconclusive("for a ggml build without HIP, use --simulate integrated")
