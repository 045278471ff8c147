"""How a program was run. A finding can be called fixed only by a run like the one that had it."""

from typing import NamedTuple

from ...tracer.trace.events import Run


class Configuration(NamedTuple):
    """All that a trace keeps of what decides the program's paths. A schedule decides none."""

    command: str
    workload: str | None
    device: str | None
    devices: int | None
    variables: tuple[str, ...] | None
    """None if they are not known."""
    name: str = ""
    """Tells apart runs that differ only in what a trace leaves out, such as the model."""

    def repeats(self, earlier: "Configuration") -> bool:
        return (
            _words(self.command) == _words(earlier.command)
            and self.workload == earlier.workload
            and (self.device, self.devices) == (earlier.device, earlier.devices)
            and earlier.variables in (None, self.variables)
            and earlier.name in ("", self.name)
        )


def configuration_of(run: Run, name: str = "") -> Configuration:
    simulation, variables = run.simulation, tuple(run.environment.split())
    device, devices = (simulation.device, simulation.devices) if simulation else (None, None)
    return Configuration(run.command, run.workload, device, devices, variables, name)


def _words(command: str) -> list[str]:
    """Without the dots that stand for the arguments that a trace leaves out."""
    return command.replace(" ...", "").split()
