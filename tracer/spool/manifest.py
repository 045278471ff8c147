"""The launcher's part of a spool: what it knows of the run that the recorder does not."""

import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, get_origin, get_type_hints

from ..errors import TraceError
from ..trace.connection import LIVE_TRACE
from ..trace.drafts import replacing
from ..trace.events import Gap, Run, Simulation
from .segments import list_segments

_FILE_NAME = "run.json"
_LARGEST_FILE = 1 << 20


class Limits(NamedTuple):
    max_size: int | None = None
    """Of the trace, and of what each process may leave in the spool. None for no limit."""
    durable: bool = False
    watch_reads: bool = False
    store_stacks: bool = True
    """Whether a simulation gives direct stores their stacks, by page protection."""
    torch: bool = True
    """Whether PyTorch's operators and allocator are followed."""


NO_LIMITS = Limits()
DEFAULT_MAX_SIZE = 2 * 10**9


class DamagedManifestError(TraceError):
    """A folder holds a recording, and its manifest is missing or cannot be understood."""


@dataclass
class Manifest:
    run: Run
    silence: str
    """Why the recorder may see nothing of this program."""
    pid: int | None = None
    gaps: list[Gap] = field(default_factory=list)
    launched: bool = True
    """False if something else starts the programs."""
    ended_untold: list[int] = field(default_factory=list)
    """The start times of the processes that had ended before the run was told to stop."""

    def save(self, spool: Path) -> None:
        with replacing(spool / _FILE_NAME) as draft:
            draft.write_text(json.dumps(asdict(self)))

    @staticmethod
    def is_in(spool: Path) -> bool:
        return (spool / _FILE_NAME).is_file()

    @classmethod
    def load(cls, spool: Path) -> "Manifest":
        try:
            if not cls.is_in(spool):
                raise FileNotFoundError
            with (spool / _FILE_NAME).open("rb") as file:
                fields = json.loads(file.read(_LARGEST_FILE))
            if (simulation := fields["run"]["simulation"]) is not None:
                fields["run"]["simulation"] = _checked(Simulation(**simulation))
            run = _checked(Run(**fields.pop("run")))
            gaps = [_checked(Gap(*gap)) for gap in fields.pop("gaps")]
            manifest: Manifest = _checked(cls(run, gaps=gaps, **fields))
            return manifest
        except PermissionError as error:
            raise TraceError(f"{spool} cannot be read; run this as its owner") from error
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            if _holds_events(spool):
                raise DamagedManifestError(
                    f"{spool / _FILE_NAME} is damaged; `hazard-trace collect` still takes the "
                    "events beside it; for new ones, name another folder"
                ) from error
            raise TraceError(
                f"{spool} is not a spool; name the folder that `hazard-trace run` left behind, or "
                "that `hazard-trace env` made"
            ) from error


def new_run(command: str = "", environment: str = "") -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return Run(version("hazard-trace"), started, command, environment)


def _holds_events(spool: Path) -> bool:
    """Whether any segment is there, or the live trace into which `run` moves their events."""
    if (spool / LIVE_TRACE).is_file():
        return True
    return spool.is_dir() and bool(list_segments(spool).processes)


def _checked(value: Any) -> Any:
    """Raises unless each field has its declared type, and can be stored."""
    for name, kind in get_type_hints(type(value)).items():
        held = getattr(value, name)
        if not isinstance(held, list if get_origin(kind) is list else kind):
            raise TypeError(name)
        if isinstance(held, int) and held.bit_length() > 63:
            raise ValueError(name)
    return value
