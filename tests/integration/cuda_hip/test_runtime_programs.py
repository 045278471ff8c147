"""The runtime layer on the examples, and over runtimes that hazard-trace did not supply."""

import subprocess

import pytest

from llama_builds import cache_directory, filled_once, install_packages
from support.builds import compile_program
from support.gpu_toolkits import toolkit
from support.tool import REPOSITORY

pytestmark = pytest.mark.slow

EXAMPLES = REPOSITORY / "examples/runtime"


@pytest.mark.parametrize(
    ("runtime", "source", "shape", "remedy"),
    [
        (
            "cuda12",
            "pinned_reuse.cu",
            ("write-after-read", "memcpy_async", "host_store"),
            "cudaStreamSynchronize",
        ),
        (
            "cuda13",
            "pinned_reuse.cu",
            ("write-after-read", "memcpy_async", "host_store"),
            "cudaStreamSynchronize",
        ),
        (
            "cuda13",
            "blocking_is_not_done.cu",
            ("write-after-write", "memset", "memcpy_async"),
            "cudaStreamWaitEvent",
        ),
        (
            "hip",
            "pool_free.cpp",
            ("use-after-free", "memcpy_async", "buffer_free_async"),
            "hipStreamWaitEvent",
        ),
    ],
)
def test_the_examples(run, tmp_path, runtime, source, shape, remedy):
    build = toolkit(runtime).compile if runtime == "hip" else toolkit(runtime).nvcc
    program = build(EXAMPLES / source, tmp_path / "example")
    simulate = ("--simulate", runtime.rstrip("0123456789"))

    racy, fixed = run([program], *simulate), run([program, "fixed"], *simulate)

    assert racy.shapes == {(*shape, "certain")}
    assert remedy in racy.findings[0]["advice"]
    fixed.assert_clean()
    kernels = (
        "SELECT count(*) FROM event_log WHERE operation = 'kernel_launch' AND queue LIKE '%stream1'"
    )
    assert fixed.query(kernels) == [(3 if source == "pinned_reuse.cu" else 0,)]


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    runtime = compile_program("small_runtime.cpp", folder / "libsmall.so", "-shared", "-fPIC")
    headers = ["-isystem", toolkit("cuda13").headers]
    return compile_program("foreign_runtime.cpp", folder / "program", *headers, runtime, "-g0")


@pytest.mark.parametrize(
    "name",
    [
        "exit_unmaps",
        "reset_unmaps",
        "kernel_writes_mapped",
        "virtual_memory",
        "synchronous_transfers",
    ],
)
def test_what_only_a_real_runtime_does(run, foreign, name):
    gate = ("--allow-gap", "kernels") if "kernel" in name else ()  # This runtime describes none.
    racy = run([foreign, name], gate=gate)

    assert (racy.status, len(racy.findings), racy.report["reasons"]) == (1, 1, [])
    run([foreign, name, "fixed"], gate=gate).assert_clean()


@pytest.mark.parametrize(
    ("name", "reason"),
    [("unreadable", "could not be read"), ("write_combined", "too slow to read")],
)
def test_pinned_memory_that_cannot_be_watched_is_a_blind_gap(run, foreign, name, reason):
    blind = run([foreign, name])

    blind.assert_inconclusive(reason)
    assert blind.report["coverage"]["blind"] == ["stores"]
    run([foreign, name, "fixed"]).assert_clean()


def test_each_caller_reaches_its_own_version_of_the_runtime(run, tmp_path):
    def runtime(version):
        name = f"libcudart.so.{version}"
        flags = ["-shared", "-fPIC", f"-DVERSION={version}", f"-Wl,-soname,{name},--default-symver"]
        return compile_program(
            "small_runtime.cpp", tmp_path / name, *flags
        ), f"-Wl,-rpath,{tmp_path}"

    program = compile_program("two_runtimes.cpp", tmp_path / "program", *runtime(12), "-ldl")
    plugin = compile_program(
        "two_runtimes.cpp", tmp_path / "plugin.so", "-shared", "-fPIC", *runtime(13)
    )

    assert subprocess.check_output([program, plugin], text=True) == "12 13\n"
    assert run([program, plugin]).stdout == "12 13\n"


def test_an_nccl_all_reduce_over_someone_elses_runtime(run, foreign):
    racy, fixed = run([foreign, "all_reduce"]), run([foreign, "all_reduce", "fixed"])

    assert {shape[:3] for shape in racy.shapes} == {
        (kind, "all_reduce", "memset_async") for kind in ("write-after-read", "write-after-write")
    }
    fixed.assert_clean()
    assert fixed.query("SELECT operation, queue FROM event_log WHERE call LIKE 'nccl%'") == [
        ("all_reduce", "CUDA0:stream1"),
        ("all_reduce", "CUDA1:stream1"),
    ]
    assert fixed.query("SELECT count(*) FROM event_log WHERE call = 'cudaMemsetAsync'") == [(2,)]


def real_hip_libraries():
    """libamdhip64 with all that it needs in order to load."""
    prefix = cache_directory() / "hip-runtime"
    with filled_once(prefix) as is_new:
        if is_new:
            install_packages([], prefix, ["hip-runtime-amd ==6.3.3"])
    return prefix / "lib"


@pytest.mark.parametrize("runtime", ["cuda12", "cuda13", "hip"])
def test_the_hooks_bind_to_the_real_runtimes_versioned_symbols(run, tmp_path, runtime):
    first = [f"-Wl,-rpath,{real_hip_libraries()}"] if runtime == "hip" else []
    program = toolkit(runtime).compile("no_device.cpp", tmp_path / "no_device", *first)
    wait = runtime.rstrip("0123456789") + "StreamSynchronize"

    recording = run([program])

    assert f"{wait}@" in subprocess.check_output(["nm", "-D", program], text=True)
    assert recording.stdout == subprocess.check_output(program, text=True)
    assert recording.query("SELECT call FROM event_log WHERE operation = 'synchronize'") == [
        (wait,)
    ]
    failed = recording.query("SELECT count(*) FROM event_log WHERE operation = 'wait_failed'")
    assert failed == [(0 if recording.stdout.endswith(" 0\n") else 1,)]
