"""Adds a finding to a suppressions file."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..core.conflict import Conflict
from ..findings.callers import is_program_code
from ..findings.grouping import Finding
from .suppression_files import SuppressionError, parse_suppressions, shipped_sets
from .suppressions import is_only_possible, tensor_of
from .text_files import encoding_of

_CALLERS = 3

Fields = dict[str, str | list[str]]


def accept(name: str, finding: Finding, conflicts: Sequence[Conflict], reason: str) -> None:
    """The file keeps its text, encoding and line ends, and is replaced only by a valid one."""
    if name in shipped_sets():
        raise SuppressionError(f"{name} is a set that ships with the tool; name a file of your own")
    if not reason.strip():
        raise SuppressionError("give a reason: why is this finding harmless?")
    path = Path(os.path.realpath(name))
    try:
        if path.exists() and not path.is_file():
            raise SuppressionError(f"{name} is not a regular file")
        old = path.read_bytes() if path.exists() else b""
        parse_suppressions(name, old)
        new = old
        for scope in _scopes(finding, conflicts):
            new = _append(new, _entry({"reason": " ".join(reason.split())} | scope))
        parse_suppressions(name, new)
        _replace(path, new)
    except OSError as error:
        raise SuppressionError(f"cannot write {name}: {error.strerror}") from error


def _scopes(finding: Finding, conflicts: Sequence[Conflict]) -> Iterator[Fields]:
    """One for each caller. A fingerprint alone would also hide unseen callers and inputs."""
    by_callers = defaultdict(list)
    for conflict in conflicts:
        named = [one.label for one in conflict.later.stack if one.exported and is_program_code(one)]
        by_callers[tuple(map(_pattern, named[:_CALLERS]))].append(conflict)
    for callers, members in by_callers.items():
        scope: Fields = {"id": finding.id, "fingerprint": finding.fingerprint, "kind": finding.kind}
        if all(is_only_possible(conflict, finding.kind) for conflict in members):
            scope["certainty"] = "possible"
        if callers:
            scope["later.stack"] = list(callers)
        elif tensors := _tensor_patterns(finding, members):
            scope["tensor"] = tensors
        yield scope


def _tensor_patterns(finding: Finding, conflicts: Sequence[Conflict]) -> list[str]:
    """Numbers in names follow the model's layers. Empty if some bytes have no name."""
    names = {
        tensor_of(one)
        for conflict in conflicts
        for one in conflict.overlaps
        if one.kind is finding.kind
    }
    patterns = {re.sub(r"\d+", "*", _pattern(name)) for name in names}
    return [] if "" in patterns else sorted(patterns)


def _pattern(name: str) -> str:
    """A pattern cannot spell a `|`, nor space at its ends."""
    return re.sub(r"\||^\s+|\s+$", "*", name)


def _entry(fields: Fields) -> list[str]:
    return ["[[suppress]]", *(f"{key} = {_quoted(value)}" for key, value in fields.items())]


def _quoted(text: str | list[str]) -> str:
    if isinstance(text, list):
        return f"[{', '.join(map(_quoted, text))}]"
    text = text.encode(errors="replace").decode().replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(one if one.isprintable() else f"\\U{ord(one):08X}" for one in text) + '"'


def _append(old: bytes, lines: list[str]) -> bytes:
    encoding = encoding_of(old)
    text = old.decode(encoding)
    newline = "\r\n" if "\r\n" in text else "\n"
    gap = "" if not text else newline if text.endswith("\n") else 2 * newline
    return old + (gap + newline.join(lines) + newline).encode(encoding)


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            path.open("ab").close()  # Renaming over a read-only file would succeed.
            shutil.copymode(path, draft)
            with suppress(PermissionError):
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
