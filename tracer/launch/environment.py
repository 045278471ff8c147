"""The variables that make a program record itself into a spool."""

from pathlib import Path

from ..privacy import home_directory
from ..spool.manifest import Limits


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
