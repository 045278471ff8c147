"""A racy and a fixed program in one function, and the list of them."""

from collections.abc import Callable
from typing import NamedTuple

from .rig import Expected, Rig

Program = Callable[[Rig], Expected | None]
"""It is the fixed one if `rig.fixed`. It returns None if the bytes cannot show the race."""


class Pair(NamedTuple):
    rule: str
    claim: str
    """The part of the rule that it checks."""
    program: Program
    devices: int = 1
    only: str | None = None
    """The runtime, where the two differ."""


class Pairs(list[Pair]):
    def add(
        self, rule: str, claim: str, devices: int = 1, only: str | None = None
    ) -> Callable[[Program], None]:
        return lambda program: self.append(Pair(rule, claim, program, devices, only))
