"""Fetches pinned, unmodified llama.cpp builds from conda-forge. The demo and the tests use it."""

import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rattler import VirtualPackage, install, solve
from rattler.repo_data import Gateway

DEMO_BUILD = 9222

_BUILD_STRINGS = {
    5649: "cpu_mkl_h0a6386f_1",
    6441: "cpu_mkl_h2606d07_0",
    6999: "cpu_mkl_hba1d3a1_0",
    7126: "cpu_mkl_hba1d3a1_0",
    7327: "cpu_mkl_hba1d3a1_0",
    7423: "cpu_mkl_hba1d3a1_0",
    7700: "cpu_mkl_hba1d3a1_0",
    7880: "cpu_mkl_h0393721_1",
    8224: "cpu_mkl_h0393721_0",
    8606: "cpu_mkl_h0393721_0",
    8646: "cpu_mkl_h0393721_0",
    9222: "cpu_mkl_h261e0c4_0",
}
_CUDA_BUILD_STRINGS = {
    6800: "cuda126_h9831804_0",
    7700: "cuda130_he6c2680_0",
    7880: "cuda129_heccb243_0",
}
_RUNTIME = ["libstdcxx", "libgcc", "libgomp", "libvulkan-loader", "libcurl", "openssl"]

# The builds link MKL, 930 MB of it, for a BLAS backend that a simulation hides. This satisfies
# the loader instead. Without a simulation, BLAS is used only for batches of 32 tokens or more.
_NO_MKL = """
#include <cstdio>
#include <cstdlib>
extern "C" void MKL_Set_Num_Threads(int) {}
extern "C" void cblas_sgemm() {
    std::fputs("This llama.cpp was fetched without MKL: use --simulate, or -ub 16.\\n", stderr);
    std::abort();
}
"""


def cache_directory() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return root / "hazard-trace-tests"


def fetch_build(number: int) -> Path:
    """Returns the prefix that holds bin/llama-server."""
    prefix = cache_directory() / f"b{number}"
    with filled_once(prefix) as is_new:
        if is_new:
            install_packages([f"llama.cpp =={number} {_BUILD_STRINGS[number]}"], prefix, _RUNTIME)
            for version in (2, 3):
                _write_mkl_stub(prefix / "lib" / f"libmkl_rt.so.{version}")
    return prefix


def fetch_cuda_build(number: int) -> Path:
    """The same for a CUDA build. It comes without CUDA, so it needs `--simulate cuda`."""
    prefix = cache_directory() / f"b{number}-cuda"
    with filled_once(prefix) as is_new:
        if is_new:
            spec = f"llama.cpp =={number} {_CUDA_BUILD_STRINGS[number]}"
            install_packages([spec], prefix, _RUNTIME)
    return prefix


@contextmanager
def filled_once(prefix: Path) -> Iterator[bool]:
    """Says whether the caller must fill the folder. Other processes wait until it has."""
    if platform.machine() != "x86_64":
        sys.exit("The pinned packages are for x86-64; use a llama.cpp of your own.")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_new = not (prefix / "complete").exists()
        if is_new:
            shutil.rmtree(prefix, ignore_errors=True)
        yield is_new
        (prefix / "complete").touch()


def install_packages(alone: Sequence[str], prefix: Path, solved: Sequence[str] = ()) -> None:
    """Installs the packages in `alone` without their dependencies, those in `solved` with them."""
    asyncio.run(_install(alone, prefix, solved))


async def _install(alone: Sequence[str], prefix: Path, solved: Sequence[str]) -> None:
    gateway = Gateway()
    channels = ["conda-forge"]
    packages = await solve(channels, solved, gateway, virtual_packages=VirtualPackage.detect())
    for spec in alone:
        found = await gateway.query(channels, ["linux-64", "noarch"], [spec], recursive=False)
        builds = [build for platform_builds in found for build in platform_builds]
        packages.append(max(builds, key=lambda build: (build.version, build.build_number)))
    await install(packages, prefix, show_progress=False)


def _write_mkl_stub(path: Path) -> None:
    compiler = os.environ.get("CXX", "c++")
    command = [compiler, "-x", "c++", "-", "-shared", "-fPIC", "-o", str(path)]
    subprocess.run(command, input=_NO_MKL, text=True, check=True)


if __name__ == "__main__":
    print(fetch_build(int(sys.argv[1]) if len(sys.argv) > 1 else DEMO_BUILD))
