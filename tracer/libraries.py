"""Where the package's native libraries are."""

import sys
from pathlib import Path

from .errors import HazardTraceError


def native_library(name: str) -> Path:
    # An editable install spreads this package over the checkout and site-packages.
    for folder in sys.modules[__name__.rpartition(".")[0]].__path__:
        path = Path(folder, "lib", f"libhazard_{name}.so")
        if path.is_file():
            return path
    raise HazardTraceError(f"libhazard_{name}.so is missing; reinstall hazard-trace with pip")
