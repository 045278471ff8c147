"""Asks a build's own ggml which of its GPUs compute straight from pinned host memory."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_size_t, c_void_p
from typing import Any, NamedTuple


class GgmlDevice(NamedTuple):
    name: str
    description: str
    # None if the device offers no pinned memory.
    pinned_type: str | None
    computes_from_pinned: bool


def list_ggml_devices(libraries: list[tuple[str, str]], plugin_folder: str) -> list[GgmlDevice]:
    """Takes (name, path) pairs in loading order. Runs the build's code: call it in a child."""
    for name, path in libraries:
        _load(name, path)
    _call("load_all_from_path", None, c_char_p(os.fsencode(plugin_folder)))
    count = _call("dev_count", c_size_t)
    if count == 0:
        raise RuntimeError("it loaded no backend, not even the CPU's")
    devices = [_pointer("dev_get", c_size_t(index)) for index in range(count)]
    return [_describe(device) for device in devices if not _is_the_host(device)]


def _load(name: str, path: str) -> None:
    # This process cannot take a second copy of what it already has, such as the C library.
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_GLOBAL)
    except OSError:
        ctypes.CDLL(path, os.RTLD_GLOBAL)


def _is_the_host(device: c_void_p) -> bool:
    """True of the CPU and of BLAS. The numbers of the device types differ between builds."""
    own_memory = _pointer("dev_buffer_type", device)
    is_ordinary = own_memory.value == _pointer("cpu_buffer_type").value
    return is_ordinary and not _pointer("dev_host_buffer_type", device)


def _describe(device: c_void_p) -> GgmlDevice:
    name, description = _text("dev_name", device), _text("dev_description", device)
    pinned = _pointer("dev_host_buffer_type", device)
    if not pinned:
        return GgmlDevice(name, description, None, False)
    is_accepted = _call("dev_supports_buft", c_bool, device, pinned)
    return GgmlDevice(name, description, _text("buft_name", pinned), is_accepted)


def _call(name: str, result: Any, *arguments: Any) -> Any:
    # Looked up as a program's calls are, so a preloaded library comes first.
    function = ctypes.CDLL(None)[f"ggml_backend_{name}"]
    function.restype = result
    return function(*arguments)


def _pointer(name: str, *arguments: Any) -> c_void_p:
    return c_void_p(_call(name, c_void_p, *arguments))


def _text(name: str, *arguments: Any) -> str:
    return bytes(_call(name, c_char_p, *arguments) or b"").decode(errors="replace")
