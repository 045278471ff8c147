"""The program that the self-test records. It prints its answer, or its failure, as JSON.

Usage: python -m ...program RUNTIME describe, or RUNTIME racy|fixed|observe NUMBER_OF_A_PAIR...
"""

import json
import resource
import sys
from typing import Any

from ....sanitizer.rules.cuda_hip_table import RULES
from . import graph_pairs, memory_pairs, stream_pairs
from .bindings import GPUS, Gpu, OldDriverError
from .pair import Pair
from .rig import Rig, Seen

ANSWER_MARK = "self-test: "
"""Drivers can print to standard output too."""

_HOLD_SECONDS = 0.2


def pairs_for(runtime: str) -> list[Pair]:
    """In the order of the rules."""
    pairs = [*stream_pairs.PAIRS, *memory_pairs.PAIRS, *graph_pairs.PAIRS]
    chosen = [pair for pair in pairs if pair.only in (None, runtime)]
    return sorted(chosen, key=lambda pair: list(RULES).index(pair.rule))


def _run(gpu: Gpu, pair: Pair, fixed: bool, hold_seconds: float = 0) -> Seen | None:
    rig = Rig(gpu, fixed, pair.devices, hold_seconds)
    return rig.finish(pair.program(rig))


def _observe(gpu: Gpu, pair: Pair) -> list[Seen | None] | None:
    # A driver loads its own kernels at their first use, and may wait for the device then.
    if _run(gpu, pair, fixed=True) is None:
        return None
    return [_run(gpu, pair, fixed, _HOLD_SECONDS) for fixed in (False, True)]


def _answer(runtime: str, task: str, *numbers: str) -> Any:
    gpu = GPUS[runtime]()
    if task == "describe":
        names = [gpu.device_name(one) for one in range(gpu.device_count())]
        return gpu.driver_version(), names, gpu.is_shared()
    pairs = [pairs_for(runtime)[int(number)] for number in numbers]
    if task == "observe":
        return [_observe(gpu, pair) for pair in pairs]
    return [_run(gpu, pair, task == "fixed") for pair in pairs]


def main() -> int:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        reply = {"answer": _answer(*sys.argv[1:])}
    except Exception as error:
        is_old = isinstance(error, OldDriverError)
        reply = {"failure": str(error) or type(error).__name__, "old_driver": is_old}
    print(f"\n{ANSWER_MARK}{json.dumps(reply)}", flush=True)
    return int("failure" in reply)


if __name__ == "__main__":
    sys.exit(main())
