"""Gathers everything that `doctor` reports."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .child import NoAnswer, ask
from .ggml_devices import GgmlDevice, list_ggml_devices
from .gpus import Gpu, list_cuda_gpus, list_hip_gpus
from .program import Program, examine_program


@dataclass(frozen=True)
class Diagnosis:
    program: Program | None
    # None if there is no ggml.
    ggml_devices: list[GgmlDevice] | NoAnswer | None
    cuda_gpus: list[Gpu] | NoAnswer
    hip_gpus: list[Gpu] | NoAnswer


def diagnose(name: str | None, timeout: float) -> Diagnosis:
    """`timeout` is for each driver and for the program's ggml, which are asked side by side."""
    program = examine_program(name) if name is not None else None
    with ThreadPoolExecutor() as pool:
        cuda = pool.submit(ask, list_cuda_gpus, timeout=timeout)
        hip = pool.submit(ask, list_hip_gpus, timeout=timeout)
        devices = _ask_ggml(program, timeout) if program else None
        return Diagnosis(program, devices, _gpus(cuda.result()), _gpus(hip.result()))


def _ask_ggml(program: Program, timeout: float) -> list[GgmlDevice] | NoAnswer | None:
    ggml = program.ggml
    if ggml is None:
        has_ggml = any(x.name == "ggml" and (x.seen_in or x.static_in) for x in program.layers)
        return NoAnswer("the program has no shared libggml to ask") if has_ggml else None
    libraries = [(one.soname or one.path, one.path) for one in ggml.libraries]
    answer = ask(list_ggml_devices, libraries, ggml.plugin_folder, timeout=timeout)
    return answer if isinstance(answer, NoAnswer) else [GgmlDevice(*row) for row in answer]


def _gpus(answer: Any) -> list[Gpu] | NoAnswer:
    return answer if isinstance(answer, NoAnswer) else [Gpu(*row) for row in answer]
