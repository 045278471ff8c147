"""The launcher's side of the simulated GPUs."""

from dataclasses import dataclass
from pathlib import Path

from .events import Gap, GapKind, Simulation

ASSUMPTIONS = {
    "discrete": "orders work as ggml-cuda does, and computes only from its own memory",
    "integrated": "orders work as ggml-cuda does, and computes straight from pinned host memory",
}
SCHEDULES = ("eager", "late", "random")
MAX_DEVICES = 15  # ggml's scheduler takes 16 backends, and one is the CPU.

_NOTES_FILE = "simulator.notes"


def simulator_environment(simulation: Simulation, spool: Path) -> dict[str, str]:
    return {
        "HAZARD_TRACE_SIMULATE": simulation.device,
        "HAZARD_TRACE_DEVICES": str(simulation.devices),
        "HAZARD_TRACE_SCHEDULE": simulation.schedule,
        "HAZARD_TRACE_SEED": str(simulation.seed),
        "HAZARD_TRACE_SIMULATOR_NOTES": str(spool / _NOTES_FILE),
    }


@dataclass
class SimulatorNotes:
    """Whether the simulation took effect. It says nothing about the order of work."""

    installed: bool = False
    used: bool = False
    failure: str = ""
    invalid_indices: int = 0

    def gaps(self, saw_ggml: bool) -> list[Gap]:
        if self.failure:
            reason = self.failure
        elif self.used:
            return []
        elif self.installed:
            reason = "the program gave the simulated GPU no work; with llama.cpp, pass -ngl 99"
        elif saw_ggml:
            reason = (
                "the program never asked ggml's registry for a device while it held a CPU backend"
            )
        else:
            reason = "it needs a program that uses ggml as a shared library"
        return [Gap(GapKind.SIMULATION, f"--simulate did not take effect: {reason}")]


def read_notes(spool: Path) -> SimulatorNotes:
    notes = SimulatorNotes()
    path = spool / _NOTES_FILE
    for line in path.read_text(errors="replace").splitlines() if path.exists() else ():
        kind, _, detail = line.partition(" ")
        notes.installed |= kind == "installed"
        notes.used |= kind == "used"
        if kind == "failed":
            notes.failure = detail
        elif kind == "invalid-indices" and detail.isdecimal():
            notes.invalid_indices += int(detail)
    return notes
