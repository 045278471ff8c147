"""Accepted conflicts, and what an entry has to match."""

import re
from dataclasses import dataclass
from functools import cache

from ...tracer.trace.events import Operation
from ..core.conflict import Conflict, ConflictSide
from ..core.ranges.overlaps import Kind, Overlap
from ..findings.grouping import names_of


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    """Only `*` and `|` are special, so that C++ and tensor names can be pasted as they are."""
    choices = (".*".join(map(re.escape, choice.split("*"))) for choice in pattern.split("|"))
    return re.compile("|".join(choices), re.DOTALL)


def matches(pattern: str, name: str) -> bool:
    return _compile(pattern).fullmatch(name) is not None


def tensor_of(overlap: Overlap) -> str:
    """The one that the pending operation uses, if that has a name."""
    return overlap.earlier.tensor or overlap.later.tensor


def is_only_possible(conflict: Conflict, kind: Kind) -> bool:
    overlaps = (one for one in conflict.overlaps if one.kind is kind)
    return not (conflict.rules_are_verified and any(one.is_certain for one in overlaps))


def _is_named(names: tuple[str, ...], conflict: Conflict, kind: Kind) -> bool:
    """Whether its id or fingerprint is among the names, if there are any."""
    return not names or not names_of(kind, conflict.earlier, conflict.later).isdisjoint(names)


@dataclass(frozen=True)
class SidePattern:
    operations: tuple[Operation, ...] = ()
    stack: tuple[str, ...] = ()
    """Frames that must appear in this order, innermost first. Others may lie between."""

    def matches(self, side: ConflictSide) -> bool:
        if self.operations and side.event.operation not in self.operations:
            return False
        frames = iter(side.stack)
        return all(any(matches(pattern, frame.label) for frame in frames) for pattern in self.stack)


@dataclass(frozen=True, eq=False)
class Suppression:
    """Every field that is set must match."""

    reason: str
    source: str
    line: int
    ids: tuple[str, ...] = ()
    """Ids or fingerprints."""
    kinds: tuple[Kind, ...] = ()
    tensors: tuple[str, ...] = ()
    earlier: SidePattern = SidePattern()
    later: SidePattern = SidePattern()
    only_possible: bool = False
    fingerprints: tuple[str, ...] = ()

    def matches_conflict(self, conflict: Conflict, kind: Kind) -> bool:
        return (
            (not self.kinds or kind in self.kinds)
            and _is_named(self.ids, conflict, kind)
            and _is_named(self.fingerprints, conflict, kind)
            and self.earlier.matches(conflict.earlier)
            and self.later.matches(conflict.later)
            and (not self.only_possible or is_only_possible(conflict, kind))
        )

    def matches_overlap(self, overlap: Overlap) -> bool:
        name = tensor_of(overlap)
        return not self.tensors or any(matches(pattern, name) for pattern in self.tensors)
