"""The report: Markdown that is safe to attach to a public issue."""

import getpass
import os
import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .steps import Status, Step

_CONTROL = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ANY_HOME = re.compile(r"/home/[^/\s]+")


class Verdict(NamedTuple):
    text: str
    exit_code: int


def verdict_of(steps: Sequence[Step], standin: str | None) -> Verdict:
    if failed := [step.name for step in steps if step.status.is_failure]:
        return Verdict(f"FAILED: {', '.join(failed)}", 1)
    if any(step.status not in (Status.PASSED, Status.SKIPPED) for step in steps):
        return Verdict("inconclusive: not every step has run", 3)
    if not any(step.runs_on_gpu and step.status is Status.PASSED for step in steps):
        return Verdict("inconclusive: nothing ran on a GPU", 3)
    if standin:
        return Verdict(f"rehearsed on the stand-in `{standin}`; nothing ran on a GPU", 0)
    skipped = [step.name for step in steps if step.status is Status.SKIPPED]
    return Verdict(f"passed, without {', '.join(skipped)}" if skipped else "passed", 0)


class Report:
    def __init__(self, path: Path, standin: str | None, places: Mapping[str, Path]) -> None:
        """Each of `places` is shown by its key."""
        self.path, self._standin = path, standin
        self._private = _private_names(places)

    def write(self, steps: Sequence[Step]) -> None:
        """Replaces the file in one move, so that it is whole even if the machine goes down."""
        draft = self.path.with_suffix(".new")
        with draft.open("w", encoding="utf-8") as file:
            file.write(self._render(steps))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def _render(self, steps: Sequence[Step]) -> str:
        seconds = sum(step.seconds for step in steps)
        rows = [f"| {step.name} | {step.status} | {step.seconds:.0f} |" for step in steps]
        blocks = [
            "# hazard-trace: make test-gpu",
            f"Result after {seconds:.0f} s: {verdict_of(steps, self._standin).text}",
            "\n".join(["| Step | Result | Seconds |", "|---|---|---|", *rows]),
        ]
        for step in steps:
            if step.output:
                blocks += [f"## {step.name}: {step.status}", _fenced(self._public(step.output))]
        return "\n\n".join(blocks) + "\n"

    def _public(self, text: str) -> str:
        text = _CONTROL.sub("", text)
        for name, substitute in self._private:
            text = name.sub(substitute, text)
        return _ANY_HOME.sub("~", text)


def _private_names(places: Mapping[str, Path]) -> list[tuple[re.Pattern[str], str]]:
    """Each with its substitute. The longest come first, since one can hold another."""
    host = socket.gethostname()
    names = {host: "HOST", host.partition(".")[0]: "HOST"}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names[getpass.getuser()] = "USER"
    for substitute, place in {"~": Path(os.path.expanduser("~")), **places}.items():
        spellings = [str(place), str(place.resolve()), *([place.name] if place.is_file() else [])]
        names |= dict.fromkeys(spellings, substitute)
    return [
        (re.compile(_whole(name)), names[name])
        for name in sorted(names, key=len, reverse=True)
        if name.strip("/")
    ]


def _whole(name: str) -> str:
    """A path may follow an option, as in -I/path. A name is not a part of a word."""
    start = "" if name.startswith("/") else r"(?<![^\W_])"
    return rf"{start}{re.escape(name)}(?![^\W_])"


def _fenced(text: str) -> str:
    fence = "```" + max(re.findall("`+", text), key=len, default="")
    return f"{fence}\n{text}\n{fence}"
