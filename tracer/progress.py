"""How the long steps tell a user interface where they are."""

BYTES = "bytes"


class Progress:
    """Shows nothing. A user interface overrides what it shows."""

    def say(self, message: str) -> None:
        """A step has begun, while the program may be writing to the same terminal."""

    def advance(self, step: str, done: int, total: int, unit: str = "") -> None:
        """A step has got this far. The total is 0 if its size is not known."""

    def end(self) -> None:
        """The last step is over, and other output may follow."""


SILENT = Progress()
