"""The folder of a sweep: a trace for each configuration, and the inputs that its command needs."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from datetime import datetime
from functools import partial
from pathlib import Path

from ....tracer.errors import HazardTraceError
from ....tracer.trace.claims import ClaimedError, claim
from ....tracer.workloads.llama_server.prompts import prompt_text

_LISTING = ".hazard-trace-sweep"
"""Has a stamp of each file that a sweep wrote in the folder. No other is ever replaced."""
_SCRATCH = ".hazard-trace-running-"
_INPUTS = {
    "dense": "inputs/dense.gguf",
    "draft": "inputs/draft.gguf",
    "experts": "inputs/experts.gguf",
    "hybrid": "inputs/hybrid.gguf",
    "mtp": "inputs/mtp.gguf",
    "text": "inputs/text.txt",
}


class SweepFolder:
    def __init__(self, path: Path | None) -> None:
        self.path = path or Path(f"sweep-{datetime.now():%Y%m%d-%H%M%S}")
        self.inputs = {name: self.path / file for name, file in _INPUTS.items()}
        self.inputs["folder"] = self.path / "inputs"

    def trace(self, name: str) -> Path:
        return self.path / f"{name}.db"

    def prepare(self, names: Collection[str]) -> None:
        """Takes the folder for these configurations, and deletes an earlier sweep's traces."""
        listing = self.path / _LISTING
        try:
            self.inputs["folder"].mkdir(parents=True, exist_ok=True)
            claim(listing)
        except ClaimedError:
            raise ClaimedError(self.path) from None
        except OSError as error:
            raise HazardTraceError(
                f"cannot write in {self.path}: {error.strerror}; choose another folder with -o"
            ) from error
        ours = listing.read_text(errors="replace").splitlines() if listing.exists() else []
        for file in (*map(self.trace, names), *(self.path / one for one in _INPUTS.values())):
            if os.path.lexists(file) and _stamp(file) not in ours:
                raise HazardTraceError(
                    f"{file} is not as a sweep left it, and would be replaced; "
                    "delete it, or choose another folder with -o"
                )
        for trace in list(self.path.glob("*.db")):
            if _stamp(trace) in ours:
                trace.unlink()
        for abandoned in list(self.path.glob(f"{_SCRATCH}*")):  # A killed sweep leaves its logs.
            shutil.rmtree(abandoned, ignore_errors=True)

    def keep(self, finished: Path, destination: Path) -> None:
        """Moves a whole file from the scratch folder to its place."""
        with (self.path / _LISTING).open("a") as listing:
            listing.write(f"{_stamp(finished)}\n")
        finished.replace(destination)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """For what is unfinished or private, such as spools and logs."""
        return tempfile.TemporaryDirectory(
            prefix=_SCRATCH, dir=self.path, ignore_cleanup_errors=True
        )

    def write_inputs(self, arguments: Collection[str], scratch: Path) -> None:
        """Writes those that the commands name."""
        from .models import LAYERS, write_model, write_mtp_model

        writers: dict[str, Callable[[Path], object]] = {
            "dense": write_model,
            # The dense model less its last layer, so that some drafts are accepted and some not.
            "draft": partial(write_model, layers=LAYERS - 1),
            "experts": partial(write_model, experts=4),
            "hybrid": partial(write_mtp_model, prediction_layers=0),
            "mtp": write_mtp_model,
            "text": lambda path: path.write_text(prompt_text(0, 300)),
        }
        for name, write in writers.items():
            if self.inputs[name] in map(Path, arguments):
                draft = scratch / self.inputs[name].name
                write(draft)
                self.keep(draft, self.inputs[name])


def _stamp(file: Path) -> str:
    status = file.lstat()
    return f"{file.name} {status.st_size} {status.st_mtime_ns}"
