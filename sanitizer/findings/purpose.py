"""Says what bytes are for when no tensor names them, from what fills them and what uses them."""

from typing import NamedTuple

from ...tracer.trace.events import Access, Memory, Mode
from ..core.conflict import ConflictSide
from .grouping import GroupedFinding


class Purpose(NamedTuple):
    source: Access | None = None
    """The tensor that is copied into them."""
    use: Access | None = None
    """A graph's read of them."""
    result: Access | None = None
    """The tensor that this graph updates in place, if it writes nothing else."""

    @property
    def is_all_reduce(self) -> bool:
        """Whether one device adds what another sends it to a tensor of its own."""
        if not (self.source and self.use and self.result and self.use.consumer == "ADD"):
            return False
        sender = self.source.buffer
        return sender.memory is Memory.DEVICE and sender.device != self.use.buffer.device


def purpose_of(finding: GroupedFinding) -> Purpose:
    """Empty if a tensor's name says it already."""
    purpose = Purpose()
    if finding.tensors:
        return purpose
    conflict, overlap = finding.example, finding.overlaps[0]
    for side, access in ((conflict.earlier, overlap.earlier), (conflict.later, overlap.later)):
        reads, writes = _accesses(side, Mode.READ), _accesses(side, Mode.WRITE)
        if access.consumer:
            is_update = len(writes) == 1 and any(_same_bytes(one, writes[0]) for one in reads)
            purpose = purpose._replace(use=access, result=writes[0] if is_update else None)
        elif writes == [access] and len(reads) == 1 and reads[0].tensor and not reads[0].consumer:
            purpose = purpose._replace(source=reads[0])
    return purpose


def _accesses(side: ConflictSide, mode: Mode) -> list[Access]:
    footprint = side.event.footprint
    return [one for one in footprint.accesses if one.mode is mode] if footprint else []


def _same_bytes(one: Access, other: Access) -> bool:
    return (one.buffer, one.offset, one.length) == (other.buffer, other.offset, other.length)
