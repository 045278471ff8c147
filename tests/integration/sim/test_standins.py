"""The stand-in runtimes themselves: what they compute and how they load, whatever the verdict."""

import re
import subprocess
from functools import cache

import pytest
from elftools.elf.elffile import ELFFile

from hazard_trace.tracer.launch.simulation import simulator_libraries
from hazard_trace.tracer.trace.events import Simulation
from support.builds import NEWEST, with_library
from support.gpu_toolkits import TOOLKITS, cuda_build, hip_backend, nvcc, toolkit
from support.tool import REPOSITORY, report_of, tool

pytestmark = pytest.mark.slow

PER_THREAD = ("-DCUDA_API_PER_THREAD_DEFAULT_STREAM", "-DHIP_API_PER_THREAD_DEFAULT_STREAM")
SERVER = ("-ngl", 99, "-np", 4, "-ub", 16)


def device_of(toolkit_name):
    return toolkit_name.rstrip("0123456789")


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    """standin_calls.cpp, with BIND_NOW, and with the real runtime on its DT_RPATH."""

    @cache
    def compile_once(name, *flags):
        output = tmp_path_factory.mktemp("standin") / "calls"
        return toolkit(name).compile("standin_calls.cpp", output, "-Wl,-z,now", *flags)

    return compile_once


@pytest.fixture
def simulate(tmp_path):
    """Runs a command, which must succeed, on a stand-in."""

    def start(device, command, *options, **settings):
        options = ("-o", tmp_path / "trace.db", "--simulate", device, *options)
        result = tool("run", *options, "--", *command, **settings)
        assert result.returncode == 0, result.stderr
        assert "no version information" not in result.stderr
        assert "ld.so" not in result.stderr
        return result

    return start


@pytest.mark.parametrize(
    ("name", "schedule"), [*((name, "late") for name in TOOLKITS), ("cuda13", "random")]
)
def test_a_correct_program_gets_correct_results(simulate, calls, name, schedule):
    command = [calls(name), "shapes", "memory", "order", "graphs", "errors", "symbols", "devices"]

    result = simulate(device_of(name), command, "--devices", 2, "--schedule", schedule)

    assert result.stdout == "2 0\n"


@pytest.mark.parametrize("name", ["cuda12", "hip"])
def test_the_default_stream_can_be_per_thread(simulate, calls, name):
    command = [calls(name, *PER_THREAD), "shapes", "memory", "graphs", "symbols"]

    simulate(device_of(name), command, "--devices", 2, "--schedule", "late")


@pytest.mark.parametrize("name", ["cuda12", "cuda13"])
def test_external_events_tie_a_graph_to_other_streams(simulate, calls, name):
    simulate("cuda", [calls(name), "external_events"], "--schedule", "late")


@pytest.mark.parametrize(("schedule", "output"), [("eager", "0 a\n"), ("late", "1 b\n")])
def test_the_schedule_decides_what_a_race_computes(simulate, calls, schedule, output):
    result = simulate("cuda", [calls("cuda13"), "lateness"], "--schedule", schedule)

    assert result.stdout == output


@pytest.mark.parametrize(
    ("name", "schedule", "output"),
    [
        ("cuda12", "late", "ABcDfiloFILO\n"),
        ("cuda13", "late", "ABcDfiloFILO\n"),
        ("cuda13", "eager", "abcdfilofilo\n"),
    ],
)
def test_a_batch_reads_each_source_when_it_says(simulate, calls, name, schedule, output):
    assert simulate("cuda", [calls(name), "batches"], "--schedule", schedule).stdout == output


@pytest.mark.parametrize(("name", "output"), [("cuda13", "0 0 1\n"), ("hip", "1 1 0\n")])
def test_cuda_and_hip_differ_in_what_a_call_completes(simulate, calls, name, output):
    result = simulate(device_of(name), [calls(name), "completion"], "--schedule", "late")

    assert result.stdout == output


def test_hip_can_present_an_apu(simulate, calls):
    assert simulate("hip-apu", [calls("hip"), "devices"]).stdout == "1 1\n"


def test_a_kernel_is_skipped_and_a_variable_has_memory(simulate, tmp_path):
    program = nvcc("standin_launch.cu", tmp_path / "launch")

    assert simulate("cuda", [program]).stdout == "1 7\n"


@pytest.mark.parametrize("name", ["cuda13", "hip"])
def test_an_unsupported_call_stops_the_program_by_name(run, calls, name):
    command = ["sh", "-c", '"$0" unsupported', calls(name)]

    recording = run(command, "--simulate", device_of(name))

    recording.assert_inconclusive(f"does not support {device_of(name)}IpcGetMemHandle")
    assert "symbol lookup error" not in recording.stderr


def test_a_program_that_never_calls_the_runtime_is_told_so(run):
    recording = run(["true"], "--simulate", "hip")

    recording.assert_inconclusive("calls the HIP runtime as a shared library")


def test_other_backends_are_hidden(simulate, build):
    command = [build.programs / "llama-bench", "--list-devices"]

    assert "BLAS" in subprocess.check_output(command, text=True)
    assert "BLAS" not in simulate("cuda", command).stdout


@pytest.mark.parametrize("device", ["cuda", "hip"])
def test_the_libraries_need_only_glibc(device):
    libraries = simulator_libraries(Simulation(device, 1, "eager", 0))
    for library in (*libraries.preload, *libraries.audit):
        with library.open("rb") as file:
            tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
            needed = [tag.needed for tag in tags]
        ours_or_glibc = r"(libc|libm|libdl|libpthread)\.so|ld-linux|libhazard_standin"
        assert all(re.match(ours_or_glibc, one) for one in needed), needed


@pytest.fixture
def serve(simulate, model, tmp_path):
    """Checks that the server got through --exercise with its graphs on the stand-in's GPUs."""

    def start(build, device, devices, *arguments, wrapper=(), **settings):
        command = [*wrapper, *build.server(model, *SERVER, *arguments)]
        result = simulate(device, command, "--devices", devices, "--exercise", **settings)
        coverage = report_of(tmp_path / "trace.db")["coverage"]
        assert coverage["graph_launches"] > 0
        assert "inconclusive" not in result.stderr

    return start


@pytest.mark.parametrize(
    ("number", "devices", "arguments"),
    [(7700, 1, ()), (7700, 2, ("-sm", "row")), (7880, 1, ("-ngl", 2)), (7880, 2, ("-sm", "layer"))],
)
def test_real_cuda_builds_serve(serve, number, devices, arguments):
    serve(cuda_build(number), "cuda", devices, *arguments)


def test_a_real_cuda_build_measures_a_meaningless_perplexity(simulate, model):
    arguments = ("-ngl", 99, "-c", 64, "-ub", 16, "-f", REPOSITORY / "LICENSE")

    result = simulate("cuda", cuda_build(7880).tool("llama-perplexity", model, *arguments))

    assert "Final estimate" in result.stderr


@pytest.mark.parametrize("build", [NEWEST], indirect=True)
def test_the_newest_server_runs_on_a_hip_backend(serve, build, tmp_path):
    wrapper = with_library(hip_backend(build, tmp_path))

    serve(build, "hip", 1, wrapper=wrapper)
    serve(build, "hip-apu", 1, wrapper=wrapper)
    serve(build, "hip", 2, "-sm", "tensor", "-fa", "on", "-fit", "off", wrapper=wrapper)
