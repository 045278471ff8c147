"""Which conflicts are the same one again: those that differ only in their time and bytes.

No gate, report or screen can tell such conflicts apart, so they are kept once, with a count.
grouping.py then gathers the distinct ones into findings, by their call sites.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from itertools import zip_longest

from ...tracer.trace.events import Stack, StackId
from ..core.conflict import Conflict
from ..rules.certainty import is_pair_verified, undocumented_behaviour

_MOST_REMEMBERED = 16384


def _places(conflict: Conflict) -> tuple[Hashable, ...]:
    (earlier, queue, _), (later, actor, _) = conflict.earlier, conflict.later
    return earlier.operation, earlier.stack, queue, later.operation, later.stack, actor


def identity(conflict: Conflict) -> Hashable:
    """All that a gate can see of a conflict."""
    earlier, later = conflict.earlier, conflict.later
    tensors = frozenset(
        (one.kind, one.earlier.tensor, one.later.tensor, one.is_certain)
        for one in conflict.overlaps
    )
    trust = is_pair_verified(earlier.event, later.event), undocumented_behaviour(earlier, later)
    return _places(conflict), tensors, trust, conflict.freed is None


def described(conflict: Conflict, stack_of: Callable[[StackId | None], Stack]) -> Conflict:
    """A copy with what the core does not know: the stacks, and how sure the rules are."""
    earlier, later, freed = conflict.earlier, conflict.later, conflict.freed
    return replace(
        conflict,
        earlier=earlier._replace(stack=stack_of(earlier.event.stack)),
        later=later._replace(stack=stack_of(later.event.stack)),
        freed=freed and freed._replace(stack=stack_of(freed.event.stack)),
        rules_are_verified=is_pair_verified(earlier.event, later.event),
        undocumented=undocumented_behaviour(earlier, later),
    )


class DistinctConflicts:
    """The first conflict of each identity, with the count of all. It only ever grows at its end."""

    def __init__(self, known: Iterable[Conflict] = ()) -> None:
        self.conflicts = [replace(one) for one in known]
        self._numbers = {identity(one): number for number, one in enumerate(self.conflicts)}
        # The core gives one tuple of overlaps for each pair of footprints, so its address stands
        # for thousands of them. The entry holds the tuple, to keep that address its own.
        self._recent: dict[Hashable, tuple[int, object]] = {}

    def add(self, conflict: Conflict) -> int:
        """Counts the conflict, and returns its number."""
        number = self.number(conflict)
        self.conflicts[number].count += conflict.count
        return number

    def counts(self) -> list[int]:
        return [conflict.count for conflict in self.conflicts]

    def count_again(self, earlier: list[int], times: int) -> list[int]:
        """Adds what each has gained since the earlier counts, so many times. Returns the gains."""
        gains = [now - then for now, then in zip_longest(self.counts(), earlier, fillvalue=0)]
        for conflict, gain in zip(self.conflicts, gains, strict=True):
            conflict.count += times * gain
        return gains

    def number(self, conflict: Conflict) -> int:
        """The place of its identity in `conflicts`, which gains it if it is new."""
        key = _places(conflict), id(conflict.overlaps), conflict.freed is None
        if key not in self._recent:
            if len(self._recent) >= _MOST_REMEMBERED:
                self._recent.clear()
            number = self._numbers.setdefault(identity(conflict), len(self.conflicts))
            if number == len(self.conflicts):
                self.conflicts.append(replace(conflict, count=0, repeats=(), positions=range(0)))
            self._recent[key] = number, conflict.overlaps
        return self._recent[key][0]
