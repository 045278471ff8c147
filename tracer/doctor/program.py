"""What the recorder would see of a program, judged from its files."""

import os
import re
import shutil
import stat
from dataclasses import dataclass

from ..coverage.runtime_imports import is_vendor_library, unmodelled
from ..errors import HazardTraceError
from ..libraries import native_library
from .binary import Binary, read_binary
from .loader import Loader
from .plugins import find_plugins, plugin_folder

_RUNTIME_CALL = {"cuda": re.compile(r"(__)?cuda[A-Z]"), "hip": re.compile(r"(__)?hip[A-Z]")}
_RELATED_NAME = re.compile(r"ggml_|llama_|(__)?(cuda|hip)[A-Z]")


@dataclass(frozen=True)
class Layer:
    name: str
    # The files through which the recorder sees it.
    seen_in: list[str]
    # The files that hold a copy of their own, whose calls the loader never binds.
    static_in: list[str]


@dataclass(frozen=True)
class Ggml:
    """How to load the program's ggml into another process."""

    libraries: list[Binary]
    plugin_folder: str


@dataclass(frozen=True)
class Program:
    path: str
    # Why the recorder cannot get into the process at all.
    obstacle: str | None
    layers: list[Layer]
    missing: list[str]
    missing_for_plugins: dict[str, list[str]]
    unmodelled: dict[str, list[str]]
    address_sanitizer: str | None
    # The files whose frames a finding would show.
    stack_files: list[Binary]
    ggml: Ggml | None


def examine_program(name: str) -> Program:
    """Takes a program or a shared library, by path or by its name on PATH."""
    loader = Loader(_read_program(name))
    registry = next((one for one in _own(loader) if _is_registry(one)), None)
    ggml, plugins = _open_plugins(loader, registry) if registry else (None, [])
    files = _own(loader)
    related = [one for one in files if any(map(_RELATED_NAME.match, one.imports | one.exports))]
    return Program(
        path=loader.program.path,
        obstacle=_obstacle(loader.program),
        layers=[_ggml_layer(files), _cuda_layer(files), Layer("hip", _callers(files, "hip"), [])],
        missing=loader.missing(loader.program),
        missing_for_plugins={one.name: names for one in plugins if (names := loader.missing(one))},
        unmodelled={one.name: names for one in files if (names := unmodelled(one.imports))},
        address_sanitizer=_address_sanitizer(loader),
        stack_files=list(dict.fromkeys([loader.program, *related])),
        ggml=ggml,
    )


def _read_program(name: str) -> Binary:
    path = shutil.which(name) or name
    if not os.path.exists(path):
        if os.sep in name:
            raise HazardTraceError(f"{name} does not exist; check the program's path")
        raise HazardTraceError(f"{name} was not found on PATH; give its full path")
    if not os.access(path, os.R_OK):
        raise HazardTraceError(f"{name} cannot be read; check its permissions")
    # The loader takes $ORIGIN from the file that a link to the program leads to.
    program = read_binary(os.path.realpath(path))
    if program is None:
        raise HazardTraceError(
            f"{name} is not an ELF program or library; for a script, name what it starts"
        )
    return program


def _own(loader: Loader) -> list[Binary]:
    return [one for one in loader.files if not is_vendor_library(one.path)]


def _is_registry(file: Binary) -> bool:
    return not file.is_program and "ggml_backend_load_all_from_path" in file.exports


def _open_plugins(loader: Loader, registry: Binary) -> tuple[Ggml, list[Binary]]:
    folder = plugin_folder(loader.program, registry)
    plugins = [loader.open(plugin, registry) for plugin in find_plugins(folder)]
    return Ggml(loader.dependencies(registry), folder), plugins


def _obstacle(program: Binary) -> str | None:
    recorder = read_binary(str(native_library("recorder")))
    if recorder is not None and recorder.machine != program.machine:
        return "it is built for another kind of machine ({}, {}-bit)".format(*program.machine)
    if program.is_program and not program.has_interpreter:
        return (
            "it is statically linked, so the recorder cannot be preloaded; "
            "build with -DBUILD_SHARED_LIBS=ON and without -static"
        )
    if os.stat(program.path).st_mode & (stat.S_ISUID | stat.S_ISGID):
        return "it is set-user-ID or set-group-ID, so the loader ignores the recorder"
    return None


def _ggml_layer(files: list[Binary]) -> Layer:
    shared = [one for one in files if not one.is_program and "ggml_op_name" in one.exports]
    # A stripped copy still has its table of operator names.
    static = [
        one.name for one in files if not shared and _holds(one, b"GET_ROWS_BACK\0", b"MUL_MAT_ID\0")
    ]
    return Layer("ggml", [one.name for one in shared], static)


def _cuda_layer(files: list[Binary]) -> Layer:
    callers = _callers(files, "cuda")
    static = [one.name for one in files if one.name not in callers and _holds_cudart(one)]
    return Layer("cuda", callers, static)


def _callers(files: list[Binary], runtime: str) -> list[str]:
    return [one.name for one in files if any(map(_RUNTIME_CALL[runtime].match, one.imports))]


def _holds_cudart(file: Binary) -> bool:
    """Kernels must be registered with some cudart, and cudart holds the names of its errors."""
    has_kernels = ".nvFatBinSegment" in file.sections
    return has_kernels or _holds(file, b"cudaErrorInsufficientDriver\0", b"libcuda.so")


def _holds(file: Binary, *texts: bytes) -> bool:
    constants = file.constants()
    return all(text in constants for text in texts)


def _address_sanitizer(loader: Loader) -> str | None:
    needed = loader.dependencies(loader.program)
    return next((x.path for x in needed if not x.is_program and "__asan_init" in x.exports), None)
