"""The launcher's side of `run --wait-after`: it tells the recorder which calls to wait after."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..trace.events import Frame, Gap, GapKind, Operation
from .questions import answering
from .setting import Setting

Selector = Callable[[Operation, Iterator[Frame]], str | None]
"""Names the call site if the wait belongs after it. The frames come innermost first."""


@contextmanager
def inserting_waits(finding: str, select: Selector, setting: Setting) -> Iterator[None]:
    """Programs that are recorded with `setting` meanwhile get the waits."""
    unmatched = Gap(
        GapKind.EXPERIMENT,
        f"--wait-after {finding} matched no call, so no wait was inserted; check the id, and use "
        "the workload that showed the finding; a fingerprint can change with the build",
    )
    setting.gaps.append(unmatched)

    def should_wait(operation: Operation, stack: Iterator[Frame]) -> bool:
        if site := select(operation, stack):
            detail = f"--wait-after {finding} changed the program: it waited after each {site}"
            setting.gaps[:] = [gap for gap in setting.gaps if gap != unmatched]
            setting.gaps.append(Gap(GapKind.INSERTED, detail))
        return bool(site)

    with answering("HAZARD_TRACE_WAIT_AFTER", should_wait, setting):
        yield
