"""The findings of an earlier JSON report, which no longer fail the gate."""

import difflib
import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...tracer.errors import HazardTraceError
from ..findings.grouping import FINGERPRINT_FORM, GroupedFinding, is_fingerprint, is_id
from .configuration import Configuration
from .mistakes import MistakeError, not_unicode, plain_text, suggest

_SCHEMA = 1
_CERTAINTIES = ("certain", "possible")
_REMEDY = "write a baseline with `hazard-trace report TRACE --format json`"


class BaselineEntry(NamedTuple):
    """A finding of the earlier report. Its id or its fingerprint may be empty."""

    id: str
    fingerprint: str
    kind: str
    certain: bool
    summary: str
    seen_in: tuple[Configuration, ...] = ()
    """Empty if the baseline does not say, as when it was written by hand."""

    def is_retested_by(self, runs: list[Configuration]) -> bool:
        return bool(runs) and all(any(run.repeats(one) for run in runs) for one in self.seen_in)

    @property
    def key(self) -> str:
        """What it matches by. An id stands for every finding that has it."""
        return self.fingerprint or self.id


class Baseline(NamedTuple):
    source: str
    findings: dict[str, BaselineEntry]
    """By their keys."""

    def holds(self, finding: GroupedFinding) -> bool:
        """Whether it is known. One that was only possible, and is certain now, is new."""
        entries = filter(None, map(self.findings.get, finding.names))
        return any(known.certain or not finding.certain for known in entries)


def load_baseline(name: str) -> Baseline:
    text, report = _read(name)
    current, listed = report, []
    try:
        entries, runs = _entries(report), _runs(report)
        for current in entries:
            entry = _entry(current)
            seen_in = [run for run, shown in runs if shown is None or entry.fingerprint in shown]
            # An entry that was edited may be in no run's list. Then it could be from any.
            listed.append(entry._replace(seen_in=tuple(seen_in or (run for run, _ in runs))))
    except MistakeError as mistake:
        raise mistake.in_file(name, text, _start_of(current, text)) from None
    certain = {known.key: known for known in listed if known.certain}
    return Baseline(name, {known.key: known for known in listed} | certain)


def _read(name: str) -> tuple[str, Any]:
    """Returns the text beside its value, so that a mistake can be given a line."""
    try:
        data = Path(name).read_bytes()
        if data.startswith(b"SQLite format"):
            raise HazardTraceError(f"{name} is a trace, not a report; {_REMEDY}")
        text = plain_text(data.decode(json.detect_encoding(data), "surrogatepass"))
        return text, json.loads(text)
    except OSError as error:
        raise HazardTraceError(f"cannot read {name}: {error.strerror}; {_REMEDY}") from error
    except UnicodeDecodeError as error:
        raise not_unicode(name, data) from error
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and not error.doc.strip():
            raise HazardTraceError(f"{name} is empty; {_REMEDY}") from error
        line, problem = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise HazardTraceError(f"{name}:{line}: not valid JSON: {problem}") from error


def _start_of(value: object, text: str) -> int:
    """Where an object with this value first begins. Equal objects have the same mistakes."""
    for brace in re.finditer("{", text):
        with suppress(ValueError):  # The brace is in a string.
            if json.JSONDecoder().raw_decode(text, brace.start())[0] == value:
                return brace.start()
    return 0


def _entries(report: object) -> list[dict[str, object]]:
    if not isinstance(report, dict):
        raise MistakeError(f"this is not a report; {_REMEDY}")
    entries = _value(report, "findings")
    if (schema := _value(report, "schema", _SCHEMA)) != _SCHEMA:
        raise MistakeError(f"this release reads schema 1, not {schema!r}", "schema")
    if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
        raise MistakeError('findings takes a list of {"id": "..."} objects', "findings")
    return entries


def _runs(report: dict[str, Any]) -> list[tuple[Configuration, set[str] | None]]:
    """Each configuration of the report, with its fingerprints if it is one of several."""
    try:
        if not report.get("runs"):
            return [(_configuration(report), None)] if report.get("program") else []
        runs = [(_configuration(run), run) for run in report["runs"] if run["program"]]
        alike = Counter(configuration for configuration, _ in runs)
        return [
            (one._replace(name=_telling_name(run, alike[one])), set(run["findings"]))
            for one, run in runs
        ]
    except (AttributeError, KeyError, TypeError) as error:
        problem = f"program, simulation or runs is not as a report has it; {_REMEDY}"
        raise MistakeError(problem, "runs" if report.get("runs") else "program") from error


def _telling_name(run: dict[str, Any], alike: int) -> str:
    """A sweep's name stands for a model too. A file's counts only if nothing else differs."""
    is_from_sweep = run.get("command") not in (None, run["program"]["command"])
    return str(run["name"]) if is_from_sweep or alike > 1 else ""


def _configuration(run: dict[str, Any]) -> Configuration:
    program, simulation = run["program"], run.get("simulation") or {}
    variables = tuple(program["environment"]) if "environment" in program else None
    gpus = simulation.get("device"), simulation.get("devices")
    return Configuration(str(program["command"]), program.get("workload"), *gpus, variables)


def _entry(entry: dict[str, object]) -> BaselineEntry:
    names = _id_and_fingerprint(entry)
    certainty = str(_value(entry, "certainty", "certain"))
    if certainty not in _CERTAINTIES:
        problem = f"unknown certainty {certainty!r}; {suggest(certainty, _CERTAINTIES)}"
        raise MistakeError(problem, "certainty")
    kind, summary = (str(_value(entry, key, "") or "") for key in ("kind", "summary"))
    return BaselineEntry(*names, kind, certainty == "certain", summary)


def _id_and_fingerprint(entry: dict[str, object]) -> tuple[str, str]:
    """The entry's id and fingerprint. Its key `id` can hold either."""
    fingerprint = _value(entry, "fingerprint", "")
    if fingerprint not in ("", None) and not is_fingerprint(_normal(fingerprint)):
        raise MistakeError(f"{FINGERPRINT_FORM} in quotes, not {fingerprint!r}", "fingerprint")
    if fingerprint and entry.get("id") is None:
        return "", _normal(fingerprint)
    identity = _value(entry, "id")
    if is_fingerprint(_normal(identity)) and not fingerprint:
        return "", _normal(identity)
    if not is_id(_normal(identity)):
        raise MistakeError(f"an id is 8 hex digits in quotes, not {identity!r}", "id")
    return _normal(identity), _normal(fingerprint)


def _normal(name: object) -> str:
    return name.strip().lower() if isinstance(name, str) else ""


def _value(table: dict[str, object], key: str, default: object = None) -> object:
    """The key's value. Reports gain keys, so an unknown one is wrong only if it resembles this."""
    if key in table:
        return table[key]
    keys = {name.lower(): name for name in table}
    for near in difflib.get_close_matches(key, keys, n=1, cutoff=0.75):
        raise MistakeError(f"unknown key {keys[near]!r}; did you mean {key!r}?", keys[near])
    if default is None:
        raise MistakeError(f"the key {key!r} is missing here; {_REMEDY}")
    return default
