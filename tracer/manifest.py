"""The launcher's part of a spool: what it knows of the run that the recorder does not."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .errors import TraceError
from .events import Gap, Run, Simulation

_FILE_NAME = "run.json"


@dataclass
class Manifest:
    run: Run
    silence: str
    """Why the recorder may see nothing of this program."""
    pid: int | None = None
    gaps: list[Gap] = field(default_factory=list)

    def save(self, spool: Path) -> None:
        draft = spool / f"{_FILE_NAME}.new"
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(spool / _FILE_NAME)

    @classmethod
    def load(cls, spool: Path) -> "Manifest":
        try:
            fields = json.loads((spool / _FILE_NAME).read_bytes())
            simulation = fields["run"].pop("simulation")
            run = Run(**fields["run"], simulation=simulation and Simulation(**simulation))
            return cls(run, fields["silence"], fields["pid"], [Gap(*gap) for gap in fields["gaps"]])
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise TraceError(
                f"{spool} is not a spool; name the folder that `hazard-trace run` left behind"
            ) from error
