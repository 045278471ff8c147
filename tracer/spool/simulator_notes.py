"""What a simulated GPU writes into the spool: whether it took effect, and what it refused."""

from pathlib import Path
from typing import NamedTuple

from ..trace.events import Gap, GapKind

NOTES_FILE = "simulator.notes"

_NEAREST_GGML_GPU = {"cuda": "discrete", "hip": "discrete", "hip-apu": "integrated"}
"""For each stand-in runtime, the device that acts like it under a build without that runtime."""


class BackendFeature(NamedTuple):
    """Something that a program looks up in a ggml backend's registry."""

    devices: tuple[str, ...] = ()
    """The simulated GPUs whose real backend has it, in some build, and runs other work with it."""
    untested: str = ""


# From each backend's get_proc_address. A request that is not listed is stated by its name.
_BACKEND_FEATURES = {
    "ggml_backend_split_buffer_type": BackendFeature(
        ("discrete", "integrated"),
        "split buffers, so -sm row split no tensor; a CUDA or HIP build tests it on a stand-in",
    ),
    "ggml_backend_comm_init": BackendFeature(
        ("discrete", "integrated", "vulkan"),
        "an all-reduce of its own, so only ggml's fallback ran",
    ),
    "ggml_backend_dev_get_extra_bufts": BackendFeature(),
    "ggml_backend_get_features": BackendFeature(),
    "ggml_backend_set_abort_callback": BackendFeature(),
}


class SimulatorNotes:
    """Each line of the file is a kind of note, and then its detail."""

    def __init__(self, spool: Path) -> None:
        path = spool / NOTES_FILE
        lines = path.read_text(errors="replace").splitlines() if path.exists() else []
        notes = [line.partition(" ")[::2] for line in lines]
        self._last = dict(notes)
        self.failure = self._last.get("failed")
        self.unsupported = self._last.get("unsupported")
        """The call that stopped the program."""
        self._refused = sorted({request for kind, request in notes if kind == "refused"})
        self.invalid_indices = sum(
            int(count) for kind, count in notes if kind == "invalid-indices" and count.isdecimal()
        )

    def gaps(self, device: str, saw_ggml: bool) -> list[Gap]:
        standin = self._last.get("standin", "")
        if self.unsupported:
            reason = f"the stand-in {standin} runtime does not support {self.unsupported}"
            return [Gap(GapKind.SIMULATION, f"--simulate stopped the program: {reason}")]
        if self.failure:
            reason = self.failure
        elif "used" in self._last:
            untested = filter(None, (_untested(request, device) for request in self._refused))
            return [Gap(GapKind.UNTESTED, f"the simulated GPU lacks {one}") for one in untested]
        elif "installed" in self._last:
            reason = "the program gave the simulated GPU no work; with llama.cpp, pass -ngl 99"
        elif standin:
            reason = f"it needs a program that calls the {standin} runtime as a shared library"
            if saw_ggml and (nearest := _NEAREST_GGML_GPU.get(device)):
                reason += f"; for a ggml build without {standin}, use --simulate {nearest}"
        elif saw_ggml:
            reason = (
                "the program never asked ggml's registry for a device while it held a CPU backend"
            )
        else:
            reason = "it needs a program that uses ggml"
        return [Gap(GapKind.SIMULATION, f"--simulate did not take effect: {reason}")]


def _untested(request: str, device: str) -> str | None:
    """What the device lacks, and so what went untested. None if a real one does no more."""
    if feature := _BACKEND_FEATURES.get(request):
        return feature.untested if device in feature.devices else None
    return f"{request}, which the program asked for, so it may have taken another path"
