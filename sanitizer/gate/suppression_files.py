"""Reads suppressions from a TOML file, or from a set that ships with the tool."""

import math
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import Operation
from ..core.ranges.overlaps import Kind
from ..findings.grouping import FINGERPRINT_FORM, is_fingerprint, is_id
from .mistakes import MistakeError, line_at, not_unicode, plain_text, suggest
from .suppressions import SidePattern, Suppression

_SETS = Path(__file__).with_name("suppression_sets")
_ENTRY_START = re.compile(r"^[ \t]*\[\[\s*['\"]?suppress['\"]?\s*\]\]", re.MULTILINE)
_ENTRY_KEYS = ("reason", "id", "fingerprint", "kind", "certainty", "tensor", "earlier", "later")


def shipped_sets() -> list[str]:
    return sorted(path.stem for path in _SETS.glob("*.toml"))


def load_suppressions(name: str) -> list[Suppression]:
    """Reads a shipped set, or else a file: `llama.cpp` is often a folder's name too."""
    if name in shipped_sets():
        return parse_suppressions(name, (_SETS / f"{name}.toml").read_text("utf-8"))
    try:
        data = Path(name).read_bytes()
    except OSError as error:
        raise HazardTraceError(
            f"cannot read {name}: {error.strerror}; --suppressions takes a TOML file "
            f"or one of these sets: {', '.join(shipped_sets())}"
        ) from error
    return parse_suppressions(name, text_of(name, data))


def text_of(name: str, data: bytes) -> str:
    """The text of a file in UTF-8, or in UTF-16 with a byte order mark."""
    from charset_normalizer import from_bytes  # Only a file of the user's pays for the import.

    if data.startswith(b"SQLite format"):
        raise HazardTraceError(f"{name} is a trace; this takes a text file")
    # A few names are too little to tell code pages apart, so only Unicode is taken, however odd.
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16"], threshold=math.inf).best()
    if match is None or "\0" in str(match):
        raise not_unicode(name, data)
    return str(match)


def parse_suppressions(name: str, text: str) -> list[Suppression]:
    text = plain_text(text)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise HazardTraceError(f"{name} is not valid TOML: {error}") from error
    starts = (header.start() for header in _ENTRY_START.finditer(text))
    start, suppressions = 0, []
    try:
        _check_keys(document, ["suppress"])
        entries = document.get("suppress", [])
        if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
            raise MistakeError("begin each entry with [[suppress]]", "suppress")
        for entry in entries:
            start = next(starts, start)
            suppressions.append(_suppression(entry, name, line_at(text, start)))
    except MistakeError as mistake:
        raise mistake.in_file(name, text, start) from None
    return suppressions


def _suppression(entry: dict[str, Any], source: str, line: int) -> Suppression:
    _check_keys(entry, _ENTRY_KEYS)
    reason = entry.get("reason")
    if not isinstance(reason, str) or not reason.strip():
        raise MistakeError('this entry needs reason = "why the conflict is harmless"')
    if entry.get("certainty", "possible") != "possible":
        problem = 'write certainty = "possible", or leave it out to accept both'
        raise MistakeError(problem, "certainty")
    suppression = Suppression(
        " ".join(reason.split()),
        source,
        line,
        names=[_names(entry, key) for key in ("id", "fingerprint") if key in entry],
        kinds=_choices(entry, "kind", Kind),
        tensors=_strings(entry, "tensor"),
        earlier=_side(entry, "earlier"),
        later=_side(entry, "later"),
        only_possible="certainty" in entry,
    )
    if not any(value for key, value in entry.items() if key != "reason"):
        raise MistakeError("this entry would hide everything; add an id, kind, tensor or stack")
    return suppression


def _names(entry: dict[str, Any], key: str) -> set[str]:
    """The ids or fingerprints under a key. `id` takes both."""
    names = _strings(entry, key)
    for name in names:
        if key == "id" and not (is_id(name) or is_fingerprint(name)):
            raise MistakeError(f"an id is 8 hex digits, not {name!r}; {FINGERPRINT_FORM}", key)
        if key == "fingerprint" and not is_fingerprint(name):
            raise MistakeError(f"{FINGERPRINT_FORM}, not {name!r}", key)
    return set(map(str.lower, names))


def _side(entry: dict[str, Any], key: str) -> SidePattern:
    side = entry.get(key, {})
    if not isinstance(side, dict):
        raise MistakeError(f"write {key}.operation or {key}.stack", key)
    _check_keys(side, ["operation", "stack"])
    return SidePattern(_choices(side, "operation", Operation), _strings(side, "stack"))


def _strings(table: dict[str, Any], key: str) -> list[str]:
    if key not in table:
        return []
    values = table[key] if isinstance(table[key], list) else [table[key]]
    if not values or not all(isinstance(value, str) and value.strip() for value in values):
        raise MistakeError(f"{key} takes a quoted string, or a list of them, not empty", key)
    return [value.strip() for value in values]


def _choices(table: dict[str, Any], key: str, choices: Iterable[str]) -> list[str]:
    values = _strings(table, key)
    for value in values:
        if value not in list(choices):
            raise MistakeError(f"unknown {key} {value!r}; {suggest(value, choices)}", value)
    return values


def _check_keys(table: dict[str, Any], known: Iterable[str]) -> None:
    for key in table:
        if key not in known:
            raise MistakeError(f"unknown key {key!r}; {suggest(key, known)}", key)
