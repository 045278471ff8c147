"""Reads the files that people edit, whichever system saved them."""

import codecs
import difflib
import re
from collections.abc import Iterable

from ...tracer.errors import HazardTraceError

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def encoding_of(data: bytes) -> str:
    """The codec keeps a byte order mark as a character."""
    return next((codec for mark, codec in _MARKS.items() if data.startswith(mark)), "utf-8")


def decode(name: str, data: bytes, error_type: type[HazardTraceError]) -> str:
    """Without a byte order mark, and with Unix line ends."""
    if data.startswith(b"SQLite format"):
        raise error_type(f"{name} is a trace; this takes a text file")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise error_type(f"{name}:{line}: this is not UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        raise error_type(f"{name} is not UTF-8 text; save the file as UTF-8")
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def suggest(word: str, known: Iterable[str]) -> str:
    names = [str(name) for name in known]
    near = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean {near[0]!r}?" if near else f"use one of: {', '.join(names)}"
