"""Groups conflicts into findings: one for each cause."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..tracer.events import Access, Frame, Operation
from .analysis import Side, Site
from .callers import caller_of, site_key
from .overlaps import Kind, Overlap

ID_LENGTH = 8


def finding_id(kind: Kind, earlier: Side, later: Side) -> str:
    """The second half is of the earlier operation alone, so that the id says where to wait."""
    site = earlier.event.operation, site_key(earlier.stack)
    # A store has a stack only with --watch-reads, and is the same finding without.
    caller = "" if later.event.operation is Operation.HOST_STORE else site_key(later.stack)
    return _digest(kind, *site, later.event.operation, caller) + _digest(*site)


def earlier_site(identity: str, operation: Operation, stack: Iterable[Frame]) -> str | None:
    """Describes the call, if it is the earlier operation of the finding with that id."""
    frames = tuple(stack)
    if not identity.endswith(_digest(operation, site_key(frames))):
        return None
    return f"{operation} from {caller_of(frames) or 'the program'}"


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[: ID_LENGTH // 2]


@dataclass
class Finding:
    id: str
    kind: Kind
    example: Site
    """Its first certain conflict, or else its first."""
    overlaps: list[Overlap]
    """Those of the example."""
    certain: bool = False
    count: int = 0
    tensors: dict[str, Access] = field(default_factory=dict)
    """Each name, with one of the accesses to it."""

    @property
    def certainty(self) -> str:
        return "certain" if self.certain else "possible"


class FindingGroups:
    def __init__(self) -> None:
        self._findings: dict[str, Finding] = {}

    def add(self, site: Site, kind: Kind, overlaps: list[Overlap]) -> None:
        identity = finding_id(kind, site.earlier, site.later)
        finding = self._findings.setdefault(identity, Finding(identity, kind, site, overlaps))
        finding.count += site.count
        certain = [overlap for overlap in overlaps if overlap.is_certain]
        if certain and site.rules_are_verified and not finding.certain:
            finding.certain, finding.example, finding.overlaps = True, site, certain
        for access in (*(one.earlier for one in overlaps), *(one.later for one in overlaps)):
            if access.tensor:
                finding.tensors.setdefault(access.tensor, access)

    def sorted(self) -> list[Finding]:
        """The certain ones first, and within each half in the order in which they happened."""
        return sorted(
            self._findings.values(),
            key=lambda one: (not one.certain, one.example.later.event.id, one.id),
        )
