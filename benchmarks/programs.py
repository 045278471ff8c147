"""The programs and models that the benchmarks run."""

import os
import subprocess
from functools import cache
from pathlib import Path

from hazard_trace.tracer.libraries import native_library
from hazard_trace.viewer.workflows.sweep.models import write_model
from llama_builds import DEMO_BUILD, cache_directory, fetch_build, fetch_cuda_build, filled_once

REPOSITORY = Path(__file__).parents[1]
SOURCES = REPOSITORY / "benchmarks/native"
TEST_PROGRAMS = REPOSITORY / "tests/programs"
CUDA_BUILD = 7700
"""Of the pinned builds it needs the least host time, so the recorder shows most."""
LAYERS = 32


def deep_model() -> Path:
    """Random weights, narrow, and as many layers and so as many graph nodes as an 8B model."""
    folder = cache_directory() / f"model-{LAYERS}-layers"
    with filled_once(folder) as is_new:
        if is_new:
            folder.mkdir()
            write_model(folder / "model.gguf", layers=LAYERS)
    return folder / "model.gguf"


def llama_bench(folder: Path, *arguments: object) -> list[str]:
    """The llama-bench in that folder, on that model."""
    command = [folder / "llama-bench", "-m", deep_model(), "-ngl", 99, "-t", 1, *arguments]
    return [*map(str, command)]


def cuda_bench(*arguments: object, build: int = CUDA_BUILD) -> list[str]:
    """The real CUDA llama-bench. It needs the stand-in runtime."""
    return llama_bench(fetch_cuda_build(build) / "bin", *arguments)


@cache
def _build(source: Path, *flags: str | Path) -> Path:
    output = REPOSITORY / "build/benchmarks" / source.stem
    output.parent.mkdir(parents=True, exist_ok=True)
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", "-g1", "-pthread"]
    subprocess.run([*compiler, f"-I{TEST_PROGRAMS}", source, "-o", output, *flags], check=True)
    return output


def empty_runtime() -> Path:
    """A CUDA runtime that does nothing."""
    return _build(TEST_PROGRAMS / "empty_runtime.cpp", "-shared", "-fPIC")


def on_empty_runtime(name: str) -> Path:
    """Builds native/NAME.cpp on that runtime."""
    return _build(SOURCES / f"{name}.cpp", empty_runtime())


def on_ggml(name: str) -> Path:
    prefix = fetch_build(DEMO_BUILD)
    search = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    link = ["-Wl,--allow-shlib-undefined", "-lggml", "-lggml-base"]
    return _build(SOURCES / f"{name}.cpp", *search, *link)


def compiled(name: str) -> Path:
    """Builds native/NAME.cpp on the stand-in CUDA runtime."""
    standin = native_library("standin_cuda")
    return _build(SOURCES / f"{name}.cpp", standin, f"-Wl,-rpath,{standin.parent}")


def soak_program() -> Path:
    """`soak EVENTS [racy]`; see native/soak.cpp."""
    return compiled("soak")
