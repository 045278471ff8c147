"""The step that describes the machine. It runs before hazard-trace is installed."""

import os
import platform
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from .places import REPOSITORY

_SECONDS = 15
_GPU_FACTS = "name,driver_version,memory.total,compute_mode,persistence_mode,mig.mode.current"
_VARIABLES = ["CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING", "HIP_LAUNCH_BLOCKING", "LD_PRELOAD"]


def compiler(name: str) -> str | None:
    """nvcc or hipcc: the one that NVCC or HIPCC names, or that is on PATH or in its usual place."""
    home = {
        "nvcc": os.environ.get("CUDA_HOME", "/usr/local/cuda"),
        "hipcc": os.environ.get("ROCM_PATH", "/opt/rocm"),
    }[name]
    search = f"{os.environ.get('PATH', '')}:{home}/bin"
    return shutil.which(os.environ.get(name.upper(), name), path=search)


def answer_of(program: str | None, *arguments: str | Path) -> str:
    """What it prints, or nothing if it is absent, fails or hangs."""
    if program:
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                [program, *arguments], stderr=subprocess.STDOUT, text=True, timeout=_SECONDS
            )
    return ""


def _line_with(word: str, text: str) -> str:
    return next((line for line in text.splitlines() if word in line), "none")


def _system() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return "Linux"


def main() -> None:
    commit = answer_of("git", "-C", REPOSITORY, "describe", "--always", "--dirty")
    print("Commit   ", commit.strip() or "unknown")
    print("System   ", f"{_system()}, kernel {platform.release()},", *platform.libc_ver())
    print("Processor", f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores")
    print("Python   ", platform.python_version())
    print("C++      ", _line_with("", answer_of(os.environ.get("CXX", "c++"), "--version")))
    print("nvcc     ", _line_with("release", answer_of(compiler("nvcc"), "--version")))
    print("hipcc    ", _line_with("version", answer_of(compiler("hipcc"), "--version")))
    print("Set      ", " ".join(name for name in _VARIABLES if name in os.environ) or "none")
    print(answer_of("nvidia-smi", f"--query-gpu={_GPU_FACTS}", "--format=csv"), end="")


if __name__ == "__main__":
    main()
