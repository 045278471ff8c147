"""Which GPU imports are listed as unmodelled."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from hazard_trace.tracer.collect.modules import ModuleWriter
from hazard_trace.tracer.coverage.runtime_imports import hooked, unmodelled, unmodelled_imports
from hazard_trace.tracer.doctor.binary import read_binary
from hazard_trace.tracer.harmless_calls import is_harmless
from hazard_trace.tracer.trace.writer import Store
from llama_builds import fetch_cuda_build
from support import upstream
from support.importer import link

UNMODELLED = [
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
    "cuGreenCtxStreamCreate",
    "cuMemAlloc",
    "cuMemMapArrayAsync",
    "cuStreamWaitValue32",
    "cublasCgetrfBatched",
    "cublasLtMatrixTransform",
    "cublasSgemm",
    "cudaFunctionOfTheFuture",
    "cudaGraphAddDependencies",
    "cudaIpcOpenMemHandle",
    "cudaMemcpy2DToArrayAsync_ptsz",
    "cudaStreamUpdateCaptureDependencies",
    "cudnnConvolutionForward",
    "hipStreamWriteValue32",
    "hsa_amd_memory_async_copy",
    "ncclSend",
    "rocblas_set_vector",
]
HARMLESS = [
    "__cudaRegisterFatBinary",
    "__hipPopCallConfiguration",
    "cuMemMap",
    "cublasLtMatmulDescCreate",
    "cublasSetWorkspace_v2",
    "cudaGetDeviceProperties_v2",
    "cudaGraphKernelNodeSetAttribute",
    "cudaStreamIsCapturing_ptsz",
    "hipGetDevicePropertiesR0600",
    "hipStreamGetFlags_spt",
    "ncclCommInitAll",
    "rocblas_initialize",
]
NOT_GPU = ["curl_easy_init", "cuserid", "ggml_backend_cuda_reg", "hippo"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("imports") / "program"
    names = [*UNMODELLED, *HARMLESS, *NOT_GPU]
    return link(path, imports=names, exports=["cudaDefinedHere"], shared=False)


def test_only_imports_that_could_order_work_or_touch_memory_are_listed(program):
    assert unmodelled_imports(str(program)) == UNMODELLED


def test_a_gap_names_the_first_few_and_counts_the_rest(program):
    with closing(sqlite3.connect(":memory:")) as trace:
        ModuleWriter(Store(trace), program.parent).check_imports(str(program))
        ((gap,),) = trace.execute("SELECT detail FROM gaps")

    assert gap.endswith(f"{UNMODELLED[7]}, and {len(UNMODELLED) - 8} more, which `doctor` lists")


def test_what_the_recorder_hooks_is_not_listed(tmp_path):
    names = ["cudaMemcpyAsync", "cudaStreamSynchronize_ptsz", "hipEventRecord", "ncclAllReduce"]

    assert not any(map(is_harmless, names))
    assert unmodelled_imports(str(link(tmp_path / "libhooked.so", imports=names))) == []


@pytest.mark.parametrize("number", [7700, 7880])
def test_the_real_cuda_backend_has_none(number):
    backend = str(fetch_cuda_build(number) / "lib/libggml-cuda.so")

    assert "cudaGraphLaunch" in read_binary(backend).imports
    assert unmodelled_imports(backend) == []


def test_a_file_without_section_headers_is_read(program, tmp_path):
    content = bytearray(program.read_bytes())
    content[0x28:0x30], content[0x3C:0x40] = bytes(8), bytes(4)  # e_shoff; e_shnum, e_shstrndx
    (tmp_path / "program").write_bytes(content)

    assert unmodelled_imports(str(tmp_path / "program")) == UNMODELLED


@pytest.mark.parametrize(
    ("name", "is_listed"),
    [
        ("libcudart.so.13", False),
        ("libcudart-45da57e3.so.12", False),
        ("libcublasLt.so.12", False),
        ("librccl.so.1", False),
        ("libamdhip64.so.7", False),
        ("librocblas.so", False),
        ("libhazard_cuda.so", False),
        ("libggml-cuda.so", True),
        ("libcuda_kernels.so", True),
    ],
)
def test_the_vendors_libraries_and_ours_are_left_out(program, tmp_path, name, is_listed):
    copy = shutil.copy(program, tmp_path / name)

    assert bool(unmodelled_imports(str(copy))) == is_listed


def test_an_unreadable_file_has_none(program, tmp_path):
    (tmp_path / "text").write_text("cudaMemcpyToSymbol")
    (tmp_path / "cut").write_bytes(program.read_bytes()[:200])

    for name in ("missing", "text", "cut", "."):
        assert unmodelled_imports(str(tmp_path / name)) == []


# Names in ggml's source that the vendors' headers turn into another symbol.
RENAMED = {"cudaLaunchKernelEx": "cudaLaunchKernelExC"}
ON_THE_DEVICE = {"cudaGridDependencySynchronize", "cudaTriggerProgrammaticLaunchCompletion"}
HIP_TYPE_OR_CONSTANT = re.compile(
    r"\w+_t|hip(Error|DeviceAttribute|FuncAttribute|MemA(ccess|llocation)|MemLocation)\w+"
    r"|hip(Success|DataType|EventDisableTiming|KernelNodeParams|Graph(NodeType\w*|\w+Result))"
    r"|hipHost(Malloc|Register)\w+|hipMemcpy(Kind|(Host|Device)To\w+)"
    r"|hipStream(FireAndForget|NonBlocking|PerThread|CaptureMode\w+)"
)


def code_of(path):
    return re.sub(r"//.*|/\*(?s:.*?)\*/", "", path.read_text())


@pytest.mark.upstream
def test_every_function_in_the_newest_ggml_cuda_and_ggml_hip_is_hooked_or_harmless():
    folder = upstream.SOURCE / "ggml/src/ggml-cuda"
    sources = "".join(code_of(path) for path in folder.rglob("*.cu*"))
    called = set(re.findall(r"\b((?:cu|cuda|cublas|hip|hipblas|nccl)[A-Z]\w*)(?<!_t)\(", sources))
    in_hip = set(re.findall(r"\bhip(?:blas)?[A-Z]\w*", code_of(folder / "vendors/hip.h")))
    in_hip = {name for name in in_hip if not HIP_TYPE_OR_CONSTANT.fullmatch(name)}
    symbols = {RENAMED.get(name, name) for name in (called | in_hip) - ON_THE_DEVICE}
    symbols = {f"{name}_v2" if f"{name}_v2" in hooked() else name for name in symbols}

    assert {"cudaMemcpyAsync", "cuMemMap", "ncclAllReduce", "hipGraphLaunch"} <= symbols
    assert unmodelled(symbols) == []
