"""How the long steps tell a user interface where they are."""

from typing import Protocol


class Progress(Protocol):
    def say(self, message: str) -> None:
        """A step has begun, while the program may be writing to the same terminal."""

    def advance(self, step: str, done: int, total: int) -> None:
        """A step with a known size has got this far."""


class Silent:
    def say(self, message: str) -> None:
        pass

    def advance(self, step: str, done: int, total: int) -> None:
        pass


SILENT = Silent()
