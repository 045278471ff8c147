"""The launcher's side of the simulated GPUs and the stand-in runtimes."""

import mmap
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from ..libraries import native_library
from ..spool.simulator_notes import NOTES_FILE
from ..symbols.elf import open_elf
from ..trace.events import Simulation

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

_STANDIN_RUNTIMES = {"cuda": "CUDA", "hip": "HIP", "hip-apu": "HIP"}
_MISSING_LIBRARY = {
    "cuda": re.compile(rb"lib(cuda|cudart|cublas)\.so\S* => not found"),
    "hip": re.compile(rb"lib(amdhip64|hipblas|rocblas)\.so\S* => not found"),
}

STANDINS = list(_STANDIN_RUNTIMES)
COMPUTING_DEVICES = [device for device in ASSUMPTIONS if device not in _STANDIN_RUNTIMES]
"""Those that give real results."""


class SimulatorLibraries(NamedTuple):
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


def absent_runtime(simulation: Simulation | None, program: str) -> SimulatorLibraries:
    """The stand-in that lets a GPU build of ggml start without its runtime, for a ggml GPU."""
    if simulation and simulation.device in COMPUTING_DEVICES:
        listing = _library_listing(program)
        for standin, missing in _MISSING_LIBRARY.items():
            if missing.search(listing) and (b"libggml" in listing or _holds_ggml(program)):
                return simulator_libraries(Simulation(standin))
    return SimulatorLibraries([], [])


def _library_listing(program: str) -> bytes:
    """What ldd would print. Only glibc's loader then runs nothing."""
    with suppress(OSError, ELFError), open_elf(program) as elf:
        if any(b"ld-linux" in loader.data() for loader in elf.iter_segments("PT_INTERP")):
            environment = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1"}
            return subprocess.run([program], env=environment, input=b"", capture_output=True).stdout
    return b""


def _holds_ggml(program: str) -> bool:
    with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(b"ggml_backend_") >= 0


def begin_notes(simulation: Simulation, spool: Path) -> None:
    """Names the stand-in, for the case that the program never loads it."""
    (spool / NOTES_FILE).touch(mode=0o600)
    if runtime := _STANDIN_RUNTIMES.get(simulation.device):
        (spool / NOTES_FILE).write_text(f"standin {runtime}\n")


def simulator_environment(simulation: Simulation, spool: Path) -> dict[str, str]:
    return {
        "HAZARD_TRACE_SIMULATE": simulation.device,
        "HAZARD_TRACE_DEVICES": str(simulation.devices),
        "HAZARD_TRACE_SCHEDULE": simulation.schedule,
        "HAZARD_TRACE_SEED": str(simulation.seed),
        "HAZARD_TRACE_SIMULATOR_NOTES": str(spool / NOTES_FILE),
    } | _triton_environment(simulation)


def _triton_environment(simulation: Simulation) -> dict[str, str]:
    """Triton links against the driver's file as it runs."""
    if simulation.device != "cuda":
        return {}
    return {"TRITON_LIBCUDA_PATH": str(native_library("standin_cuda").with_name("link"))}
