"""Adds a finding to a suppressions file."""

import os
import shutil
from pathlib import Path

from .findings import Finding
from .suppression_files import SuppressionError, parse_suppressions, shipped_sets
from .text_files import encoding_of


def accept(name: str, finding: Finding, reason: str) -> None:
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
        new = _append(old, _entry(finding, reason))
        parse_suppressions(name, new)
        _replace(path, new)
    except OSError as error:
        raise SuppressionError(f"cannot write {name}: {error.strerror}") from error


def _entry(finding: Finding, reason: str) -> list[str]:
    fields = {"reason": " ".join(reason.split()), "id": finding.id, "kind": finding.kind}
    return ["[[suppress]]", *(f"{key} = {_quoted(text)}" for key, text in fields.items())]


def _quoted(text: str) -> str:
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
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
