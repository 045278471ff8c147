"""The source lines of a trace's frames, where the files exist on this machine."""

from functools import lru_cache
from pathlib import Path

from ...tracer.trace.events import Frame

_LARGEST_SOURCE = 8 << 20


def local_path(frame: Frame) -> Path | None:
    """The frame's file on this machine. A trace has `~` in place of the home directory."""
    if not frame.file:
        return None
    return Path.home() / frame.file[2:] if frame.file.startswith("~/") else Path(frame.file)


def source_lines(frame: Frame, context: int = 0) -> dict[int, str]:
    """The frame's line and those around it, by number. Empty if there is no such line."""
    path = local_path(frame)
    lines = _read(path) if path else []
    if not frame.line or not 0 < frame.line <= len(lines):
        return {}
    numbers = range(max(1, frame.line - context), min(len(lines), frame.line + context) + 1)
    return {number: lines[number - 1].expandtabs(4).rstrip() for number in numbers}


@lru_cache(maxsize=64)
def _read(path: Path) -> list[str]:
    try:
        if path.is_file() and 0 < path.stat().st_size <= _LARGEST_SOURCE:
            return path.read_text("utf-8", errors="replace").split("\n")
    except (OSError, ValueError):
        pass
    return []
