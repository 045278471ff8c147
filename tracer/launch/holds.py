"""Tells a simulated GPU which work to hold back. native/sim/ggml/holds.cpp reads the file."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class HoldPlan:
    """Work and calls are counted from 1 in each process. A direct store is no call."""

    process: int = 0
    """The one that it is for, counted from 1 in the order of their first calls."""
    until_call: dict[int, int] = field(default_factory=dict)
    """For a submission, the call before which it is let go."""
    devices: dict[int, int] = field(default_factory=dict)
    """For a device, the submission from which on its work runs only when it is waited for."""

    def save(self, path: Path) -> dict[str, str]:
        """Returns the variables that put it into effect."""
        lines = [f"work {submission} {call}\n" for submission, call in self.until_call.items()]
        lines += [f"device {first} {device}\n" for device, first in self.devices.items()]
        path.write_text("".join([f"process 0 {self.process}\n", *lines]))
        path.with_name(f"{path.name}.processes").write_text("")
        return {"HAZARD_TRACE_HOLDS": str(path)}
