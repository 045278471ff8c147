"""The program that the self-test records. It pickles its answer, or a RunError, into a file.

Usage: python -m ...program FILE RUNTIME describe|racy|fixed|observe [NUMBER_OF_A_PAIR...]
"""

import pickle
import resource
import sys
from pathlib import Path
from typing import Any

from ....sanitizer.rules.cuda_hip_table import RULES
from . import graph_pairs, memory_pairs, stream_pairs
from .bindings import GPUS, Gpu, OldDriverError
from .pair import Pair
from .results import Driver, RunError
from .rig import Rig, Seen

_HOLD_SECONDS = 0.2


def pairs_for(runtime: str) -> list[Pair]:
    """The pairs that apply to the runtime, in the order of the rules."""
    pairs = [*stream_pairs.PAIRS, *memory_pairs.PAIRS, *graph_pairs.PAIRS]
    chosen = [pair for pair in pairs if pair.only in (None, runtime)]
    return sorted(chosen, key=lambda pair: list(RULES).index(pair.rule))


def _run(gpu: Gpu, pair: Pair, fixed: bool, hold_seconds: float = 0) -> Seen | None:
    rig = Rig(gpu, fixed, pair.devices, hold_seconds)
    return rig.finish(pair.program(rig))


def _observe(gpu: Gpu, pair: Pair) -> Driver:
    # A driver loads its own kernels at their first use, and may wait for the device then.
    if _run(gpu, pair, fixed=True) is None:
        return Driver.UNOBSERVED
    racy, fixed = (_run(gpu, pair, fixed, _HOLD_SECONDS) for fixed in (False, True))
    assert racy and fixed
    if not fixed.in_order:
        return Driver.CONTRADICTS
    if not racy.in_order:
        return Driver.RACED
    return Driver.HOST_WAITED if racy.host_waited else Driver.KEPT_ORDER


def _answer(runtime: str, task: str, *numbers: str) -> Any:
    gpu = GPUS[runtime]()
    if task == "describe":
        names = [gpu.device_name(one) for one in range(gpu.device_count())]
        return gpu.driver_version(), names, gpu.is_shared()
    pairs = [pairs_for(runtime)[int(number)] for number in numbers]
    if task == "observe":
        return [_observe(gpu, pair) for pair in pairs]
    return [_run(gpu, pair, task == "fixed") for pair in pairs]


def main(file: str, *arguments: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        reply = _answer(*arguments)
    except Exception as error:
        is_old = isinstance(error, OldDriverError)
        reply = RunError(str(error) or type(error).__name__, old_driver=is_old)
    Path(file).write_bytes(pickle.dumps(reply))


if __name__ == "__main__":
    main(*sys.argv[1:])
