"""The speed tricks of the loops that run once for each event or access."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_BATCHES_PER_SEARCH = 256

new_tuple = tuple.__new__
"""`new_tuple(Event, values)` is several times faster than a named tuple's own constructor."""
SQL_NULL = math.nan
"""SQLite takes it for NULL, and Python binds it several times faster than None."""


class LazyMap(dict[Key, Value]):
    """A cache whose hits cost no more than a dictionary's."""

    def __init__(self, load: Callable[[Key], Value], fixed: dict[Key, Value] | None = None) -> None:
        """The fixed entries outlast a reset."""
        self._fixed = fixed or {}
        super().__init__(self._fixed)
        self._load = load

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._load(key)
        return value

    def each(self, keys: Iterable[Key]) -> Iterator[Value]:
        """Twice as fast as a subscript for each."""
        return map(self.__getitem__, keys)

    def reset(self) -> None:
        self.clear()
        self.update(self._fixed)


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """For a short batch. Events form no cycles, and searching them for some costs up to half."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def spare_survivors(batch: int) -> None:
    """Ends a batch that has run without cycle collection, in a process that is ours alone.

    What outlives it is mostly caches, which each generation would search again. They go straight to
    the oldest, and that is searched only once in many batches.
    """
    if batch % _BATCHES_PER_SEARCH:
        gc.freeze()
        gc.unfreeze()
    else:
        gc.collect()
