"""A cache whose hits cost no more than a dictionary's."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class LazyMap(dict[Key, Value]):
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
