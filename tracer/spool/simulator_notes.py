"""What a simulated GPU writes into the spool: whether it took effect, never the order of work."""

from pathlib import Path

from ..trace.events import Gap, GapKind

NOTES_FILE = "simulator.notes"


class SimulatorNotes:
    """Each line of the file is a kind of note, and then its detail."""

    def __init__(self, spool: Path) -> None:
        path = spool / NOTES_FILE
        lines = path.read_text(errors="replace").splitlines() if path.exists() else []
        notes = [line.partition(" ")[::2] for line in lines]
        self._last = dict(notes)
        self.failure = self._last.get("failed")
        self.unsupported = self._last.get("unsupported")
        """The call that stopped the program."""
        self.invalid_indices = sum(
            int(count) for kind, count in notes if kind == "invalid-indices" and count.isdecimal()
        )

    def gaps(self, saw_ggml: bool) -> list[Gap]:
        standin = self._last.get("standin", "")
        if self.unsupported:
            reason = f"the stand-in {standin} runtime does not support {self.unsupported}"
            return [Gap(GapKind.SIMULATION, f"--simulate stopped the program: {reason}")]
        if self.failure:
            reason = self.failure
        elif "used" in self._last:
            return []
        elif "installed" in self._last:
            reason = "the program gave the simulated GPU no work; with llama.cpp, pass -ngl 99"
        elif standin:
            reason = f"it needs a program that calls the {standin} runtime as a shared library"
        elif saw_ggml:
            reason = (
                "the program never asked ggml's registry for a device while it held a CPU backend"
            )
        else:
            reason = "it needs a program that uses ggml as a shared library"
        return [Gap(GapKind.SIMULATION, f"--simulate did not take effect: {reason}")]
