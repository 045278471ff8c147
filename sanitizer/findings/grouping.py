"""Groups conflicts into findings, one for each cause, and gives each its id and fingerprint.

In Python, the script's nearest frame and that of each installed package count, by file name,
function and line within the function. The standard library does not. Under a native library that
calls ggml, Python's frames count only for the id, so that the fingerprint is a native program's.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from ...tracer.trace.events import Access, Frame, Operation, Stack
from ..core.conflict import Conflict, ConflictSide
from ..core.ranges.overlaps import Kind, Overlap
from .call_paths import call_path, library_on_ggml, place_of
from .callers import call_site, caller_of, native_part, outside_pytorch, site_key
from .writers import Writers

ID_LENGTH = 8
FINGERPRINT_LENGTH = 24
FINGERPRINT_FORM = f"a fingerprint is {FINGERPRINT_LENGTH} hex digits"

_SITE_DIGITS = 8
"""How many digits at the end of a fingerprint stand for the earlier call alone."""


def is_id(text: str) -> bool:
    return re.fullmatch(f"[0-9a-fA-F]{{{ID_LENGTH}}}", text) is not None


def is_fingerprint(text: str) -> bool:
    return re.fullmatch(f"[0-9a-fA-F]{{{FINGERPRINT_LENGTH}}}", text) is not None


def finding_id(kind: Kind, earlier: ConflictSide, later: ConflictSide) -> str:
    """The short name, which two causes can share. Its second half says where to wait."""
    site = earlier.event.operation, site_key(earlier.stack)
    whole = _digest(ID_LENGTH // 2, kind, *site, later.event.operation, site_key(_stack(later)))
    return whole + _digest(ID_LENGTH // 2, *site)


def fingerprint(kind: Kind, earlier: ConflictSide, later: ConflictSide) -> str:
    """The name of one pair of call sites: 64 bits of the pair, then 32 of the earlier one."""
    sides = as_in_native_run(earlier, later)
    first, second = (_call_key(side.event.operation, _stack(side)) for side in sides)
    whole = _digest(FINGERPRINT_LENGTH - _SITE_DIGITS, kind, first, second)
    return whole + _digest(_SITE_DIGITS, first)


def as_in_native_run(
    earlier: ConflictSide, later: ConflictSide
) -> tuple[ConflictSide, ConflictSide]:
    """The sides without Python's frames, if the race is that of a native library on ggml."""
    if not any(frame.is_python for frame in earlier.stack + later.stack):
        return earlier, later
    library = library_on_ggml(earlier.event.operation, earlier.stack)
    if library is None:
        return earlier, later
    native = native_part(later.stack)
    is_native = library_on_ggml(later.event.operation, native) or any(
        frame.module == library for frame in call_site(native)
    )
    first = earlier._replace(stack=native_part(earlier.stack))
    return first, later._replace(stack=native) if is_native else later


def names_of(kind: Kind, earlier: ConflictSide, later: ConflictSide) -> set[str]:
    """Its id and that of a native run; its fingerprint and that of a format 1 trace."""
    as_before = (side._replace(stack=_without_places(side.stack)) for side in (earlier, later))
    return {
        finding_id(kind, earlier, later),
        finding_id(kind, *as_in_native_run(earlier, later)),
        fingerprint(kind, earlier, later),
        fingerprint(kind, *as_before),
    }


def earlier_site(name: str, operation: Operation, stack: Iterable[Frame]) -> str | None:
    """Describes the call, if it is the earlier one of a finding with that id or fingerprint."""
    frames = tuple(stack)
    native = native_part(frames) if library_on_ggml(operation, frames) else frames
    if is_fingerprint(name):
        stacks = native, _without_places(native)
        sites = {_digest(_SITE_DIGITS, _call_key(operation, one)): one for one in stacks}
    else:
        sites = {_digest(ID_LENGTH // 2, operation, site_key(x)): x for x in (frames, native)}
    for ending, site in sites.items():
        if name.endswith(ending):
            return f"{operation} from {caller_of(site) or 'the program'}"
    return None


def _stack(side: ConflictSide) -> Stack:
    """A store has a stack only if a guard caught it, and is the same finding without.

    A call into PyTorch, such as to print a tensor, is one read however many operators it runs.
    """
    if side.event.operation is Operation.HOST_READ and side.event.call:
        return outside_pytorch(side.stack)
    return () if side.event.operation is Operation.HOST_STORE else side.stack


@lru_cache(maxsize=4096)
def _without_places(stack: Stack) -> Stack:
    return tuple(frame._replace(place=None) for frame in stack)


@lru_cache(maxsize=4096)
def _call_key(operation: Operation, stack: Stack) -> str:
    """It includes all that an id says of that stack."""
    return repr([str(operation), site_key(stack), *map(place_of, call_path(operation, stack))])


def _digest(digits: int, *parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:digits]


@dataclass
class GroupedFinding:
    """The conflicts of one cause. `api.Finding` is what the public API shows of it."""

    id: str
    fingerprint: str
    kind: Kind
    example: Conflict
    """Its first certain conflict, or else its first. One with both stacks is preferred."""
    overlaps: list[Overlap]
    """Those of the example."""
    certain: bool = False
    count: int = 0
    tensors: dict[str, Access] = field(default_factory=dict)
    """Each name, with one of the accesses to it."""
    names: set[str] = field(default_factory=set)
    """All that a baseline can know it by. Under Python, each calling line can add an id."""
    writers: Writers = field(default_factory=Writers)
    namesakes: int = 0
    """How many other findings have its id."""
    difference: tuple[Frame | None, Frame | None] = None, None
    """For each side, the innermost frame that its namesakes do not all have."""

    @property
    def certainty(self) -> str:
        return "certain" if self.certain else "possible"

    @property
    def native_id(self) -> str:
        """Its id in a native program. Unlike its own, that covers every calling line of Python."""
        return finding_id(self.kind, *as_in_native_run(self.example.earlier, self.example.later))

    @property
    def name(self) -> str:
        """Its id, or its fingerprint if the id is shared."""
        return self.fingerprint if self.namesakes else self.id


class FindingGroups:
    def __init__(self) -> None:
        self._findings: dict[str, GroupedFinding] = {}
        self.conflicts: dict[str, list[Conflict]] = defaultdict(list)
        """Those of each finding, by its fingerprint."""

    def add(self, conflict: Conflict, kind: Kind, overlaps: list[Overlap]) -> None:
        key = fingerprint(kind, conflict.earlier, conflict.later)
        if key not in self._findings:
            identity = finding_id(kind, conflict.earlier, conflict.later)
            self._findings[key] = GroupedFinding(identity, key, kind, conflict, overlaps)
        self.conflicts[key].append(conflict)
        finding = self._findings[key]
        finding.count += conflict.count
        certain = [overlap for overlap in overlaps if overlap.is_certain]
        is_certain = bool(certain) and conflict.rules_are_verified
        rank = is_certain, bool(conflict.later.stack)
        if rank > (finding.certain, bool(finding.example.later.stack)):
            finding.certain, finding.example = is_certain, conflict
            finding.overlaps = certain if is_certain else overlaps
        finding.names |= names_of(kind, conflict.earlier, conflict.later)
        if conflict.later.event.operation is Operation.HOST_STORE:
            _, store = as_in_native_run(conflict.earlier, conflict.later)
            finding.writers.add(store.stack, (one.earlier for one in overlaps))
        for access in (*(one.earlier for one in overlaps), *(one.later for one in overlaps)):
            if access.tensor:
                finding.tensors.setdefault(access.tensor, access)

    def sorted(self) -> list[GroupedFinding]:
        """The certain ones first, and within each half in the order in which they happened."""
        by_id = defaultdict(list)
        for finding in self._findings.values():
            by_id[finding.id].append(finding)
        for namesakes in by_id.values():
            _tell_apart(namesakes)
        return sorted(
            self._findings.values(),
            key=lambda one: (not one.certain, one.example.later.event.id, one.id, one.fingerprint),
        )


def _tell_apart(findings: list[GroupedFinding]) -> None:
    earlier = _differing_frames([one.example.earlier for one in findings])
    later = _differing_frames([one.example.later for one in findings])
    for finding, first, second in zip(findings, earlier, later, strict=True):
        finding.namesakes, finding.difference = len(findings) - 1, (first, second)


def _differing_frames(sides: list[ConflictSide]) -> list[Frame | None]:
    """A path that has only frames in common with the others is shown by its innermost."""
    paths = [call_path(side.event.operation, _stack(side)) for side in sides]
    if len(set(paths)) == 1:
        return [None] * len(paths)
    common = set(paths[0]).intersection(*paths)
    return [min(path, key=common.__contains__, default=None) for path in paths]
