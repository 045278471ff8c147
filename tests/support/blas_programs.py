"""Builds programs that call cuBLAS or hipBLAS, for the stand-ins, and reads their accesses back."""

from collections import defaultdict

from hazard_trace.tracer.libraries import native_library
from support.builds import PROGRAMS
from support.gpu_toolkits import toolkit

TOOLKIT_OF = {"cuda": "cuda13", "hip": "hip"}
_PLACEHOLDERS = {"cuda": "standin_cuda_libcublas_so_13", "hip": "standin_hip_libhipblas_so_3"}


def compile_blas_program(vendor, source, output, *libraries):
    """Only the headers of the real library are fetched, so its functions are left undefined."""
    library = ["-Wl,--no-as-needed", native_library(_PLACEHOLDERS[vendor]), *libraries]
    flags = [f"-I{PROGRAMS}", "-fPIC", "-Wl,--unresolved-symbols=ignore-all,-E", *library]
    return toolkit(TOOLKIT_OF[vendor]).compile(source, output, *flags)


def launches_of(recording):
    """Each launch's function, and the offsets of its bytes by (operand, mode, whether exact)."""
    launches = {
        event: (call, defaultdict(set))
        for event, call in recording.query(
            "SELECT event, call FROM event_log WHERE operation = 'kernel_launch' ORDER BY event"
        )
    }
    accesses = "SELECT event, tensor, mode, exact, offset, length, width, stride FROM access_log"
    for event, name, mode, exact, offset, length, width, stride in recording.query(accesses):
        if event in launches:
            starts = range(offset, offset + length, stride or length)
            launches[event][1][name, mode, bool(exact)].update(
                byte for start in starts for byte in range(start, start + (width or length))
            )
    return [(call, dict(operands)) for call, operands in launches.values()]
