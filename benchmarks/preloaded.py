"""Starts a program with the recorder or without, for timing."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from hazard_trace.tracer.launch.environment import recorder_variables
from hazard_trace.tracer.launch.simulation import simulator_libraries
from hazard_trace.tracer.libraries import native_library
from hazard_trace.tracer.spool.layout import EVENTS_LOST
from hazard_trace.tracer.spool.manifest import NO_LIMITS
from hazard_trace.tracer.trace.events import Simulation

Command = Sequence[str | Path]


def output_of(
    command: Command,
    device: str | None,
    folder: Path,
    recorded: bool,
    variables: Mapping[str, str] | None = None,
) -> str:
    """Runs it with the recorder or without, and with no launcher beside it.

    A recording that is missing, or that stopped early, is an error and not a good result.
    An empty value in `variables` unsets one.
    """
    spool = Path(tempfile.mkdtemp(dir=folder))
    simulation = Simulation(device) if device else None
    libraries = simulator_libraries(simulation)
    preload = [native_library("recorder")] * recorded + libraries.preload
    environment = {
        **os.environ,
        **recorder_variables(spool, NO_LIMITS, simulation),
        "LD_PRELOAD": ":".join(map(str, preload)),
        "LD_AUDIT": ":".join(map(str, libraries.audit)),
        **(variables or {}),
    }
    environment = {name: value for name, value in environment.items() if value}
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
