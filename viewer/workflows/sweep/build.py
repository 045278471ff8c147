"""What a llama.cpp build offers: its programs, their options and its GPU runtimes."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ....tracer.doctor.program import ProgramFiles
from ....tracer.errors import HazardTraceError
from .table import ARCHITECTURES, OLDER_SPELLINGS, STANDINS_FOR, USUAL_OPTIONS

_DEBIAN_TESTS = f"../libexec/*/llama.cpp-tests/{ARCHITECTURES}"
_FLAGS = re.compile(r"(?:-[\w-]+(?:,\s*|\s+|$))+")


class NotOfferedError(Exception):
    """The build lacks something that a configuration needs. The message says what."""


class LlamaBuild:
    def __init__(self, folder: Path) -> None:
        self.programs = _find_programs(folder)
        if not self.programs:
            raise HazardTraceError(_why_empty(folder))
        self.standins: dict[str, list[str]] = {}
        """For a ggml GPU, the stand-ins that run the build's own GPU backend in its place."""
        with suppress(HazardTraceError):  # A wrapper script tells nothing.
            files = ProgramFiles(str(next(iter(self.programs.values())).absolute()))
            for runtime in filter(files.seen_in.get, STANDINS_FOR):
                for device, standin in STANDINS_FOR[runtime].items():
                    self.standins.setdefault(device, []).append(standin)


def _find_programs(folder: Path) -> dict[str, Path]:
    paths = [*folder.glob(_DEBIAN_TESTS), *(folder / name for name in USUAL_OPTIONS)]
    found = {x.name: x for x in paths if os.path.isfile(x) and os.access(x, os.X_OK)}
    return {name: found[name] for name in USUAL_OPTIONS if name in found}


def _why_empty(folder: Path) -> str:
    nearby = (folder / "bin", folder / "build/bin", folder.parent)
    better = next(filter(_find_programs, nearby), None)
    remedy = f"try {better}" if better else "give the folder of a llama.cpp build's programs"
    if not os.path.isdir(folder):
        return f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}; {remedy}"
    return f"{folder} holds no executable {' or '.join(USUAL_OPTIONS)}; {remedy}"


class OfferedOptions:
    """The options in a program's --help."""

    def __init__(self, program: str, text: str) -> None:
        self._program = program
        self.entries = {
            flag: entry
            for entry in re.findall(r"^-.*(?:\n +\S.*)*", text, re.MULTILINE)
            if (flags := _FLAGS.match(entry)) and "has been removed" not in entry
            for flag in re.findall(r"-[\w-]+", flags[0])
        }

    def spell(self, option: str) -> str:
        """The option, with its value, as this program takes it. Raises NotOfferedError."""
        for spelling in (option, OLDER_SPELLINGS.get(option, option)):
            if not spelling or self._offers(*spelling.split()):
                return spelling
        raise NotOfferedError(f"{self._program} has no {option}")

    def _offers(self, flag: str, value: str = "") -> bool:
        """A value that is a keyword must be named in the flag's entry."""
        if flag not in self.entries:
            return False
        if not re.fullmatch(r"[a-z][\w-]*", value):
            return True
        return value in re.findall(r"[\w-]+", self.entries[flag])
