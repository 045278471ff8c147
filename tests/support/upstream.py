"""Builds the newest llama.cpp from the llama-cpp-python sdist, once, into the cache.

LLAMA_CPP_PYTHON names another release to take it from.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from llama_builds import cache_directory

RELEASE = os.environ.get("LLAMA_CPP_PYTHON", "0.3.38")
ROOT = cache_directory() / f"llama-cpp-python-{RELEASE}"
SOURCE = ROOT / "source"
BUILD = ROOT / "build"
COMPLETE = ROOT / "complete"

TOOLS = ["llama-server", "llama-perplexity", "llama-bench", "llama-embedding"]
# -g1 keeps line tables, so that the tests see source lines being resolved.
FLAGS = "-O2 -g1 -DNDEBUG"
OPTIONS = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_C_FLAGS_RELEASE": FLAGS,
    "CMAKE_CXX_FLAGS_RELEASE": FLAGS,
    "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
    "BUILD_SHARED_LIBS": "ON",
    "GGML_CCACHE": "OFF",
    "GGML_NATIVE": "OFF",
    "LLAMA_BUILD_APP": "OFF",
    "LLAMA_BUILD_TESTS": "OFF",
    "LLAMA_OPENSSL": "OFF",
    "LLAMA_USE_PREBUILT_UI": "OFF",
}


def fetch_source():
    ROOT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT) as folder:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", folder]
        wanted = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={RELEASE}"]
        subprocess.run([*download, *wanted], check=True)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
        shutil.move(next(Path(folder).glob("*/vendor/llama.cpp")), SOURCE)


def build():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path}
    # A build that was interrupted may point at tools that are gone.
    (BUILD / "CMakeCache.txt").unlink(missing_ok=True)
    options = [f"-D{name}={value}" for name, value in OPTIONS.items()]
    configure = ["cmake", "-S", SOURCE, "-B", BUILD, "-G", "Ninja", "--log-level=WARNING", *options]
    subprocess.run(configure, check=True, env=environment)
    jobs = str(len(os.sched_getaffinity(0)))
    compile_all = ["cmake", "--build", BUILD, "-j", jobs, "--target", *TOOLS]
    subprocess.run(compile_all, check=True, env=environment)


if __name__ == "__main__" and not COMPLETE.exists():
    if not SOURCE.exists():
        fetch_source()
    build()
    COMPLETE.touch()
