"""Two aids for the loops that run once for each event."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class LazyMap(dict[Key, Value]):
    """A cache whose hits cost no more than a dictionary's."""

    def __init__(self, load: Callable[[Key], Value], fixed: dict[Key, Value]) -> None:
        super().__init__(fixed)
        self._load = load
        self._fixed = fixed

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._load(key)
        return value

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
