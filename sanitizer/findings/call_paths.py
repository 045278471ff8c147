"""The frames that tell one call site from every other, for a finding's fingerprint."""

import re
from collections.abc import Iterable

from ...tracer.trace.events import Frame, Operation, Stack
from .callers import (
    call_site,
    is_generated,
    is_ggml,
    is_platform_code,
    is_program_code,
    native_part,
    outside_backend,
)

# Which of their functions reaches the driver depends on versions, shapes and the device.
_GPU_LIBRARY = re.compile(
    r"lib(cuda|cudart|cublas|cublasLt|nccl|amdhip64|hipblas|hipblaslt|rocblas|rccl)\.so|libhazard_"
)
_GGML_BACKEND = re.compile(r"libggml-(?!base\b)")
# ggml's blocking calls, which a runtime runs on a stream of their own.
BLOCKING = {
    Operation.BUFFER_CLEAR,
    Operation.TENSOR_SET,
    Operation.TENSOR_GET,
    Operation.TENSOR_MEMSET,
    Operation.TENSOR_COPY,
}
_GGML_OPERATIONS = BLOCKING | {
    Operation.TENSOR_SET_ASYNC,
    Operation.TENSOR_GET_ASYNC,
    Operation.TENSOR_COPY_ASYNC,
    Operation.GRAPH_LAUNCH,
    Operation.HOST_GRAPH,
}


def call_path(operation: Operation, stack: Iterable[Frame]) -> Stack:
    """The frames from the call out to the program's nearest exported function, innermost first.

    The callers beyond are left out, so that one cause stays one finding however it is reached.
    """
    path: list[Frame] = []
    for frame in outside_backend(stack) if operation in _GGML_OPERATIONS else stack:
        if _is_implementation(frame, operation) or frame in path:
            continue
        path.append(frame)
        if frame.exported and is_program_code(frame) and not is_generated(path):
            break
    return tuple(path)


def library_on_ggml(operation: Operation, stack: Stack) -> str | None:
    """The module of the native code that called ggml. None if there is none, or Python did.

    Such code decides for itself what to launch and when to wait. A script that calls it is one
    more outer caller, which is not so for a library that launches what the script says.
    """
    native = native_part(stack)
    site = call_site(native)
    is_on_ggml = operation in _GGML_OPERATIONS or any(map(is_ggml, native))
    return site[0].module if site and is_on_ggml else None


def place_of(frame: Frame) -> str:
    """Names the call instruction, in a way that no run or folder changes.

    With a `place`, edits to other functions do not change it either.
    """
    if frame.function is None:
        return frame.label
    library = frame.module.partition(".")[0] if ".so" in frame.module else ""
    return f"{library} {frame.place or f'{frame.function}+{frame.offset:#x}'}"


def _is_implementation(frame: Frame, operation: Operation) -> bool:
    """Whether it only carries the operation out. A graph's first kernel varies with the prompt."""
    if _GGML_BACKEND.match(frame.module):
        return operation in _GGML_OPERATIONS
    return is_platform_code(frame) or bool(_GPU_LIBRARY.match(frame.module))
