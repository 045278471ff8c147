"""What the recorder would see of a program, judged from its files.

Of the libraries that are opened at run time, it follows only ggml's plugins, and not those in the
current folder. Only a run shows whether this ggml is recognised and can be hooked.
"""

import os
import re
import shutil
from pathlib import Path

from ..coverage.linkage import preload_obstacle
from ..coverage.runtime_imports import unmodelled
from ..coverage.vendors import is_vendor_library
from ..errors import HazardTraceError
from ..libraries import native_library
from .binary import Binary, read_binary
from .loader import Loader


class ProgramFiles:
    def __init__(self, name: str) -> None:
        """Takes a program or a shared library, by path or by its name on PATH."""
        program = _read_program(name)
        loader = Loader(program)
        self.path = program.path
        self.obstacle = _obstacle(program)
        """Why the recorder cannot get into the process at all."""
        self.missing = loader.missing(program)
        self.missing_for_plugins: dict[str, list[str]] = {}
        self.ggml_libraries: list[Binary] = []
        """What another process has to load, in this order, to have the program's ggml."""
        self.plugin_folder = ""
        self._open_plugins(loader)

        files = _own(loader)
        shared_ggml = [one.name for one in files if one.provides("ggml_op_name")]
        static_ggml = [one for one in files if not shared_ggml and _holds_ggml(one)]
        self.seen_in = {
            "ggml": shared_ggml or [one.name for one in static_ggml if one.names_ggml()],
            "cuda": [one.name for one in files if _has(one.imports, "(__)?cuda[A-Z]")],
            "hip": [one.name for one in files if _has(one.imports, "(__)?hip[A-Z]")],
        }
        """For each layer, the files through which the recorder sees it."""
        self.static_in = {
            "ggml": [one.name for one in static_ggml if not one.names_ggml()],
            "cuda": [
                x.name for x in files if x.name not in self.seen_in["cuda"] and _holds_cudart(x)
            ],
        }
        """The files that hold a copy of their own, whose calls cannot be hooked."""
        self.unmodelled = {one.name: names for one in files if (names := unmodelled(one.imports))}
        sanitizers = (x.path for x in loader.dependencies(program) if x.provides("__asan_init"))
        self.address_sanitizer = next(sanitizers, None)
        self.stack_files = list(dict.fromkeys([program, *filter(_is_related, files)]))
        """The files whose frames a finding would show."""

    def _open_plugins(self, loader: Loader) -> None:
        """Adds the backends that ggml's registry would open at run time."""
        registries = (x for x in _own(loader) if x.provides("ggml_backend_load_all_from_path"))
        if (registry := next(registries, None)) is None:
            return
        self.ggml_libraries = loader.dependencies(registry)
        # A folder that was compiled in with GGML_BACKEND_DIR, or else the program's own.
        strings = map(os.fsdecode, registry.constants().split(b"\0"))
        folders = (text for text in strings if re.fullmatch(r"/.+", text))
        self.plugin_folder = next(filter(_plugins_in, folders), os.path.dirname(self.path))
        named = read_binary(os.path.abspath(os.environ.get("GGML_BACKEND_PATH", "")))
        for found in filter(None, [*_plugins_in(self.plugin_folder), named]):
            plugin = loader.open(found, registry)
            self.missing_for_plugins[plugin.name] = loader.missing(plugin)


def _read_program(name: str) -> Binary:
    path = shutil.which(name) or name
    if not os.path.exists(path):
        if os.sep in name:
            raise HazardTraceError(f"{name} does not exist; check the program's path")
        raise HazardTraceError(f"{name} was not found on PATH; give its full path")
    if not os.access(path, os.R_OK):
        raise HazardTraceError(f"{name} cannot be read; check its permissions")
    # The loader takes $ORIGIN from the file that a link to the program leads to.
    if program := read_binary(os.path.realpath(path)):
        return program
    raise HazardTraceError(
        f"{name} is not an ELF program or library; for a script, name what it starts"
    )


def _own(loader: Loader) -> list[Binary]:
    return [one for one in loader.files if not is_vendor_library(one.path)]


def _obstacle(program: Binary) -> str | None:
    recorder = read_binary(str(native_library("recorder")))
    if recorder is not None and recorder.machine != program.machine:
        return "is built for another kind of machine ({}, {}-bit)".format(*program.machine)
    return preload_obstacle(program.path) if program.is_program else None


def _plugins_in(folder: str) -> list[Binary]:
    paths = sorted(Path(folder).glob("libggml-*.so")) if os.path.isdir(folder) else []
    libraries = filter(None, (read_binary(str(path)) for path in paths))
    return [library for library in libraries if "ggml_backend_init" in library.exports]


def _has(names: frozenset[str], beginning: str) -> bool:
    return any(map(re.compile(beginning).match, names))


def _is_related(file: Binary) -> bool:
    return _has(file.imports | file.exports, "ggml_|llama_|(__)?(cuda|hip)[A-Z]")


def _holds_ggml(file: Binary) -> bool:
    """A stripped copy still has its table of operator names."""
    return _holds(file, b"GET_ROWS_BACK\0", b"MUL_MAT_ID\0")


def _holds_cudart(file: Binary) -> bool:
    """Kernels must be registered with some cudart, and cudart holds the names of its errors."""
    has_kernels = ".nvFatBinSegment" in file.sections
    return has_kernels or _holds(file, b"cudaErrorInsufficientDriver\0", b"libcuda.so")


def _holds(file: Binary, *texts: bytes) -> bool:
    constants = file.constants()
    return all(text in constants for text in texts)
