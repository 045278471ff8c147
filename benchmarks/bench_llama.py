"""What recording adds to the host's time in the real CUDA llama-bench.

The stand-in runtime's kernels take no time, so nothing hides the recorder: this is its worst case.
The times are llama-bench's own, and leave out loading the model. Of each run's many repetitions
the fastest counts, since the others may have had to share the processor; the note gives the means.
"""

import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import Result, paired
from preloaded import output_of
from programs import CUDA_BUILD, cuda_bench

LATER_BUILD = 7880


@dataclass
class Case:
    what: str
    arguments: Sequence[object]
    variables: Mapping[str, str] = field(default_factory=dict)
    build: int = CUDA_BUILD
    at_most: float | None = 1.5
    rounds: int = 7


def decode(repetitions: int, tokens: int = 32) -> Sequence[object]:
    return ("-p", 0, "-n", tokens, "-r", repetitions)


CASES = [
    Case("Host time per decoded token", decode(400)),
    Case("The same, CUDA graphs off", decode(150, 8), {"GGML_CUDA_DISABLE_GRAPHS": "1"}),
    Case("Host time per prefill token", ("-p", 512, "-n", 0, "-r", 200)),
    Case(f"Host time per decoded token, b{LATER_BUILD}", decode(150), build=LATER_BUILD),
    Case(
        "Host time per decoded token, with --durable",
        decode(10, 8),
        {"HAZARD_TRACE_DURABLE": "1"},
        at_most=None,
        rounds=3,
    ),
]


def measure_case(case: Case, folder: Path) -> Result:
    command = cuda_bench(*case.arguments, "-o", "json", build=case.build)
    all_times: dict[bool, list[float]] = {False: [], True: []}

    def microseconds_per_token(recorded: bool) -> float:
        (test,) = json.loads(output_of(command, "cuda", folder, recorded, case.variables))
        tokens = test["n_prompt"] + test["n_gen"]
        times: list[float] = [sample / tokens / 1000 for sample in test["samples_ns"]]
        all_times[recorded] += times
        return min(times)

    pairs = paired(
        lambda: microseconds_per_token(False), lambda: microseconds_per_token(True), case.rounds
    )
    note = (
        f"{pairs.measured:,.2f} us recorded, {pairs.baseline:,.2f} us untraced; the means are "
        f"{statistics.mean(all_times[True]):,.2f} and {statistics.mean(all_times[False]):,.2f}"
    )
    return Result(case.what, pairs.ratios, at_most=case.at_most, note=note)


def measure(folder: Path) -> Iterator[Result]:
    return (measure_case(case, folder) for case in CASES)
