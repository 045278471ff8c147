"""Groups conflicts into findings, one for each cause, and gives each its id and fingerprint."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ...tracer.trace.events import Access, Frame, Operation, Stack
from ..core.conflict import Conflict, ConflictSide
from ..core.ranges.overlaps import Kind, Overlap
from .call_paths import call_path, place_of
from .callers import caller_of, site_key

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
    first, second = (_call_key(side.event.operation, _stack(side)) for side in (earlier, later))
    whole = _digest(FINGERPRINT_LENGTH - _SITE_DIGITS, kind, first, second)
    return whole + _digest(_SITE_DIGITS, first)


def names_of(kind: Kind, earlier: ConflictSide, later: ConflictSide) -> set[str]:
    """Its id, its fingerprint, and the one that it has in a format 1 trace of the same build."""
    as_before = (side._replace(stack=_without_places(side.stack)) for side in (earlier, later))
    return {
        finding_id(kind, earlier, later),
        fingerprint(kind, earlier, later),
        fingerprint(kind, *as_before),
    }


def earlier_site(name: str, operation: Operation, stack: Iterable[Frame]) -> str | None:
    """Describes the call, if it is the earlier one of a finding with that id or fingerprint."""
    frames = tuple(stack)
    if is_fingerprint(name):
        stacks = frames, _without_places(frames)
        endings = [_digest(_SITE_DIGITS, _call_key(operation, one)) for one in stacks]
    else:
        endings = [_digest(ID_LENGTH // 2, operation, site_key(frames))]
    if not name.endswith(tuple(endings)):
        return None
    return f"{operation} from {caller_of(frames) or 'the program'}"


def _stack(side: ConflictSide) -> Stack:
    """A store has a stack only with --watch-reads, and is the same finding without."""
    return () if side.event.operation is Operation.HOST_STORE else side.stack


@lru_cache(maxsize=4096)
def _without_places(stack: Stack) -> Stack:
    return tuple(frame._replace(place=None) for frame in stack)


@lru_cache(maxsize=4096)
def _call_key(operation: Operation, stack: Stack) -> str:
    """It includes all that an id says of the call, so one fingerprint has one id."""
    return repr([str(operation), site_key(stack), *map(place_of, call_path(operation, stack))])


def _digest(digits: int, *parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:digits]


class Difference(NamedTuple):
    """For each side, the innermost frame that a finding's namesakes do not all have."""

    earlier: Frame | None = None
    later: Frame | None = None


@dataclass
class GroupedFinding:
    """The conflicts of one cause. `api.Finding` is what the public API shows of it."""

    id: str
    fingerprint: str
    kind: Kind
    example: Conflict
    """Its first certain conflict, or else its first."""
    overlaps: list[Overlap]
    """Those of the example."""
    certain: bool = False
    count: int = 0
    tensors: dict[str, Access] = field(default_factory=dict)
    """Each name, with one of the accesses to it."""
    namesakes: int = 0
    """How many other findings have its id."""
    difference: Difference = field(default_factory=Difference)

    @property
    def certainty(self) -> str:
        return "certain" if self.certain else "possible"

    @property
    def names(self) -> set[str]:
        """All that a baseline can know it by."""
        return names_of(self.kind, self.example.earlier, self.example.later)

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
        if certain and conflict.rules_are_verified and not finding.certain:
            finding.certain, finding.example, finding.overlaps = True, conflict, certain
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
    for finding, *frames in zip(findings, earlier, later, strict=True):
        finding.namesakes, finding.difference = len(findings) - 1, Difference(*frames)


def _differing_frames(sides: list[ConflictSide]) -> list[Frame | None]:
    """A path that has only frames in common with the others is shown by its innermost."""
    paths = [call_path(side.event.operation, _stack(side)) for side in sides]
    if len(set(paths)) == 1:
        return [None] * len(paths)
    common = set(paths[0]).intersection(*paths)
    return [min(path, key=common.__contains__, default=None) for path in paths]
