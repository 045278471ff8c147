"""What `hazard-trace run` adds to the host's time in the real CUDA and HIP llama-bench.

The stand-in runtime's kernels take no time, so nothing hides the recorder: this is its worst case.
The times are llama-bench's own, and leave out loading the model. A run counts as the mean of all
its repetitions, with the collector and the analysis at work beside it.
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import Result, paired
from preloaded import Command, output_of
from programs import CUDA_BUILD, REPOSITORY, cuda_bench, llama_bench

TOOL = Path(sys.executable).with_name("hazard-trace")
LATER_BUILD = 7880


@dataclass(frozen=True)
class Case:
    what: str
    command: Command
    at_most: float | None = None
    device: str = "cuda"
    options: Sequence[str] = ()
    rounds: int = 7


def decode(repetitions: int, tokens: int = 32) -> Sequence[object]:
    return ("-p", 0, "-n", tokens, "-r", repetitions)


def hip_programs() -> Path | None:
    """The folder of Debian's HIP build, which only a Debian machine can fetch."""
    sys.path.append(str(REPOSITORY / "tests"))
    from support.debian_llama import debian_hip_build

    try:
        return debian_hip_build().programs
    except pytest.skip.Exception as reason:
        print(f"HIP is left out: {reason}")
        return None


def cases() -> Iterator[Case]:
    """Each run lasts long enough for several flushes and segments of the spool."""
    token = "Host time per decoded token"
    yield Case(f"{token}, CUDA b{CUDA_BUILD}", cuda_bench(*decode(2000)), 1.3)
    yield Case(f"{token}, CUDA b{LATER_BUILD}", cuda_bench(*decode(500), build=LATER_BUILD), 1.2)
    if programs := hip_programs():
        yield Case(f"{token}, Debian's HIP build", llama_bench(programs, *decode(3000)), 1.2, "hip")
    yield Case("Host time per prefill token", cuda_bench("-p", 512, "-n", 0, "-r", 1500), 1.2)
    without_graphs = ["env", "GGML_CUDA_DISABLE_GRAPHS=1", *cuda_bench(*decode(200))]
    yield Case(f"{token}, CUDA graphs off", without_graphs, rounds=3)
    durable = cuda_bench(*decode(4, 8))
    yield Case(f"{token}, with --durable", durable, options=["--durable"], rounds=3)


def recorded_output(case: Case, command: Command, folder: Path) -> str:
    """A run that loses events is inconclusive, and so an error and not a good result."""
    trace = folder / "trace.db"
    gate = ["--check", "--suppressions", "llama.cpp"]
    run: Command = [TOOL, "run", *gate, "--simulate", case.device, *case.options, "-o", trace]
    result = subprocess.run([*run, "--", *command], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"hazard-trace exited with {result.returncode}:\n{result.stderr}")
    trace.unlink()
    return result.stdout


def microseconds_per_token(output: str) -> float:
    (test,), _ = json.JSONDecoder().raw_decode(output)
    return statistics.fmean(test["samples_ns"]) / int(test["n_prompt"] + test["n_gen"]) / 1000


def measure_case(case: Case, folder: Path) -> Result:
    command = [*case.command, "-o", "json"]
    pairs = paired(
        lambda: microseconds_per_token(output_of(command, case.device, folder, recorded=False)),
        lambda: microseconds_per_token(recorded_output(case, command, folder)),
        case.rounds,
    )
    note = f"{pairs.measured:,.2f} us recorded, {pairs.baseline:,.2f} us untraced"
    return Result(case.what, pairs.ratios, at_most=case.at_most, note=note)


def measure(folder: Path) -> Iterator[Result]:
    return (measure_case(case, folder) for case in cases())
