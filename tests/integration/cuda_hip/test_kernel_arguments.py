"""What the kernels of a program without ggml touch, from their pointer arguments."""

import ctypes
import subprocess
from functools import cache

import pytest

from support.builds import compile_program
from support.gpu_toolkits import hipcc, toolkit

KERNEL, MEMSET = "kernel_launch", "memset_async"
PAIRS = {
    "two_writers": ("write-after-write", KERNEL, {"argument 2 of fill", "argument 2 of plain"}),
    "const_is_read": ("read-after-write", KERNEL, {"argument 2 of peek", "argument 1 of peek"}),
    "inside_a_struct": ("write-after-write", MEMSET, {"argument 2 of run"}),
    "inner_pointer": ("write-after-write", MEMSET, {"argument 2 of fill"}),
    "host_store": ("write-after-read", "host_store", {"argument 1 of peek"}),
    "reused_block": ("use-after-free", "buffer_free_async", {"argument 2 of fill"}),
    "captured": ("write-after-read", MEMSET, {"argument 1 of peek"}),
}
LAYOUTS = {"fill 0+4 8+8", "peek 0+8r 8+8", "run 0+2 8+24", "plain 0+1 8+8"}
STRICT = ("--fail-on", "possible")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    @cache
    def built(runtime, *flags):
        program = tmp_path_factory.mktemp(runtime) / "pairs"
        if runtime != "hip":
            return toolkit(runtime).nvcc("kernel_pairs.cu", program, *flags)
        compiled = hipcc("kernel_pairs.cu", program.with_suffix(".o"), "-fPIC", *flags)
        return toolkit("hip").compile(compiled, program)

    return built


def check_pair(run, program, simulate, name, kind, later, arguments, certainty):
    racy = run([program, name], "--simulate", simulate, gate=STRICT)
    fixed = run([program, name, "fixed"], "--simulate", simulate, gate=STRICT)

    assert (racy.status, racy.shapes) == (1, {(kind, KERNEL, later, certainty)})
    assert racy.tensors == arguments
    fixed.assert_clean()
    assert fixed.report["coverage"]["gaps"] == []
    assert fixed.query("SELECT count(*) FROM access_log WHERE operation = ?", KERNEL) != [(0,)]


@pytest.mark.slow
@pytest.mark.xdist_group("kernels")
@pytest.mark.parametrize("runtime", ["cuda13", "hip"])
@pytest.mark.parametrize("name", PAIRS)
def test_racy_and_fixed(run, pairs, runtime, name):
    # A store is known only to lie between the pointer and the end of its allocation.
    certainty = "possible" if runtime == "hip" or name == "host_store" else "certain"

    check_pair(run, pairs(runtime), runtime.rstrip("0123456789"), name, *PAIRS[name], certainty)


@pytest.mark.slow
def test_cuda_12_and_a_parameter_of_more_than_4_kib(run, pairs):
    program = pairs("cuda12", "-DLARGE_PARAMETERS", "-arch=sm_80")
    expected = "write-after-write", MEMSET, {"argument 1 of run_table"}

    check_pair(run, program, "cuda", "large_parameter", *expected, "certain")


@pytest.mark.slow
@pytest.mark.xdist_group("kernels")
def test_without_ptx_a_finding_does_not_fail_the_default_gate(run, pairs):
    program = pairs("cuda13", "-gencode", "arch=compute_80,code=sm_80")

    recording = run([program, "two_writers"], "--simulate", "cuda")

    assert recording.status == 0
    assert recording.shapes == {("write-after-write", KERNEL, KERNEL, "possible")}


@pytest.fixture(scope="module")
def read_layouts(tmp_path_factory, native_includes):
    flags = *native_includes, "-fsanitize=address,undefined", "-ldl"
    program = tmp_path_factory.mktemp("layouts") / "read"
    compile_program("read_layouts.cpp", program, *flags, "-fno-sanitize-recover=all")
    return lambda *words: set(subprocess.check_output([program, *words], text=True).splitlines())


COMPRESSED = ("-fatbin", "-Xfatbin", "-compress-all")
IMAGES = {
    "cubin": ("cuda13", ("-cubin",), None),
    "cubin of CUDA 12": ("cuda12", ("-cubin",), None),
    "newest cubin": ("cuda13", ("-cubin", "-arch=sm_120"), None),
    "PTX": ("cuda13", ("-ptx", "-arch=sm_100"), None),
    "fat binary": ("cuda13", ("-fatbin",), None),
    "Zstandard": ("cuda13", COMPRESSED, "libzstd.so.1"),
    "LZ4": ("cuda12", (*COMPRESSED, "--compress-mode=speed"), "liblz4.so.1"),
    "fat binary of PTX": ("cuda13", ("-fatbin", "-arch=compute_80", "--no-compress"), None),
    "code object": ("hip", ("--offload-device-only", "--no-gpu-bundle-output"), None),
    "bundle": ("hip", ("--offload-device-only",), None),
    "compressed bundle": ("hip", ("--offload-device-only", "--offload-compress"), "libzstd.so.1"),
}


@pytest.mark.slow
@pytest.mark.xdist_group("layouts")
@pytest.mark.parametrize("form", IMAGES)
def test_every_form_of_device_code_whole_and_damaged(read_layouts, tmp_path, form):
    runtime, flags, library = IMAGES[form]
    try:
        ctypes.CDLL(library)
    except OSError:
        pytest.skip(f"{library} is not installed")
    build = hipcc if runtime == "hip" else toolkit(runtime).nvcc

    assert read_layouts(build("kernel_pairs.cu", tmp_path / "image", *flags), "1000") == LAYOUTS


SIGNATURES = {
    "_Z1kv": "k",
    "_ZN2at6native12_GLOBAL__N_11kILi4EEEvPKfPf": "at::native::k 0+8r 8+8",
    "_ZN12_GLOBAL__N_11kEPPKfPKPf": "k 0+8 8+8r",
    "_Z1kSt4pairIPKfiErPKf": "k 0+8 8+8r",
    "_Z1kPFvPKfiEPKc": "k 0+8 8+8r",
    "f": "f 0+8 8+8",
}


@pytest.mark.slow
@pytest.mark.xdist_group("layouts")
@pytest.mark.parametrize("symbol", SIGNATURES)
def test_only_a_pointer_to_const_is_a_read(read_layouts, tmp_path, symbol):
    parameters = "(.param .u64 a, /* .entry b(, */ .param .u64 .ptr .align 16 b)"
    (tmp_path / "ptx").write_text(f".entry {symbol} {parameters * (symbol != '_Z1kv')} {{}}")

    assert read_layouts(tmp_path / "ptx") == {SIGNATURES[symbol]}
