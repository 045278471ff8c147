"""What `doctor` prints. Every name from a file or a driver passes through `printable`."""

import os
from collections.abc import Iterator

import click

from ...tracer.coverage.vendors import is_vendor_library
from ...tracer.doctor.child import NoAnswer
from ...tracer.doctor.diagnosis import Diagnosis
from ...tracer.doctor.ggml_devices import GgmlDevice
from ...tracer.doctor.program import ProgramFiles
from ..console.plain import printable
from .text import fact_lines
from .wording import abridge

_BRIEF_FILES = 4
_STATIC_COPY = {
    "ggml": "not seen in {}, which links it statically and is stripped of its symbols; "
    "use a copy that is not stripped, or build it with -DBUILD_SHARED_LIBS=ON",
    "cuda": "recorded as driver calls in {}, which links cudart statically; for --simulate cuda, "
    "build with -DGGML_STATIC=OFF, or with nvcc -cudart shared",
}
_DEBUG_BUILD = "build with -DCMAKE_BUILD_TYPE=RelWithDebInfo, or with -g, and do not strip"
_LOADED_LATER = "; if it loads one as it runs, name that library"
_INSTALL = "install what is missing, or add its folder to LD_LIBRARY_PATH"

_Rows = Iterator[tuple[str, str]]


def render_diagnosis(diagnosis: Diagnosis) -> str:
    """The verdict comes last, where it stays in sight."""
    devices = fact_lines([*_gpus(diagnosis), *_ggml_devices(diagnosis.ggml_devices)])
    if (program := diagnosis.program) is None:
        return "\n".join([*devices, "", "Name a program to see what can be recorded of it."])
    return "\n".join([*fact_lines(_program(program)), "", *devices, "", _verdict(program)])


def _files(names: list[str]) -> str:
    """One more name takes no more room than "and 1 more"."""
    return abridge(names, _BRIEF_FILES + (len(names) == _BRIEF_FILES + 1))


def _program(program: ProgramFiles) -> _Rows:
    yield "Program", program.path
    if program.obstacle:
        yield "Obstacle", f"it {program.obstacle}"
        return
    if program.missing:
        yield "Missing", f"{', '.join(program.missing)}; {_INSTALL}"
    for plugin, names in program.missing_for_plugins.items():
        if own := [name for name in names if name not in program.missing]:
            yield "Missing", f"{', '.join(own)}, so ggml will skip {plugin}; {_INSTALL}"
    yield from _layers(program)
    for name, functions in program.unmodelled.items():
        yield "Unmodelled", f"{name} imports {', '.join(functions)}; such calls are not seen"
    if program.address_sanitizer:
        yield "Sanitizer", f"if it refuses to start, set LD_PRELOAD={program.address_sanitizer}"
    yield from _stacks(program)


def _layers(program: ProgramFiles) -> _Rows:
    unused = "not used by the files found" if program.missing else "not used"
    for layer, seen_in in program.seen_in.items():
        parts = [f"recorded in {_files(seen_in)}"] if seen_in else []
        if static_in := program.static_in.get(layer):
            parts.append(_STATIC_COPY[layer].format(_files(static_in)))
        yield f"{layer} layer", "; ".join(parts) or unused


def _stacks(program: ProgramFiles) -> _Rows:
    def lacking(section: str) -> list[str]:
        return [one.name for one in program.stack_files if section not in one.sections]

    def where(names: list[str]) -> str:
        return "" if len(names) == len(program.stack_files) else f" in {_files(names)}"

    stripped, bare = lacking(".symtab"), lacking(".debug_line")
    yield "Functions", f"only exported ones are named{where(stripped)}" if stripped else "all named"
    yield "Lines", f"no source lines{where(bare)}; {_DEBUG_BUILD}" if bare else "source lines found"


def _gpus(diagnosis: Diagnosis) -> _Rows:
    for runtime, gpus in diagnosis.gpus.items():
        label = f"{runtime} GPUs"
        if isinstance(gpus, NoAnswer):
            yield label, f"unknown: {gpus.reason}"
            continue
        if not gpus:
            yield label, "none"
        for index, gpu in enumerate(gpus):
            memory = "shares host memory" if gpu.shares_host_memory else "has its own memory"
            yield "" if index else label, f"{index}: {gpu.name}, {memory}"


def _ggml_devices(devices: list[GgmlDevice] | NoAnswer | None) -> _Rows:
    if isinstance(devices, NoAnswer):
        yield "ggml GPUs", f"unknown: {devices.reason}"
    elif devices:
        for index, device in enumerate(devices):
            yield "" if index else "ggml GPUs", _ggml_device(device)
        yield "Input race", _race(devices)
    elif devices is not None:
        yield "ggml GPUs", "none on this machine; `run --simulate integrated` supplies one"


def _ggml_device(device: GgmlDevice) -> str:
    if device.pinned_type is None:
        answer = "offers no pinned host memory"
    else:
        verb = "computes straight" if device.computes_from_pinned else "does not compute"
        answer = f"{verb} from pinned host memory ({device.pinned_type})"
    return f"{device.name} ({device.description}) {answer}"


def _race(devices: list[GgmlDevice]) -> str:
    if exposed := [device.name for device in devices if device.computes_from_pinned]:
        return (
            f"can happen on {', '.join(exposed)}: unless it waits, the host overwrites a graph's "
            "inputs while the GPU still reads them; `run --check` shows whether it waits"
        )
    return "not here: no GPU reads a graph's inputs straight from pinned host memory"


def _verdict(program: ProgramFiles) -> str:
    # A static cudart is seen through its calls to the driver.
    files = program.seen_in | {"cuda": program.seen_in["cuda"] + program.static_in["cuda"]}
    seen = [layer for layer, names in files.items() if names]
    if program.obstacle or (program.static_in["ggml"] and not seen):
        colour, verdict, detail = "red", "cannot be recorded", ""
    elif program.missing:
        colour, verdict, detail = "yellow", "cannot start here", _stand_in_hint(program, seen)
    elif not seen:
        colour, verdict, detail = "red", "links no ggml, CUDA or HIP", _LOADED_LATER
    elif program.unmodelled or program.static_in["ggml"]:
        colour, verdict, detail = "yellow", "can be recorded in part", f" ({', '.join(seen)})"
    else:
        colour, verdict, detail = "green", "can be recorded", f" ({', '.join(seen)})"
    name = printable(os.path.basename(program.path))
    return f"{name} {click.style(verdict, fg=colour, bold=True)}{detail}."


def _stand_in_hint(program: ProgramFiles, layers: list[str]) -> str:
    runtimes = [name for name in layers if name != "ggml"]
    if runtimes and all(map(is_vendor_library, program.missing)):
        return f"; `run --simulate {runtimes[0]}` needs no GPU libraries"
    return ""
