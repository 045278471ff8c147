"""Turns C++ symbols into function names."""

import ctypes
import os
import re
from functools import cache

from ..libraries import native_library

_MAX_NAME_LENGTH = 2048
_NOISE = re.compile(r" \[clone [^\]]*\]|\[abi:[^\]]*\]")
_QUALIFIERS = re.compile(r"(?: const| volatile| &&?)+$")


@cache
def _demangler() -> ctypes.CDLL:
    library = ctypes.CDLL(os.fspath(native_library("demangle")))
    library.hazard_demangle.argtypes = [ctypes.c_char_p, ctypes.c_char_p, ctypes.c_size_t]
    library.hazard_demangle.restype = ctypes.c_bool
    return library


def function_name(symbol: str) -> str:
    """The qualified name, without the parameter list, which changes more often than the name."""
    result = ctypes.create_string_buffer(_MAX_NAME_LENGTH)
    if symbol.startswith("_Z") and _demangler().hazard_demangle(
        symbol.encode(errors="replace"), result, len(result)
    ):
        return _without_parameters(_NOISE.sub("", result.value.decode(errors="replace")))
    return symbol.partition(".")[0] or symbol


def _without_parameters(signature: str) -> str:
    signature = _QUALIFIERS.sub("", signature)
    depth = 0
    for position in reversed(range(len(signature) if signature.endswith(")") else 0)):
        depth += {")": 1, "(": -1}.get(signature[position], 0)
        if depth == 0:
            return signature[:position]
    return signature
