"""The launcher's side of the simulated GPUs and the stand-in runtimes."""

from dataclasses import dataclass
from pathlib import Path

from ..libraries import native_library
from ..trace.events import Gap, GapKind, Simulation

ASSUMPTIONS = {
    "discrete": "orders work as ggml-cuda does, and computes only from its own memory",
    "integrated": "orders work as ggml-cuda does, and computes straight from pinned host memory",
    "vulkan": "orders work as ggml-vulkan does: a free waits for nothing",
    "metal": "orders work as ggml-metal does: a download to ordinary memory stays pending",
    "cuda": "stands in for the CUDA runtime: it performs copies and skips kernels",
    "hip": "stands in for the HIP runtime on a discrete GPU: it performs copies and skips kernels",
    "hip-apu": "stands in for the HIP runtime on an APU: it performs copies and skips kernels",
}
SCHEDULES = ("eager", "late", "random")
MAX_DEVICES = 15  # ggml's scheduler takes 16 backends, and one is the CPU.

_NOTES_FILE = "simulator.notes"
_STANDIN_RUNTIMES = {"cuda": "CUDA", "hip": "HIP", "hip-apu": "HIP"}

STANDINS = list(_STANDIN_RUNTIMES)
COMPUTING_DEVICES = [device for device in ASSUMPTIONS if device not in _STANDIN_RUNTIMES]
"""Those that give real results."""


@dataclass(frozen=True)
class SimulatorLibraries:
    preload: list[Path]
    """They go after the recorder, whose hooks forward to them."""
    audit: list[Path]


def simulator_libraries(simulation: Simulation | None) -> SimulatorLibraries:
    if simulation is None:
        return SimulatorLibraries([], [])
    if runtime := _STANDIN_RUNTIMES.get(simulation.device):
        standin = native_library(f"standin_{runtime.lower()}")
        # Each has the SONAME of a real library, so the loader looks no further for that one.
        placeholders = sorted(standin.parent.glob(f"{standin.stem}_*.so"))
        return SimulatorLibraries([standin, *placeholders], [native_library("standin_audit")])
    return SimulatorLibraries([native_library("simulator")], [])


def begin_notes(simulation: Simulation, spool: Path) -> None:
    """Names the stand-in, for the case that the program never loads it."""
    (spool / _NOTES_FILE).touch(mode=0o600)
    if runtime := _STANDIN_RUNTIMES.get(simulation.device):
        (spool / _NOTES_FILE).write_text(f"standin {runtime}\n")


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
    standin: str = ""
    """The runtime that is stood in for, if any."""
    unsupported: str = ""
    """The call that stopped the program."""

    def gaps(self, saw_ggml: bool) -> list[Gap]:
        if self.unsupported:
            reason = f"the stand-in {self.standin} runtime does not support {self.unsupported}"
            return [Gap(GapKind.SIMULATION, f"--simulate stopped the program: {reason}")]
        if self.failure:
            reason = self.failure
        elif self.used:
            return []
        elif self.installed:
            reason = "the program gave the simulated GPU no work; with llama.cpp, pass -ngl 99"
        elif self.standin:
            reason = f"it needs a program that calls the {self.standin} runtime as a shared library"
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
        elif kind == "standin":
            notes.standin = detail
        elif kind == "unsupported":
            notes.unsupported = detail
        elif kind == "invalid-indices" and detail.isdecimal():
            notes.invalid_indices += int(detail)
    return notes
