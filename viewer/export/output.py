"""The file that an export goes to. Only a whole export replaces it, and it is never a trace."""

from pathlib import Path

from ...sanitizer.gate.verdict import Gate
from ...tracer.collect.destination import cannot_write
from ...tracer.errors import HazardTraceError
from ...tracer.launch.signals import interrupted_when_told_to_stop
from ...tracer.progress import Progress
from ...tracer.trace.drafts import replacing
from ...tracer.trace.reader import open_trace
from .exporter import Exporter
from .trace_events import TraceEventFile

_DATABASE = b"SQLite format 3\0"


def export_trace(path: Path, output: Path, gate: Gate, progress: Progress) -> None:
    _check_output(output)
    with open_trace(path) as trace, interrupted_when_told_to_stop():
        try:
            with replacing(output.resolve()) as draft, draft.open("w") as file:
                Exporter(trace, gate, TraceEventFile(file)).run(progress)
        except OSError as error:
            raise cannot_write(output, error) from error


def _check_output(output: Path) -> None:
    """Call it before the trace is opened: to close a file gives up SQLite's locks on it."""
    if output.is_file():
        with output.open("rb") as file:
            if file.read(len(_DATABASE)) == _DATABASE:
                raise HazardTraceError(f"{output} is a trace or a database; choose another -o")
    elif output.exists() or output.is_symlink():
        raise HazardTraceError(f"{output} is not a regular file; give -o the name of one to write")
    elif not output.parent.is_dir():
        raise HazardTraceError(
            f"there is no folder {output.parent}; create it, or choose another -o"
        )
