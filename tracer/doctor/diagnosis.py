"""Gathers everything that `doctor` reports."""

from concurrent.futures import ThreadPoolExecutor

from .child import NoAnswer, ask
from .ggml_devices import GgmlDevice, list_ggml_devices
from .gpus import list_cuda_gpus, list_hip_gpus
from .program import ProgramFiles


class Diagnosis:
    def __init__(self, name: str | None, timeout: float) -> None:
        """`timeout` is for each driver and for the program's ggml, which are asked side by side."""
        self.program = ProgramFiles(name) if name is not None else None
        with ThreadPoolExecutor() as pool:
            cuda = pool.submit(ask, list_cuda_gpus, timeout=timeout)
            hip = pool.submit(ask, list_hip_gpus, timeout=timeout)
            self.ggml_devices = _ask_ggml(self.program, timeout) if self.program else None
        self.gpus = {"CUDA": cuda.result(), "HIP": hip.result()}


def _ask_ggml(program: ProgramFiles, timeout: float) -> list[GgmlDevice] | NoAnswer | None:
    """None if the program has no ggml."""
    if libraries := [(one.soname or one.path, one.path) for one in program.ggml_libraries]:
        return ask(list_ggml_devices, libraries, program.plugin_folder, timeout=timeout)
    has_ggml = program.seen_in["ggml"] or program.static_in["ggml"]
    return NoAnswer("the program has no shared libggml to ask") if has_ggml else None
