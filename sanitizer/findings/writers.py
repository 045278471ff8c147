"""The functions behind a finding's direct stores, which are one finding whoever makes them.

Only the first store into a watched range has a stack. So of two functions that store into one
tensor under the same work, only the first is named.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...tracer.trace.events import Access, Stack
from .callers import brief_name, is_program_code, own_frames


@dataclass
class Writer:
    function: str
    """Empty for the stores that have no stack."""
    stack: Stack
    """That of its first store."""
    tensors: dict[str, Access] = field(default_factory=dict)


class Writers:
    def __init__(self) -> None:
        self._by_function: dict[str, Writer] = {}

    def add(self, stack: Stack, overwritten: Iterable[Access]) -> None:
        frames = own_frames(stack) or stack
        function = brief_name(frames[0]) if frames else ""
        writer = self._by_function.setdefault(function, Writer(function, stack))
        for access in overwritten:
            if access.tensor:
                writer.tensors.setdefault(access.tensor, access)

    def listed(self) -> list[Writer]:
        """In order of appearance. Stores without a stack come last, with the remaining tensors."""
        known = [one for one in self._by_function.values() if one.function]
        unknown = self._by_function.get("")
        if unknown is None:
            return known
        named = {name for one in known for name in one.tensors}
        rest = {name: access for name, access in unknown.tensors.items() if name not in named}
        return known if unknown.tensors and not rest else [*known, Writer("", (), rest)]

    def shared_part(self, stack: Stack) -> Stack:
        """The stack from its innermost function that every known writer is called from."""
        labels = [{frame.label for frame in one.stack} for one in self.listed() if one.function]
        for depth, frame in enumerate(stack):
            if is_program_code(frame) and all(frame.label in one for one in labels):
                return stack[depth:]
        return ()
