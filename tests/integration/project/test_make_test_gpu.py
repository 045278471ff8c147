"""`make test-gpu`, rehearsed on the stand-ins and on a driver that is made from one."""

import ctypes.util
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from gpu.pair_list import PAIRS_OF
from gpu.places import PROGRAMS
from hazard_trace.tracer.libraries import native_library
from llama_builds import cache_directory
from support.builds import compile_program
from support.gpu_toolkits import cuda_build, hipcc, nvcc, toolkit
from support.tool import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
no_driver = pytest.mark.skipif(
    any(map(ctypes.util.find_library, ["cuda", "amdhip64"])), reason="a driver is installed"
)


class Run:
    def __init__(self, output, checkout=REPOSITORY, env=None, **variables):
        variables = {"OUTPUT": output, "TIME_LIMIT": 1700, "PYTHON": sys.executable, **variables}
        words = [f"{name}={value}" for name, value in variables.items()]
        make = ["make", "-C", checkout, "test-gpu", *words]
        self.status = subprocess.call(make, env={**os.environ, **(env or {})})
        self.text = (output / "gpu-report.md").read_text()
        self.steps = dict(re.findall(r"^\| (.+) \| (.+) \| \d+ \|$", self.text, re.MULTILINE))
        self.unpassed = {name: result for name, result in self.steps.items() if result != "passed"}

    def line(self, label):
        """What the row of one racy or fixed program says."""
        mark, summary = re.search(rf"^(\S+) +{label} +(?!--)(\S.*)", self.text, re.M).groups()
        return f"{mark} {summary}"


def fetched_nvcc(folder):
    """The first use of the tests' own nvcc fetches it."""
    assembled = nvcc(PROGRAMS / "kernels.ptx", folder / "kernels.cubin", "-cubin")
    assert b"_Z3addPKfPff" in assembled.read_bytes()
    return cache_directory() / "toolkit-cuda13-nvcc/bin/nvcc"


def made_up_hipcc(folder):
    """hipcc's job, from the tests' clang and HIP's headers and library."""
    hipcc("kernel_pairs.cu", folder / "fetch.o")
    clang, hip = cache_directory() / "toolkit-clang/bin", toolkit("hip")
    compiler = [clang / "clang-20", "--driver-mode=g++", f"--rocm-path={hip.headers.parent}"]
    compiler += ["--hip-version=6.2", "-nogpulib", "-no-hip-rt", "-x", "hip"]
    library = [f"-L{hip.libraries}", f"-l:{hip.runtime}", "-Wl,--allow-shlib-undefined"]
    script = folder / "hipcc"
    script.write_text(
        "#!/bin/bash\n"
        f'PATH={shlex.quote(str(clang))}:"$PATH"\n'
        f'exec {shlex.join(map(str, compiler))} "${{@/#--genco/--cuda-device-only}}" '
        f"{shlex.join(library)}\n"
    )
    script.chmod(0o755)
    return script


def test_the_rehearsal_of_cuda_with_a_llama_cpp_build(tmp_path):
    llama = cuda_build(7880).programs.parent

    run = Run(tmp_path, SIMULATE="cuda", NVCC=fetched_nvcc(tmp_path), LLAMA=llama)

    assert (run.status, run.unpassed) == (0, {"cuda static-runtime": "skipped"}), run.text
    assert len(run.steps) == 13
    assert "rehearsed on the stand-in `cuda`; nothing ran on a GPU" in run.text
    for program in ("driver", "shared", "rules", "arguments"):
        for pair in PAIRS_OF[program]:
            assert run.line(f"{program} {pair.name} racy") == "ok hazards"
            assert run.line(f"{program} {pair.name} fixed") == "ok clean"
    for words in ["static: built", "Self-test passed", "us recorded", "A decoded token"]:
        assert words in run.text
    assert str(llama) not in run.text


def test_the_rehearsal_of_hip(tmp_path):
    run = Run(tmp_path, SIMULATE="hip", HIPCC=made_up_hipcc(tmp_path))

    assert (run.status, run.unpassed) == (0, {"hip llama.cpp": "skipped"}), run.text
    assert len(run.steps) == 12
    assert run.line("driver two_streams racy") == "ok hazards"
    assert run.line("shared two_streams racy") == "ok hazards"


@no_driver
def test_without_a_gpu_it_is_no_pass(tmp_path):
    run = Run(tmp_path)

    assert (run.status != 0, run.unpassed) == (True, {"GPUs": "skipped"})
    assert "inconclusive: nothing ran on a GPU" in run.text
    assert "SIMULATE=cuda" in run.text


@pytest.fixture(scope="module")
def computing(tmp_path_factory):
    """The variables under which there is a GPU that runs kernels, as late as it can."""
    folder, standin = tmp_path_factory.mktemp("computing"), native_library("standin_cuda")
    link = ["-Wl,--no-as-needed", standin, f"-Wl,-rpath,{standin.parent}", "-ldl"]
    compile_program("computing_cuda.cpp", folder / "libcuda.so.1", "-shared", "-fPIC", *link)
    return {"LD_LIBRARY_PATH": str(folder), "HAZARD_TRACE_SCHEDULE": "late"}


@no_driver
def test_on_a_driver_without_a_toolkit_the_results_are_checked(tmp_path, computing):
    steps = "driver-api shared-runtime wait-after"

    run = Run(tmp_path, env=computing, NVCC="absent", ONLY=steps)

    assert (run.status, run.unpassed) == (0, {"cuda shared-runtime": "skipped"}), run.text
    assert "passed, without cuda shared-runtime" in run.text
    assert "install the CUDA toolkit" in run.text
    assert run.line("driver staging racy") == "ok hazards; result wrong: float 0 is 9, not 3"
    assert run.line("driver staging fixed") == "ok clean; result right"
    assert run.line(r"driver staging racy --wait-after \w+") == "ok clean; result right"


@no_driver
@pytest.mark.parametrize(
    ("fault", "evidence"),
    [
        ("wrong sums", ["its result should be right", "without the recorder: status 0"]),
        ("crash", ["libcuda.so.1(cuLaunchKernel+", "without the recorder: status -6"]),
    ],
)
def test_a_failure_comes_with_its_evidence(tmp_path, computing, fault, evidence):
    run = Run(tmp_path, env={**computing, "FAULT": fault}, NVCC="absent", ONLY="wait-after")

    assert (run.status != 0, run.unpassed) == (True, {"cuda wait-after": "FAILED"}), run.text
    for words in [*evidence, "Last events"]:
        assert words in run.text


def test_a_bare_checkout_says_what_to_do_and_then_needs_no_index(tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(REPOSITORY, checkout, ignore=shutil.ignore_patterns(".*", "build", "dist"))
    settings = {"SIMULATE": "cuda", "NVCC": "absent", "ONLY": "wait-after"}

    unprepared = Run(tmp_path, checkout, **settings)
    subprocess.run(["make", "-C", checkout, "wheelhouse", f"PYTHON={sys.executable}"], check=True)
    prepared = Run(tmp_path, checkout, {"PIP_NO_INDEX": "1"}, **settings)

    assert (unprepared.status != 0, unprepared.unpassed) == (True, {"install": "skipped"})
    assert "Run `make wheelhouse` where there is a network" in unprepared.text
    assert sum(one.stat().st_size for one in (checkout / "build/wheelhouse").iterdir()) < 48 << 20
    assert (prepared.status, prepared.unpassed) == (0, {}), prepared.text
    assert "building from build/wheelhouse" in prepared.text
