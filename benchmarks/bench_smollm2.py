"""A real model on the simulated GPU, with the recorder and without."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Result, paired
from llama_builds import DEMO_BUILD, fetch_build
from preloaded import output_of
from smollm2 import fetch_model

ROUNDS = 15


def tokens_per_second(folder: Path, recorded: bool) -> float:
    """Of the fastest of several short repetitions, which is the least disturbed."""
    program = fetch_build(DEMO_BUILD) / "bin/llama-bench"
    options = ["-ngl", "99", "-t", "1", "-p", "0", "-n", "4", "-r", "16", "-o", "json"]
    output = output_of([program, "-m", fetch_model(), *options], "integrated", folder, recorded)
    (test,) = json.loads(output)
    rates: list[float] = test["samples_ts"]
    return max(rates)


def measure(folder: Path) -> Iterator[Result]:
    rate = partial(tokens_per_second, folder)
    pairs = paired(partial(rate, False), partial(rate, True), ROUNDS)
    note = f"{pairs.measured:.1f} a second recorded, {pairs.baseline:.1f} without the recorder"
    yield Result("Tokens per second, SmolLM2-135M", pairs.ratios, at_least=0.98, note=note)
