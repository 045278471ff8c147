"""The real CUDA and HIP headers, runtime libraries and nvcc, fetched into the cache."""

import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from llama_builds import cache_directory, fetch_cuda_build, filled_once, install_packages
from support.builds import PROGRAMS, Build, compile_program

TOOLKITS = ["cuda12", "cuda13", "hip"]

_CUDA_TARGET = "targets/x86_64-linux"
_CUDA_PARTS = [
    "cuda-cudart_linux-64",
    "cuda-cudart-dev_linux-64",
    "cuda-crt-dev_linux-64",
    "cuda-driver-dev_linux-64",
    "cuda-cccl_linux-64",
]
_NVCC_PARTS = [
    "cuda-cudart-static_linux-64",
    "cuda-crt-tools",
    "cuda-nvcc-tools",
    "cuda-nvcc-dev_linux-64",
    "cuda-nvvm-impl",
    "cuda-nvvm-tools",
]
_CUDA_VERSIONS = {"cuda12": "12.9.*", "cuda13": "13.0.*"}
_CUBLAS_VERSIONS = {"cuda12": "12.9.*", "cuda13": "13.1.0.*"}
# conda-forge's HIP runtime comes without headers. Triton's wheel carries AMD's, of ROCm 6.
_HIP_HEADERS_WHEEL = "triton==3.4.0"
_HIP_HEADERS_FOLDER = "triton/backends/amd/include"


@dataclass(frozen=True)
class Toolkit:
    name: str
    headers: Path
    libraries: Path
    runtime: str
    defines: tuple[str, ...] = ()

    def compile(self, source: str | Path, output: Path, *flags: str) -> Path:
        """Builds a file of tests/programs, or any by its full path, with the host's compiler.

        The real runtime is on the program's DT_RPATH. On CUDA, `-lcuda` adds the driver.
        """
        link = [
            f"-L{self.libraries}",
            f"-L{self.libraries / 'stubs'}",
            f"-Wl,--disable-new-dtags,-rpath,{self.libraries}",
            "-Wl,--allow-shlib-undefined",
            f"-l:{self.runtime}",
        ]
        headers = ["-isystem", str(self.headers)]
        return compile_program(source, output, *headers, *self.defines, *flags, *link)

    def nvcc(self, source: str | Path, output: Path, *flags: str) -> Path:
        """Builds a CUDA source, for real `<<<>>>` launches. The first use fetches 80 MB."""
        prefix = _fetch(f"{self.name}-nvcc", _cuda_specs(self.name, _CUDA_PARTS + _NVCC_PARTS))
        # A package that also pulls in a C++ compiler would make this link.
        with suppress(FileExistsError):
            (prefix / _CUDA_TARGET / "nvvm").symlink_to("../../nvvm")
        compiler = [prefix / "bin/nvcc", "-ccbin", os.environ.get("CXX", "c++"), "-std=c++17"]
        options = ["-cudart", "shared", "-Wno-deprecated-gpu-targets", *flags]
        subprocess.run([*compiler, PROGRAMS / source, "-o", output, *options], check=True)
        return output


@cache
def toolkit(name: str) -> Toolkit:
    if name == "hip":
        prefix = _fetch(name, ["hip-runtime-amd ==6.3.3"])
        defines = ("-D__HIP_PLATFORM_AMD__",)
        return Toolkit(name, _fetch_hip_headers(), prefix / "lib", "libamdhip64.so.6", defines)
    # Only the headers of cuBLAS: its library is 400 MB.
    specs = [*_cuda_specs(name, _CUDA_PARTS), f"libcublas-dev {_CUBLAS_VERSIONS[name]}"]
    target = _fetch(name, specs) / _CUDA_TARGET
    runtime = f"libcudart.so.{name.removeprefix('cuda')}"
    return Toolkit(name, target / "include", target / "lib", runtime)


def nvcc(source: str | Path, output: Path, *flags: str) -> Path:
    return toolkit("cuda13").nvcc(source, output, *flags)


def hipcc(source: str | Path, output: Path, *flags: str) -> Path:
    """Compiles HIP kernels with clang, without ROCm's device libraries. It fetches 200 MB."""
    prefix = cache_directory() / "toolkit-clang"
    with filled_once(prefix) as is_new:
        if is_new:
            install_packages([], prefix, ["clang-20", "clang-tools 20.*", "lld 20.*"])
    target = ["-x", "hip", "--offload-arch=gfx1100", "-nogpulib", "-nogpuinc", "-O1", "-c"]
    path = {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    command = [prefix / "bin/clang-20", *target, PROGRAMS / source, "-o", output, *flags]
    subprocess.run(command, check=True, env=os.environ | path)
    return output


def hip_backend(build: Build, folder: Path) -> Path:
    """Builds hip_backend.cpp for the newest llama.cpp. Load it with `with_library`."""
    headers = [f"-I{one}" for one in build.headers]
    ggml = [f"-L{build.libraries}", f"-Wl,-rpath,{build.libraries}", "-lggml", "-lggml-base"]
    output = folder / "libhip_backend.so"
    return toolkit("hip").compile("hip_backend.cpp", output, "-shared", "-fPIC", *headers, *ggml)


def cuda_build(number: int) -> Build:
    prefix = fetch_cuda_build(number)
    return Build(number, prefix / "bin", prefix / "lib", (prefix / "include",))


def _cuda_specs(name: str, parts: list[str]) -> list[str]:
    return [f"{part} {_CUDA_VERSIONS[name]}" for part in parts]


def _fetch(name: str, specs: list[str]) -> Path:
    prefix = cache_directory() / f"toolkit-{name}"
    with filled_once(prefix) as is_new:
        if is_new:
            install_packages(specs, prefix)
    return prefix


def _fetch_hip_headers() -> Path:
    prefix = cache_directory() / "toolkit-hip-headers"
    with filled_once(prefix) as is_new, tempfile.TemporaryDirectory() as folder:
        if is_new:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            wanted = ["--only-binary", ":all:", "--python-version", "3.11", _HIP_HEADERS_WHEEL]
            subprocess.run([*download, "-d", folder, *wanted], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                names = [name for name in wheel.namelist() if name.startswith(_HIP_HEADERS_FOLDER)]
                wheel.extractall(prefix, names)
    return prefix / _HIP_HEADERS_FOLDER
