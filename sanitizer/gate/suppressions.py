"""Accepted conflicts, and what an entry has to match."""

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ..core.conflict import Conflict, ConflictSide
from ..core.ranges.overlaps import Kind, Overlap
from ..findings.grouping import names_of


def matches(pattern: str, name: str) -> bool:
    return _compile(pattern).fullmatch(name) is not None


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    """Only `*` and `|` are special, so that C++ and tensor names can be pasted as they are."""
    choices = (".*".join(map(re.escape, choice.split("*"))) for choice in pattern.split("|"))
    return re.compile("|".join(choices), re.DOTALL)


def tensor_of(overlap: Overlap) -> str:
    """The name of the earlier operation's tensor, or else of the later one's."""
    return overlap.earlier.tensor or overlap.later.tensor


def is_only_possible(conflict: Conflict, kind: Kind) -> bool:
    overlaps = (one for one in conflict.overlaps if one.kind is kind)
    return not (conflict.rules_are_verified and any(one.is_certain for one in overlaps))


class SidePattern(NamedTuple):
    operations: list[str]
    stack: list[str]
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
    names: list[set[str]]
    """Sets of ids or fingerprints. The conflict must have a name in each."""
    kinds: list[str]
    tensors: list[str]
    earlier: SidePattern
    later: SidePattern
    only_possible: bool

    def matches_conflict(self, conflict: Conflict, kind: Kind) -> bool:
        return (
            (not self.kinds or kind in self.kinds)
            and all(one & names_of(kind, conflict.earlier, conflict.later) for one in self.names)
            and self.earlier.matches(conflict.earlier)
            and self.later.matches(conflict.later)
            and (not self.only_possible or is_only_possible(conflict, kind))
        )

    def matches_overlap(self, overlap: Overlap) -> bool:
        name = tensor_of(overlap)
        return not self.tensors or any(matches(pattern, name) for pattern in self.tensors)
