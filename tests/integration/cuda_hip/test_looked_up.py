"""The driver API, and functions that are looked up at run time, over someone else's driver."""

import re
import subprocess

import pytest

from support.builds import PROGRAMS, compile_program
from support.gpu_toolkits import toolkit

pytestmark = pytest.mark.slow

CALLS = "SELECT call, queue FROM event_log WHERE call NOT NULL"
STRICT = ("--fail-on", "possible")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The program with a static and with a shared runtime, and the variables for both."""
    folder = tmp_path_factory.mktemp("driver")
    shared = "-shared", "-fPIC", "-ldl"
    versions = "-Wl,-soname,libcuda.so.1,--default-symver"
    compile_program("small_driver.cpp", folder / "libcuda.so.1", *shared, versions)
    runtime = compile_program("layered_runtime.cpp", folder / "libcudart.so.13", *shared)
    program = compile_program("looked_up.cpp", folder / "program.o", "-c")
    static = PROGRAMS / "layered_runtime.cpp", "-fvisibility=hidden"
    programs = {
        "static": compile_program(program, folder / "static", *static, "-ldl"),
        "shared": compile_program(program, folder / "shared", runtime, "-ldl"),
    }
    return programs, {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def pair(run, built):
    programs, variables = built

    def start(name, runtime="static", options=(), **more):
        settings = {"env": variables | more, "gate": STRICT}
        run([programs[runtime], name, "fixed"], *options, **settings).assert_clean()
        return run([programs[runtime], name], *options, **settings)

    return start


@pytest.mark.parametrize(
    ("name", "variables", "variant", "queue"),
    [
        ("handle", {}, "", "CUDA0:legacy"),
        ("global", {}, "", "CUDA0:legacy"),
        ("entry_point", {}, "", "CUDA0:legacy"),
        ("per_thread", {}, "_ptsz", "CUDA0:per-thread"),
        ("per_thread", {"UNEXPORTED": "1"}, "_ptsz", "CUDA0:per-thread"),
        ("first_version", {"UNEXPORTED": "1"}, "", "CUDA0:legacy"),
    ],
)
def test_each_way_to_a_function_is_recorded_once(pair, name, variables, variant, queue):
    racy = pair(name, **variables)

    assert racy.shapes == {("write-after-read", "memcpy_async", "host_store", "certain")}
    assert "(cuStreamSynchronize)" in racy.findings[0]["advice"]
    assert racy.query(CALLS) == [
        ("cuMemAlloc_v2", None),
        ("cuMemAllocHost_v2", None),
        (f"cuMemcpyHtoDAsync_v2{variant}", queue),
        (f"cuStreamSynchronize{variant}", queue),
    ]


def test_an_unexported_function_with_short_sizes_is_a_gap(run, built):
    programs, variables = built

    recording = run([programs["static"], "short_sizes"], env=variables | {"UNEXPORTED": "1"})

    assert "cuMemFree_v2000 was called, and is not recorded" in recording.report["coverage"]["gaps"]


@pytest.mark.parametrize(
    ("runtime", "calls"),
    [
        ("static", "cuMemAlloc_v2 cuMemAllocHost_v2 cuStreamCreate cuMemcpyHtoDAsync_v2"),
        ("shared", "cudaMalloc cudaMallocHost cudaStreamCreateWithFlags cudaMemcpyAsync"),
    ],
)
def test_a_runtime_on_a_driver_is_recorded_at_one_layer(pair, runtime, calls):
    racy = pair("runtime", runtime)
    recorded = racy.query(CALLS)

    assert racy.shapes == {("write-after-read", "memcpy_async", "host_store", "certain")}
    assert [call for call, _ in recorded[:-1]] == calls.split()
    assert recorded[-1][1] == "CUDA1:stream1"


@pytest.mark.parametrize(
    ("name", "runtime", "arguments"),
    [
        ("function", "static", {"argument 1 of read", "argument 1 of write"}),
        ("kernel", "static", {"argument 1 of read", "argument 1 of write"}),
        ("registered", "shared", {"argument 1 of write"}),
    ],
)
def test_the_driver_is_asked_for_a_kernels_parameters(pair, name, runtime, arguments):
    racy = pair(name, runtime)

    assert (racy.status, racy.tensors) == (1, arguments)
    assert [finding["certainty"] for finding in racy.findings] == ["possible"]


@pytest.mark.parametrize("status", ["801", "1"], ids=["not supported", "invalid value"])
def test_a_driver_that_refuses_to_give_the_parameters_is_a_gap(run, built, status):
    """The second is also how the driver says that a kernel has no more."""
    programs, variables = built

    recording = run([programs["static"], "function"], env=variables | {"NO_PARAMETERS": status})

    recording.assert_inconclusive("the parameters of some kernels are not known")
    assert recording.report["coverage"]["blind"] == ["kernels"]


def test_wait_after_waits_through_the_driver(run, built, pair):
    programs, variables = built
    (identity,) = pair("entry_point").ids

    waited = run([programs["static"], "entry_point"], "--wait-after", identity, env=variables)

    assert waited.findings == []
    assert [call for call, _ in waited.query(CALLS)].count("cuStreamSynchronize") == 2


def test_look_ups_answer_as_without_the_recorder_and_only_a_call_is_a_gap(run, built):
    programs, variables = built
    command = [programs["static"], "unchanged"]

    recording = run(command, env=variables)

    assert recording.stdout == subprocess.check_output(command, env=variables, text=True)
    assert "result 320.75" in recording.stdout
    assert recording.report["coverage"]["gaps"] == [
        "cuFunctionOfTheFuture was called, and is not recorded",
        "cuMemAlloc was called, and is not recorded",
    ]


def test_a_looked_up_collective_that_has_no_hook_is_a_gap(run, built, tmp_path):
    programs, _ = built
    compile_program("small_runtime.cpp", tmp_path / "libnccl.so.2", "-shared", "-fPIC")

    recording = run([programs["static"], "collective"], env={"LD_LIBRARY_PATH": str(tmp_path)})

    assert "ncclSend was called, and is not recorded" in recording.report["coverage"]["gaps"]


@pytest.mark.parametrize("runtime", ["cuda12", "cuda13"])
@pytest.mark.parametrize("linked", ["static", "shared"])
def test_the_real_cudart_gets_its_functions_from_the_hook(run, tmp_path, runtime, linked):
    """It goes no further than that without a real driver."""
    flags = "-shared", "-fPIC", "-Wl,-Bsymbolic", "-ldl"
    compile_program("refusing_driver.cpp", tmp_path / "libcuda.so.1", *flags)
    program = toolkit(runtime).nvcc("no_device.cpp", tmp_path / "program", "-cudart", linked)
    variables = {"LD_LIBRARY_PATH": f"{tmp_path}:{toolkit(runtime).libraries}"}
    asker = re.compile(r" from (\S+)")

    recorded = run([program], env=variables).stdout
    plain = subprocess.check_output(program, env=variables, text=True)

    assert "cuMemcpyHtoDAsync from" in recorded
    assert set(asker.findall(recorded)) == {"libhazard_recorder.so"}
    assert asker.sub("", recorded) == asker.sub("", plain)
