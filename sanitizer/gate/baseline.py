"""The findings of an earlier JSON report, which no longer fail the gate."""

import difflib
import json
import re
from dataclasses import dataclass
from json.decoder import JSONObject  # type: ignore[attr-defined]
from json.scanner import py_make_scanner  # type: ignore[attr-defined]
from pathlib import Path
from typing import Any, NamedTuple

from ...tracer.errors import HazardTraceError
from ..findings.grouping import FINGERPRINT_FORM, Finding, is_fingerprint, is_id
from .text_files import decode, suggest

_SCHEMA = 1
_CERTAINTIES = ("certain", "possible")
_REMEDY = "write a baseline with `hazard-trace report TRACE --format json`"


class BaselineError(HazardTraceError):
    pass


class Known(NamedTuple):
    """It has an id, a fingerprint or both. The one that it lacks is empty."""

    id: str
    fingerprint: str
    kind: str
    certain: bool
    summary: str

    @property
    def key(self) -> str:
        """What it matches by. An id stands for every finding that has it."""
        return self.fingerprint or self.id


@dataclass(frozen=True)
class Baseline:
    source: str
    findings: dict[str, Known]
    """By their keys."""

    def holds(self, finding: Finding) -> bool:
        """A finding that was only possible, and is certain now, is new."""
        entries = filter(None, map(self.findings.get, finding.names))
        return any(known.certain or not finding.certain for known in entries)


def load_baseline(name: str) -> Baseline:
    try:
        data = Path(name).read_bytes()
    except OSError as error:
        raise BaselineError(f"cannot read {name}: {error.strerror}; {_REMEDY}") from error
    if data.startswith(b"SQLite format"):
        raise BaselineError(f"{name} is a trace, not a report; {_REMEDY}")
    return _Parser(name, decode(name, data, BaselineError)).parse()


class _Object(dict[str, Any]):
    start = 0
    """Where it begins in the text."""


def _parse_object(text_and_start: tuple[str, int], *options: Any) -> tuple[_Object, int]:
    members, end = JSONObject(text_and_start, *options)
    located = _Object(members)
    located.start = text_and_start[1]
    return located, end


def _normal(name: object) -> str:
    return name.strip().lower() if isinstance(name, str) else ""


class _Parser:
    """Reports gain keys, so an unknown one is wrong only where it stands in for one we read."""

    def __init__(self, source: str, text: str) -> None:
        self._source = source
        self._text = text

    def parse(self) -> Baseline:
        report = self._decode()
        if not isinstance(report, _Object):
            raise BaselineError(f"{self._source}:1: this is not a report; {_REMEDY}")
        entries = self._value(report, "findings")
        if (schema := self._value(report, "schema", _SCHEMA)) != _SCHEMA:
            raise self._error(report, "schema", f"this release reads schema 1, not {schema!r}")
        if not isinstance(entries, list) or not all(isinstance(one, _Object) for one in entries):
            raise self._error(report, "findings", 'findings takes a list of {"id": "..."} objects')
        listed = [self._known(entry) for entry in entries]
        certain = {known.key: known for known in listed if known.certain}
        return Baseline(self._source, {known.key: known for known in listed} | certain)

    def _decode(self) -> object:
        if not self._text.strip():
            raise BaselineError(f"{self._source} is empty; {_REMEDY}")
        decoder: Any = json.JSONDecoder()
        decoder.parse_object = _parse_object
        decoder.scan_once = py_make_scanner(decoder)
        try:
            return decoder.decode(self._text)
        except (ValueError, RecursionError) as error:
            line, problem = getattr(error, "lineno", 1), getattr(error, "msg", error)
            raise BaselineError(f"{self._source}:{line}: not valid JSON: {problem}") from error

    def _known(self, entry: _Object) -> Known:
        identity, fingerprint = self._names(entry)
        certainty = str(self._value(entry, "certainty", "certain"))
        if certainty not in _CERTAINTIES:
            problem = f"unknown certainty {certainty!r}; {suggest(certainty, _CERTAINTIES)}"
            raise self._error(entry, "certainty", problem)
        kind, summary = (str(self._value(entry, key, "") or "") for key in ("kind", "summary"))
        return Known(identity, fingerprint, kind, certainty == "certain", summary)

    def _names(self, entry: _Object) -> tuple[str, str]:
        """The id and the fingerprint. `id` can hold either."""
        fingerprint = self._value(entry, "fingerprint", "")
        if fingerprint not in ("", None) and not is_fingerprint(_normal(fingerprint)):
            problem = f"{FINGERPRINT_FORM} in quotes, not {fingerprint!r}"
            raise self._error(entry, "fingerprint", problem)
        if fingerprint and entry.get("id") is None:
            return "", _normal(fingerprint)
        identity = self._value(entry, "id")
        if is_fingerprint(_normal(identity)) and not fingerprint:
            return "", _normal(identity)
        if not is_id(_normal(identity)):
            raise self._error(entry, "id", f"an id is 8 hex digits in quotes, not {identity!r}")
        return _normal(identity), _normal(fingerprint)

    def _value(self, table: _Object, key: str, default: object = None) -> object:
        if key in table:
            return table[key]
        keys = {name.lower(): name for name in table}
        for near in difflib.get_close_matches(key, keys, n=1, cutoff=0.75):
            raise self._error(
                table, keys[near], f"unknown key {keys[near]!r}; did you mean {key!r}?"
            )
        if default is None:
            raise self._error(table, None, f"the key {key!r} is missing here; {_REMEDY}")
        return default

    def _error(self, table: _Object, key: str | None, problem: str) -> BaselineError:
        found = key and re.compile(rf'"{re.escape(key)}"\s*:').search(self._text, table.start)
        line = self._text.count("\n", 0, found.start() if found else table.start) + 1
        return BaselineError(f"{self._source}:{line}: {problem}")
