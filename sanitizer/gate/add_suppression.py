"""Adds a finding to a suppressions file."""

import codecs
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from ...tracer.errors import HazardTraceError
from ...tracer.trace.drafts import replacing
from ...tracer.trace.events import Operation
from ..core.conflict import Conflict
from ..findings.callers import is_program_code
from ..findings.grouping import GroupedFinding, as_in_native_run
from .suppression_files import parse_suppressions, shipped_sets, text_of
from .suppressions import is_only_possible, tensor_of

_CALLERS = 3
_UTF_16_BY_MARK = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def accept(name: str, finding: GroupedFinding, conflicts: Sequence[Conflict], reason: str) -> None:
    """Appends entries that hide the finding. The file is replaced only by a valid one."""
    if name in shipped_sets():
        raise HazardTraceError(f"{name} is a set that ships with the tool; name a file of your own")
    if not reason.strip():
        raise HazardTraceError("give a reason: why is this finding harmless?")
    path = Path(os.path.realpath(name))
    try:
        if path.exists() and not path.is_file():
            raise HazardTraceError(f"{name} is not a regular file")
        data = path.read_bytes() if path.exists() else b""
        text, codec = text_of(name, data), _UTF_16_BY_MARK.get(data[:2], "utf-8")
        parse_suppressions(name, text)
        names = {"id": finding.native_id, "fingerprint": finding.fingerprint}
        for scope in _scopes(finding, conflicts):
            entry = _entry({"reason": " ".join(reason.split())} | names | scope, after=text)
            text += entry
            data += entry.encode(codec, errors="replace")
        parse_suppressions(name, text)
        _replace(path, data)
    except OSError as error:
        raise HazardTraceError(f"cannot write {name}: {error.strerror}") from error


def _scopes(finding: GroupedFinding, conflicts: Sequence[Conflict]) -> Iterator[dict[str, Any]]:
    """The fields that narrow an entry to each caller. A fingerprint alone would hide others."""
    by_callers = defaultdict(list)
    for conflict in conflicts:
        by_callers[_callers(finding, conflict)].append(conflict)
    for callers, members in by_callers.items():
        scope: dict[str, Any] = {"kind": finding.kind}
        if all(is_only_possible(conflict, finding.kind) for conflict in members):
            scope["certainty"] = "possible"
        if callers:
            scope["later.stack"] = list(callers)
        elif tensors := _tensor_patterns(finding, members):
            scope["tensor"] = tensors
        yield scope


def _callers(finding: GroupedFinding, conflict: Conflict) -> tuple[str, ...]:
    """None for a store that its tensors can describe, since another run may lack its stack."""
    _, later = as_in_native_run(conflict.earlier, conflict.later)
    if later.event.operation is Operation.HOST_STORE and _tensor_patterns(finding, [conflict]):
        return ()
    named = [one.label for one in later.stack if one.exported and is_program_code(one)]
    return tuple(map(_pattern, named[:_CALLERS]))


def _tensor_patterns(finding: GroupedFinding, conflicts: Sequence[Conflict]) -> list[str]:
    """The tensors' names with `*` for a layer's number. Empty if some bytes have no name."""
    overlaps = (x for conflict in conflicts for x in conflict.overlaps if x.kind is finding.kind)
    patterns = {re.sub(r"\d+", "*", _pattern(name)) for name in set(map(tensor_of, overlaps))}
    return [] if "" in patterns else sorted(patterns)


def _pattern(name: str) -> str:
    """The name with `*` for a `|`, for space at its ends and for what cannot be printed."""
    return re.sub(r"\||^\s+|\s+$", "*", "".join(x if x.isprintable() else "*" for x in name))


def _entry(fields: dict[str, Any], after: str) -> str:
    newline = "\r\n" if "\r\n" in after else "\n"
    gap = "" if not after else newline if after.endswith("\n") else 2 * newline
    lines = (f"{key} = {tomlkit.item(value).as_string()}" for key, value in fields.items())
    return gap + newline.join(["[[suppress]]", *lines, ""])


def _replace(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)
        # Renaming over a read-only file would succeed. A new one gets the user's usual mode.
        path.open("ab").close()
        with suppress(PermissionError):
            shutil.copymode(path, draft)
            os.chown(draft, path.stat().st_uid, path.stat().st_gid)
