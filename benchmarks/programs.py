"""The programs and models that the benchmarks run, and how to start one with the recorder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from hazard_trace.tracer.events import Simulation
from hazard_trace.tracer.libraries import native_library
from hazard_trace.tracer.segments import EVENTS_LOST
from hazard_trace.tracer.simulation import simulator_environment, simulator_libraries
from llama_builds import DEMO_BUILD, cache_directory, fetch_build, fetch_cuda_build, filled_once
from tiny_model import write_model

REPOSITORY = Path(__file__).parents[1]
SOURCES = REPOSITORY / "benchmarks/native"
TEST_PROGRAMS = REPOSITORY / "tests/programs"
CUDA_BUILD = 7700
"""Of the pinned builds it needs the least host time, so the recorder shows most."""
LAYERS = 32

Command = Sequence[str | Path]


def deep_model() -> Path:
    """Random weights, narrow, and as many layers and so as many graph nodes as an 8B model."""
    folder = cache_directory() / f"model-{LAYERS}-layers"
    with filled_once(folder) as is_new:
        if is_new:
            folder.mkdir()
            write_model(folder / "model.gguf", layers=LAYERS)
    return folder / "model.gguf"


def cuda_bench(*arguments: object, build: int = CUDA_BUILD) -> list[str]:
    """The real CUDA llama-bench on that model. It needs the stand-in runtime."""
    program = fetch_cuda_build(build) / "bin/llama-bench"
    return [*map(str, [program, "-m", deep_model(), "-ngl", 99, "-t", 1, *arguments])]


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


def output_of(
    command: Command,
    device: str | None,
    folder: Path,
    recorded: bool,
    variables: Mapping[str, str] | None = None,
) -> str:
    """Runs it with the recorder or without, and with no launcher beside it.

    A recording that is missing, or that stopped early, is an error and not a good result.
    """
    spool = Path(tempfile.mkdtemp(dir=folder))
    simulation = Simulation(device) if device else None
    libraries = simulator_libraries(simulation)
    preload = [native_library("recorder")] * recorded + libraries.preload
    environment = {
        **os.environ,
        **(simulator_environment(simulation, spool) if simulation else {}),
        "LD_PRELOAD": ":".join(map(str, preload)),
        "LD_AUDIT": ":".join(map(str, libraries.audit)),
        "HAZARD_TRACE_SPOOL": str(spool),
        **(variables or {}),
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with {result.returncode}:\n{result.stderr}")
    if recorded and not _is_complete(spool):
        raise RuntimeError(f"the recording of {command[0]} is incomplete; is the disk full?")
    shutil.rmtree(spool)
    return result.stdout


def _is_complete(spool: Path) -> bool:
    flags = [_flags_of(segment) for segment in spool.glob("*.segment")]
    return bool(flags) and not any(one & EVENTS_LOST for one in flags)


def _flags_of(segment: Path) -> int:
    with segment.open("rb") as file:
        return int.from_bytes(file.read(16)[12:], "little")
