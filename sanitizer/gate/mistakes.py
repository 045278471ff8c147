"""Tells the user where a file that they edit is wrong, and what they may have meant."""

import difflib
import re
from collections.abc import Iterable

from ...tracer.errors import HazardTraceError


class MistakeError(Exception):
    """What is wrong with one entry of a file. `word` is the key or the value to point at."""

    def __init__(self, problem: str, word: str = "") -> None:
        super().__init__(problem)
        self._word = re.escape(word)

    def in_file(self, name: str, text: str, entry_start: int) -> HazardTraceError:
        """The error with its line. The parsers keep no positions, so the word is searched for."""
        pattern = rf"""^[^#"'\n]*(?<![\w-]){self._word}[ \t]*[=.\]]|["']{self._word}["']"""
        found = self._word and re.compile(pattern, re.MULTILINE).search(text, entry_start)
        line = line_at(text, found.start() if found else entry_start)
        return HazardTraceError(f"{name}:{line}: {self}")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def plain_text(text: str) -> str:
    """With Unix line ends, and without the extra byte order marks that some tools add."""
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def not_unicode(name: str, data: bytes) -> HazardTraceError:
    text = data.decode(errors="replace")
    line = line_at(text, max(0, text.find("\ufffd")))
    return HazardTraceError(f"{name}:{line}: this is not UTF-8; save the file as UTF-8")


def suggest(word: str, known: Iterable[str]) -> str:
    names = [str(name) for name in known]
    near = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean {near[0]!r}?" if near else f"use one of: {', '.join(names)}"
