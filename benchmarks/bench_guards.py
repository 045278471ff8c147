"""A recorded program with --watch-reads or with the stacks of stores, against the same without."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Pairs, Result, paired
from llama_builds import DEMO_BUILD, fetch_build
from preloaded import output_of
from programs import deep_model, on_empty_runtime

WATCH = {"HAZARD_TRACE_WATCH_READS": "1"}
NO_STACKS = {"HAZARD_TRACE_STORE_STACKS": ""}
DECODE = "-p 0 -n 64"
PREFILL = "-p 256 -n 0 -ub 16"
ROUNDS = 7
CASES = [
    "a launch while nothing is guarded",
    "a small download and its wait",
    "a launch while one page is guarded",
    "a load from a neighbour on a guarded page",
    "a launch while 16 pages are guarded apart",
    "a launch while 4 MiB are guarded",
]


def seconds_of_a_token(folder: Path, work: str, variables: dict[str, str]) -> float:
    program = fetch_build(DEMO_BUILD) / "bin/llama-bench"
    shape = ["-ngl", "99", "-t", "1", *work.split(), "-r", "2", "-o", "json"]
    output = output_of([program, "-m", deep_model(), *shape], "integrated", folder, True, variables)
    return 1 / float(json.loads(output)[0]["avg_ts"])


def measure(folder: Path) -> Iterator[Result]:
    times = partial(output_of, [on_empty_runtime("guard_cost")], None, folder, True)
    rounds = [(times().split(), times(WATCH).split()) for _ in range(ROUNDS)]
    for column, what in enumerate(CASES):
        pairs = Pairs([(float(plain[column]), float(watched[column])) for plain, watched in rounds])
        note = f"{pairs.measured:,.0f} ns against {pairs.baseline:,.0f} ns"
        yield Result(f"--watch-reads: {what}", pairs.ratios, note=note)
    for what, work, variables in (
        ("--watch-reads: a decoded token", DECODE, WATCH),
        ("Stacks of stores: a decoded token", DECODE, {}),
        ("Stacks of stores: a token of a racing prefill", PREFILL, {}),
    ):
        token = partial(seconds_of_a_token, folder, work)
        pairs = paired(partial(token, NO_STACKS), partial(token, variables), rounds=5)
        note = f"{pairs.measured * 1000:.2f} ms against {pairs.baseline * 1000:.2f} ms"
        yield Result(f"{what} of llama-bench, simulated GPU", pairs.ratios, note=note)
