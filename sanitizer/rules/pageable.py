"""The part of a transfer that is in pageable memory, which runtimes and backends treat apart."""

from functools import lru_cache

from ...tracer.trace.events import NO_ACCESSES, Access, Footprint, Memory, Mode

_PAGEABLE, _ON_HOST = (Memory.HOST,), (Memory.HOST, Memory.PINNED)


@lru_cache(maxsize=4096)
def split_pageable(
    footprint: Footprint, mode: Mode, or_pinned: bool = False
) -> tuple[Footprint, Footprint]:
    """The accesses of that mode to pageable memory, and the rest."""
    memories = _ON_HOST if or_pinned else _PAGEABLE
    pageable: list[Access] = []
    rest: list[Access] = []
    for access in footprint.accesses:
        is_pageable = access.mode is mode and access.buffer.memory in memories
        (pageable if is_pageable else rest).append(access)
    if not pageable:
        return NO_ACCESSES, footprint
    return Footprint(tuple(pageable)), Footprint(tuple(rest))


def uses_pageable(footprint: Footprint, mode: Mode) -> bool:
    return bool(split_pageable(footprint, mode)[0].accesses)
