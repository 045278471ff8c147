"""The variables that make a program record itself into a spool."""

import os
from dataclasses import replace
from pathlib import Path

from ..errors import TraceError
from ..privacy import home_directory
from ..spool.manifest import Limits, Manifest, new_run
from ..trace.events import Simulation

_SILENCE = (
    "no process recorded anything: check that the program got the variables, can write to this "
    "folder, and uses ggml, CUDA or HIP as a shared library"
)


def recorder_variables(spool: Path, limits: Limits) -> dict[str, str]:
    """All but LD_PRELOAD."""
    variables = {"HAZARD_TRACE_SPOOL": str(spool), "HAZARD_TRACE_HOME": home_directory()}
    if limits.max_size:
        variables["HAZARD_TRACE_MAX_SIZE"] = str(limits.max_size)
    if limits.durable:
        variables["HAZARD_TRACE_DURABLE"] = "1"
    if limits.watch_reads:
        variables["HAZARD_TRACE_WATCH_READS"] = "1"
    return variables


def prepare_spool(directory: Path, limits: Limits, simulation: Simulation | None = None) -> Path:
    """Makes a spool for programs that something else starts. What earlier ones left in it stays."""
    spool = directory.absolute()
    try:
        spool.mkdir(mode=0o700, parents=True, exist_ok=True)
        manifest = _manifest_for(spool)
        manifest.run = replace(manifest.run, simulation=simulation)
        manifest.save(spool)
    except OSError as error:
        raise TraceError(
            f"cannot make a spool in {directory}: {error.strerror}; name another folder"
        ) from error
    return spool


def _manifest_for(spool: Path) -> Manifest:
    if Manifest.is_in(spool):
        manifest = Manifest.load(spool)
        if manifest.launched:
            raise TraceError(f"{spool} is the spool of a `run`; name another folder")
        return manifest
    if any(not name.endswith(".segment") and name != "lost+found" for name in os.listdir(spool)):
        raise TraceError(f"{spool} holds other files; name a new or empty folder")
    return Manifest(new_run(), _SILENCE, launched=False)
