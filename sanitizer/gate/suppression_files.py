"""Reads suppressions from a TOML file, or from a set that ships with the tool."""

import re
import tomllib
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from ...tracer.errors import HazardTraceError
from ...tracer.trace.events import Operation
from ..core.ranges.overlaps import Kind
from ..findings.grouping import FINGERPRINT_FORM, is_fingerprint, is_id
from .suppressions import SidePattern, Suppression
from .text_files import decode, suggest

_SETS = Path(__file__).with_name("suppression_sets")
_ENTRY_START = re.compile(r"\s*\[\[\s*['\"]?suppress['\"]?\s*\]\]")
_ENTRY_KEYS = ("reason", "id", "fingerprint", "kind", "certainty", "tensor", "earlier", "later")
_SIDE_KEYS = ("operation", "stack")

Choice = TypeVar("Choice", bound=StrEnum)


class SuppressionError(HazardTraceError):
    pass


def shipped_sets() -> list[str]:
    return sorted(path.stem for path in _SETS.glob("*.toml"))


def load_suppressions(name: str) -> list[Suppression]:
    """A set's name wins over a file's: `llama.cpp` is often a folder or a source file too."""
    path = _SETS / f"{name}.toml" if name in shipped_sets() else Path(name)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SuppressionError(
            f"cannot read {name}: {error.strerror}; --suppressions takes a TOML file "
            f"or one of these sets: {', '.join(shipped_sets())}"
        ) from error
    return parse_suppressions(name, data)


def parse_suppressions(name: str, data: bytes) -> list[Suppression]:
    return _Parser(name, decode(name, data, SuppressionError)).parse()


class _Parser:
    def __init__(self, source: str, text: str) -> None:
        self._source = source
        self._text = text
        self._lines = text.split("\n")
        self._entry_line = 1

    def parse(self) -> list[Suppression]:
        try:
            document = tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            raise SuppressionError(f"{self._source} is not valid TOML: {error}") from error
        self._check_keys(document, ["suppress"])
        entries = document.get("suppress", [])
        if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
            raise self._error("suppress", "begin each entry with [[suppress]]")
        starts = (n for n, line in enumerate(self._lines, start=1) if _ENTRY_START.match(line))
        suppressions = []
        for entry in entries:
            self._entry_line = next(starts, self._entry_line)
            suppressions.append(self._entry(entry))
        return suppressions

    def _entry(self, entry: dict[str, Any]) -> Suppression:
        self._check_keys(entry, _ENTRY_KEYS)
        reason = entry.get("reason")
        if not isinstance(reason, str) or not reason.strip():
            raise self._error(None, 'this entry needs reason = "why the conflict is harmless"')
        suppression = Suppression(
            " ".join(reason.split()),
            self._source,
            self._entry_line,
            self._names(entry, "id"),
            self._choices(entry, "kind", Kind),
            self._strings(entry, "tensor"),
            self._side(entry, "earlier"),
            self._side(entry, "later"),
            self._only_possible(entry),
            self._names(entry, "fingerprint"),
        )
        if not any(value for key, value in entry.items() if key != "reason"):
            raise self._error(
                None, "this entry would hide everything; add an id, kind, tensor or stack"
            )
        return suppression

    def _names(self, entry: dict[str, Any], key: str) -> tuple[str, ...]:
        """`id` takes fingerprints too."""
        names = self._strings(entry, key)
        for name in names:
            if key == "id" and not (is_id(name) or is_fingerprint(name)):
                raise self._error(key, f"an id is 8 hex digits, not {name!r}; {FINGERPRINT_FORM}")
            if key == "fingerprint" and not is_fingerprint(name):
                raise self._error(key, f"{FINGERPRINT_FORM}, not {name!r}")
        return tuple(map(str.lower, names))

    def _only_possible(self, entry: dict[str, Any]) -> bool:
        if entry.get("certainty", "possible") != "possible":
            problem = 'write certainty = "possible", or leave it out to accept both'
            raise self._error("certainty", problem)
        return "certainty" in entry

    def _side(self, entry: dict[str, Any], key: str) -> SidePattern:
        side = entry.get(key, {})
        if not isinstance(side, dict):
            raise self._error(key, f"write {key}.operation or {key}.stack")
        self._check_keys(side, _SIDE_KEYS)
        return SidePattern(
            self._choices(side, "operation", Operation), self._strings(side, "stack")
        )

    def _strings(self, table: dict[str, Any], key: str) -> tuple[str, ...]:
        if key not in table:
            return ()
        values = table[key] if isinstance(table[key], list) else [table[key]]
        if not values or not all(isinstance(value, str) and value.strip() for value in values):
            raise self._error(key, f"{key} takes a quoted string, or a list of them, not empty")
        return tuple(value.strip() for value in values)

    def _choices(
        self, table: dict[str, Any], key: str, choices: type[Choice]
    ) -> tuple[Choice, ...]:
        values = self._strings(table, key)
        for value in values:
            if value not in list(choices):
                raise self._error(value, f"unknown {key} {value!r}; {suggest(value, choices)}")
        return tuple(map(choices, values))

    def _check_keys(self, table: dict[str, Any], known: Iterable[str]) -> None:
        for key in table:
            if key not in known:
                raise self._error(key, f"unknown key {key!r}; {suggest(key, known)}")

    def _error(self, word: str | None, problem: str) -> SuppressionError:
        return SuppressionError(f"{self._source}:{self._line_of(word)}: {problem}")

    def _line_of(self, word: str | None) -> int:
        """tomllib keeps no positions, so this looks for the word as a key or a whole string."""
        if word is not None:
            escaped = re.escape(word)
            pattern = re.compile(rf"""^[^#"']*(?<![\w-]){escaped}\s*[=.\]]|["']{escaped}["']""")
            for number in range(self._entry_line, len(self._lines) + 1):
                if pattern.search(self._lines[number - 1]):
                    return number
        return self._entry_line
