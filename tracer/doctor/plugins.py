"""Finds the backends that ggml would open at run time."""

import os
import re
from pathlib import Path

from .binary import Binary, read_binary


def plugin_folder(program: Binary, registry: Binary) -> str:
    """A folder that was compiled in with GGML_BACKEND_DIR, or else the program's own."""
    strings = map(os.fsdecode, registry.constants().split(b"\0"))
    compiled_in = (text for text in strings if re.fullmatch(r"/.+", text))
    return next(filter(_plugins_in, compiled_in), os.path.dirname(program.path))


def find_plugins(folder: str) -> list[Binary]:
    named = read_binary(os.path.abspath(os.environ.get("GGML_BACKEND_PATH", "")))
    return [*_plugins_in(folder), *([named] if named else [])]


def _plugins_in(folder: str) -> list[Binary]:
    paths = sorted(Path(folder).glob("libggml-*.so")) if os.path.isdir(folder) else []
    libraries = filter(None, (read_binary(str(path)) for path in paths))
    return [library for library in libraries if "ggml_backend_init" in library.exports]
