"""Recording needs Linux. Reading a trace does not."""

import platform

from ...tracer.errors import HazardTraceError


def require_linux() -> None:
    if platform.system() != "Linux":
        raise HazardTraceError(
            "recording works on Linux only; run this in a Linux machine or container"
        )
