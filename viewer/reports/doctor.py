"""What `doctor` prints. Every name from a file or a driver passes through `printable`."""

import os
import shutil
import textwrap
from collections.abc import Iterator

import click

from ...tracer.coverage.runtime_imports import is_vendor_library
from ...tracer.doctor.child import NoAnswer
from ...tracer.doctor.diagnosis import Diagnosis
from ...tracer.doctor.ggml_devices import GgmlDevice
from ...tracer.doctor.gpus import Gpu
from ...tracer.doctor.program import Layer, Program
from ..console.plain import printable

_MAX_WIDTH = 110
_MIN_WIDTH = 60
_LABEL_WIDTH = 12
_BRIEF_FILES = 4
_STATIC_COPY = {
    "ggml": "not seen in {}, which links it statically; build with -DBUILD_SHARED_LIBS=ON",
    "cuda": "recorded as driver calls in {}, which links cudart statically; for --simulate cuda, "
    "build with -DGGML_STATIC=OFF, or with nvcc -cudart shared",
}
_DEBUG_BUILD = "build with -DCMAKE_BUILD_TYPE=RelWithDebInfo, or with -g, and do not strip"
_LOADED_LATER = "; if it loads one as it runs, name that library"

_Row = tuple[str, str]


def render_diagnosis(diagnosis: Diagnosis) -> str:
    """The verdict comes last, where it stays in sight."""
    program = diagnosis.program
    gpus = [*_gpus("CUDA GPUs", diagnosis.cuda_gpus), *_gpus("HIP GPUs", diagnosis.hip_gpus)]
    if program is None:
        return f"{_table(gpus)}\n\nName a program to see what can be recorded of it."
    devices = [*gpus, *_ggml_devices(diagnosis.ggml_devices)]
    return "\n\n".join([_table(list(_program(program))), _table(devices), _verdict(program)])


def _table(rows: list[_Row]) -> str:
    return "\n".join(_wrap(label.ljust(_LABEL_WIDTH), text) for label, text in rows)


def _wrap(lead: str, text: str) -> str:
    width = shutil.get_terminal_size((_MAX_WIDTH, 24)).columns
    return textwrap.fill(
        printable(text),
        max(_MIN_WIDTH, min(width, _MAX_WIDTH)),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _files(names: list[str]) -> str:
    if len(names) <= _BRIEF_FILES + 1:
        return ", ".join(names)
    return f"{', '.join(names[:_BRIEF_FILES])} and {len(names) - _BRIEF_FILES} more"


def _program(program: Program) -> Iterator[_Row]:
    yield "Program", program.path
    if program.obstacle:
        yield "Obstacle", program.obstacle
        return
    yield from _missing(program)
    for layer in program.layers:
        yield f"{layer.name} layer", _layer(layer, is_complete=not program.missing)
    for name, functions in program.unmodelled.items():
        yield "Unmodelled", f"{name} imports {', '.join(functions)}; such calls are not seen"
    if program.address_sanitizer:
        yield (
            "Sanitizer",
            f"if it refuses to start, set LD_PRELOAD={program.address_sanitizer}",
        )
    yield from _stacks(program)


def _missing(program: Program) -> Iterator[_Row]:
    fix = "install what is missing, or add its folder to LD_LIBRARY_PATH"
    if program.missing:
        yield "Missing", f"{', '.join(program.missing)}; {fix}"
    for plugin, names in program.missing_for_plugins.items():
        if own := [name for name in names if name not in program.missing]:
            yield "Missing", f"{', '.join(own)}, so ggml will skip {plugin}; {fix}"


def _layer(layer: Layer, is_complete: bool) -> str:
    parts = [f"recorded in {_files(layer.seen_in)}"] if layer.seen_in else []
    if layer.static_in:
        parts.append(_STATIC_COPY[layer.name].format(_files(layer.static_in)))
    return "; ".join(parts) or ("not used" if is_complete else "not used by the files found")


def _stacks(program: Program) -> Iterator[_Row]:
    def lacking(section: str) -> list[str]:
        return [one.name for one in program.stack_files if section not in one.sections]

    def where(names: list[str]) -> str:
        return "" if len(names) == len(program.stack_files) else f" in {_files(names)}"

    stripped, bare = lacking(".symtab"), lacking(".debug_line")
    yield "Functions", f"only exported ones are named{where(stripped)}" if stripped else "all named"
    yield "Lines", f"no source lines{where(bare)}; {_DEBUG_BUILD}" if bare else "source lines found"


def _gpus(label: str, gpus: list[Gpu] | NoAnswer) -> list[_Row]:
    if isinstance(gpus, NoAnswer):
        return [(label, f"unknown: {gpus.reason}")]
    return _under(label, [f"{index}: {_gpu(gpu)}" for index, gpu in enumerate(gpus)] or ["none"])


def _gpu(gpu: Gpu) -> str:
    return f"{gpu.name}, {'shares host memory' if gpu.shares_host_memory else 'has its own memory'}"


def _under(label: str, texts: list[str]) -> list[_Row]:
    return [("" if index else label, text) for index, text in enumerate(texts)]


def _ggml_devices(devices: list[GgmlDevice] | NoAnswer | None) -> list[_Row]:
    if devices is None:
        return []
    if isinstance(devices, NoAnswer):
        return [("ggml GPUs", f"unknown: {devices.reason}")]
    if not devices:
        return [("ggml GPUs", "none on this machine; `run --simulate integrated` supplies one")]
    return [*_under("ggml GPUs", list(map(_ggml_device, devices))), ("Input race", _race(devices))]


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


def _has_static_cudart(layer: Layer) -> bool:
    return layer.name == "cuda" and bool(layer.static_in)


def _verdict(program: Program) -> str:
    name = printable(os.path.basename(program.path))
    seen = [one.name for one in program.layers if one.seen_in or _has_static_cudart(one)]
    has_static_copy = any(one.static_in and not _has_static_cudart(one) for one in program.layers)
    if program.obstacle or (has_static_copy and not seen):
        colour, verdict, detail = "red", "cannot be recorded", ""
    elif program.missing:
        colour, verdict, detail = "yellow", "cannot start here", _stand_in_hint(program, seen)
    elif not seen:
        colour, verdict, detail = "red", "links no shared ggml, CUDA or HIP", _LOADED_LATER
    elif program.unmodelled or has_static_copy:
        colour, verdict, detail = "yellow", "can be recorded in part", f" ({', '.join(seen)})"
    else:
        colour, verdict, detail = "green", "can be recorded", f" ({', '.join(seen)})"
    return f"{name} {click.style(verdict, fg=colour, bold=True)}{detail}."


def _stand_in_hint(program: Program, layers: list[str]) -> str:
    runtimes = [name for name in layers if name != "ggml"]
    if runtimes and all(map(is_vendor_library, program.missing)):
        return f"; `run --simulate {runtimes[0]}` needs no GPU libraries"
    return ""
