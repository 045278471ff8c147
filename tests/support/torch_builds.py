"""CUDA builds of PyTorch, each installed once into a virtual environment in the cache.

They lack the NVIDIA libraries that the stand-in does without, 3 GB, and need `--simulate cuda`.
"""

import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from llama_builds import cache_directory, filled_once

NEWEST = "2.14.1"
OLDEST = "2.10.0"
RELEASES = [NEWEST, OLDEST]

# These are installed without their dependencies. The newest is built for CUDA 13, the other for 12.
_WHEELS = {
    NEWEST: """torchvision==0.29.1 triton==3.8.0
        nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-cupti==13.0.85""",
    OLDEST: """torchvision==0.25.0 triton==3.6.0
        nvidia-cuda-nvrtc-cu12==12.8.93 nvidia-cuda-cupti-cu12==12.8.90""",
}
_DEPENDENCIES = [
    *("filelock", "fsspec", "jinja2", "networkx", "numpy", "pillow", "setuptools", "sympy"),
    *("transformers==5.17.0", "typing-extensions"),
]
# Only what is imported gets compiled. PYTHONDONTWRITEBYTECODE would repeat that in every run.
_KEEP_BYTECODE = "import sys; sys.dont_write_bytecode = False\n"

on_torch_releases = pytest.mark.parametrize("release", RELEASES)


def torch_python(release: str = NEWEST) -> Path:
    """Returns an interpreter that has torch, torchvision, triton and transformers."""
    prefix = cache_directory() / f"torch-{release}-cuda"
    python = prefix / "bin/python"
    with filled_once(prefix) as is_new:
        if is_new:
            venv.create(prefix, symlinks=True)
            _install(python, *_DEPENDENCIES)
            _install(python, "--no-deps", f"torch=={release}", *_WHEELS[release].split())
            (next(prefix.glob("lib/*/site-packages")) / "bytecode.pth").write_text(_KEEP_BYTECODE)
    return python


def _install(python: Path, *arguments: str) -> None:
    pip = [sys.executable, "-m", "pip", "--python", str(python), "install"]
    subprocess.run([*pip, "--quiet", "--no-compile", "--no-cache-dir", *arguments], check=True)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        print(*pool.map(torch_python, sys.argv[1:] or RELEASES), sep="\n")
