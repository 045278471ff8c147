"""The stand-ins' driver API, their look-up functions, and the Python bindings on top of them."""

import os
import subprocess
import sys
from functools import cache

import pytest

from hazard_trace.tracer.launch.simulation import simulator_environment, simulator_libraries
from hazard_trace.tracer.trace.events import Simulation
from support.builds import PROGRAMS
from support.doctor import BINDINGS, OLDEST_BINDINGS, fetch_bindings
from support.gpu_toolkits import toolkit

pytestmark = pytest.mark.slow

CHECKS = ["contexts", "shared_with_runtime", "memsets", "copies", "pointers", "graphs", "kernels"]
PER_THREAD = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"


@pytest.fixture(scope="module")
def driver_program(tmp_path_factory):
    @cache
    def compile_once(name, *flags):
        output = tmp_path_factory.mktemp("driver") / "program"
        flags = ("-Wl,-z,now", "-lcuda", "-ldl", *flags)
        return toolkit(name).compile("standin_driver.cpp", output, *flags)

    return compile_once


@pytest.fixture
def unrecorded(tmp_path):
    """The output of a command on a stand-in with two GPUs, without the recorder."""

    def start(device, *command, **variables):
        simulation = Simulation(device, 2, "late", 0)
        libraries = simulator_libraries(simulation)
        variables["LD_PRELOAD"] = ":".join(map(str, libraries.preload))
        variables["LD_AUDIT"] = ":".join(map(str, libraries.audit))
        environment = {**os.environ, **simulator_environment(simulation, tmp_path), **variables}
        return subprocess.check_output(command, env=environment, text=True)

    return start


@pytest.mark.parametrize("build", [("cuda12",), ("cuda13",), ("cuda13", PER_THREAD)], ids=" ".join)
def test_a_correct_driver_program_gets_correct_results(run, driver_program, build):
    command = [driver_program(*build), *CHECKS, "globals", "batches", "errors"]

    recording = run(command, "--simulate", "cuda", "--devices", 2, "--schedule", "late")

    assert recording.stdout == "done\n", recording.stderr
    assert recording.findings == []


def test_a_look_up_gives_the_function_for_that_version_and_stream(unrecorded, driver_program):
    assert unrecorded("cuda", driver_program("cuda13"), "entry_points") == "done\n"


def test_hip_has_the_driver_style_calls_too(unrecorded, tmp_path):
    program = toolkit("hip").compile("standin_hip_driver.cpp", tmp_path / "program", "-ldl")

    assert unrecorded("hip", program).split() == [
        "fgno",
        "fg",
        "hipGetDeviceProperties",
        "hipGetDevicePropertiesR0600",
        "hipMemcpyAsync_spt",
    ]


def test_an_unsupported_function_stops_the_program_when_it_is_called(run, driver_program):
    recording = run([driver_program("cuda13"), "unsupported"], "--simulate", "cuda")

    assert recording.stdout == "looked up\n"
    recording.assert_inconclusive("does not support cuIpcGetMemHandle")


@pytest.mark.parametrize("releases", [BINDINGS, OLDEST_BINDINGS], ids=["newest", "oldest"])
@pytest.mark.parametrize(("device", "per_thread"), [("cuda", ""), ("cuda", "1"), ("hip", "")])
def test_the_python_bindings_run(run, releases, device, per_thread):
    command = [sys.executable, PROGRAMS / "standin_bindings.py", device]
    variables = {"PYTHONPATH": str(fetch_bindings(releases))}
    if per_thread:
        variables["CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"] = per_thread

    recording = run(
        command, "--simulate", device, "--devices", 2, "--schedule", "late", env=variables
    )

    assert recording.stdout == "XbabYbab\n", recording.stderr


@pytest.mark.parametrize("releases", [BINDINGS, OLDEST_BINDINGS], ids=["newest", "oldest"])
def test_a_static_runtime_is_stopped_with_the_reason(run, releases):
    program = "from cuda.bindings import runtime; runtime.cudaMalloc(8)"
    variables = {"PYTHONPATH": str(fetch_bindings(releases))}

    recording = run([sys.executable, "-c", program], "--simulate", "cuda", env=variables)

    recording.assert_inconclusive("which a static CUDA runtime needs")


@pytest.mark.parametrize("name", ["libamdhip64.so", "/opt/rocm/lib/libamdhip64.so.6.3.60303"])
def test_the_stand_in_answers_a_dlopen_under_any_path(unrecorded, name):
    program = f"import ctypes; print(ctypes.CDLL({name!r}).hipSetDevice(2))"

    assert unrecorded("hip", sys.executable, "-c", program) == "101\n"
