"""The variables that make a program record itself into a spool."""

from pathlib import Path

from ..libraries import native_library
from ..privacy import home_directory
from ..spool.manifest import Limits
from ..trace.events import Simulation
from .simulation import STANDINS, simulator_environment, simulator_libraries


def recorder_libraries(simulation: Simulation | None) -> dict[str, list[Path]]:
    """The libraries that each of the loader's variables has to name."""
    preload, audit = simulator_libraries(simulation)
    return {"LD_PRELOAD": [native_library("recorder"), *preload], "LD_AUDIT": audit}


def recorder_variables(
    spool: Path, limits: Limits, simulation: Simulation | None
) -> dict[str, str]:
    """The recorder's and the simulator's own variables, without LD_PRELOAD and LD_AUDIT."""
    variables = {
        "HAZARD_TRACE_SPOOL": spool,
        "HAZARD_TRACE_HOME": home_directory(),
        "HAZARD_TRACE_MAX_SIZE": limits.max_size,
        "HAZARD_TRACE_DURABLE": int(limits.durable),
        "HAZARD_TRACE_WATCH_READS": int(limits.watch_reads),
        "HAZARD_TRACE_NO_TORCH": int(not limits.torch),
    }
    if simulation and limits.store_stacks:
        layer = "runtime" if simulation.device in STANDINS else "ggml"
        variables["HAZARD_TRACE_STORE_STACKS"] = layer
    simulator = simulator_environment(simulation, spool) if simulation else {}
    return {name: str(value) for name, value in variables.items() if value} | simulator
