"""What recording adds to the host's time in the real CUDA llama-bench.

The stand-in runtime's kernels take no time, so nothing hides the recorder: this is its worst case.
The times are llama-bench's own, and leave out loading the model.
"""

import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from harness import Result, paired
from programs import cuda_bench, output_of

ROUNDS = 15
DECODE = ("-p", 0, "-n", 128, "-r", 20)
PREFILL = ("-p", 512, "-n", 0, "-r", 60)
DURABLE_DECODE = ("-p", 0, "-n", 16, "-r", 5)
NO_GRAPHS = {"GGML_CUDA_DISABLE_GRAPHS": "1"}


def microseconds_per_token(
    folder: Path, arguments: Sequence[object], variables: Mapping[str, str], recorded: bool
) -> float:
    output = output_of(cuda_bench(*arguments, "-o", "json"), "cuda", folder, recorded, variables)
    (test,) = json.loads(output)
    tokens: int = test["n_prompt"] + test["n_gen"]
    samples: list[int] = test["samples_ns"]
    return statistics.median(samples) / tokens / 1000


def measure(folder: Path) -> Iterator[Result]:
    cases = [
        ("Host time per decoded token", DECODE, {}, 1.5),
        ("Host time per decoded token, CUDA graphs off", DECODE, NO_GRAPHS, 1.5),
        ("Host time per prefill token", PREFILL, {}, 1.5),
        ("The first, with --durable", DURABLE_DECODE, {"HAZARD_TRACE_DURABLE": "1"}, None),
    ]
    for what, arguments, variables, limit in cases:
        time = partial(microseconds_per_token, folder, arguments, variables)
        pairs = paired(partial(time, False), partial(time, True), ROUNDS if limit else 3)
        note = f"{pairs.measured:,.2f} us recorded, {pairs.baseline:,.2f} us untraced"
        yield Result(what, pairs.ratios, at_most=limit, note=note)
