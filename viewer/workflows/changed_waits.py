"""`run --wait-after` and `--without-wait`: tells the recorder which waits to add or to ignore.

The first call from each stack pauses while its functions are named, so time a program only after a
warm-up.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext

from ...sanitizer.findings.grouping import earlier_site
from ...sanitizer.waits.sites import wait_id
from ...tracer.launch.questions import answering
from ...tracer.launch.setting import Setting
from ...tracer.spool.manifest import Limits
from ...tracer.trace.events import Frame, Gap, GapKind, Operation

_READS_UNSEEN = Gap(GapKind.UNWATCHED, "the host's direct reads are seen only with --watch-reads")


@contextmanager
def inserting_waits(finding: str, setting: Setting) -> Iterator[None]:
    """Programs that are recorded with `setting` meanwhile get the waits, if it names a finding."""
    unmatched = Gap(
        GapKind.EXPERIMENT,
        f"--wait-after {finding} matched no call, so no wait was inserted; check the id, and use "
        "the workload that showed the finding; a fingerprint can change with the build",
    )
    if finding:
        setting.gaps.append(unmatched)

    def should_wait(operation: Operation, stack: Iterator[Frame]) -> bool:
        if site := earlier_site(finding, operation, stack):
            detail = f"--wait-after {finding} changed the program: it waited after each {site}"
            setting.gaps[:] = [gap for gap in setting.gaps if gap != unmatched]
            setting.gaps.append(Gap(GapKind.INSERTED, detail))
        return bool(site)

    with answering("HAZARD_TRACE_WAIT_AFTER", should_wait, setting) if finding else nullcontext():
        yield


@contextmanager
def ignoring_waits(
    waits: Collection[str], setting: Setting, limits: Limits, must_match: bool = True
) -> Iterator[None]:
    """Programs that are recorded with `setting` meanwhile still make those waits."""
    if must_match:
        setting.gaps += map(_unmatched, waits)
    # The audit takes a trace without this gap to hold all that the host did after such a wait.
    if waits and not limits.watch_reads:
        setting.gaps.append(_READS_UNSEEN)

    def is_ignored(operation: Operation, stack: Iterator[Frame]) -> bool:
        if (wait := wait_id(stack)) not in waits:
            return False
        detail = f"--without-wait {wait}: the program made that wait, and it counts as nothing"
        ignored = Gap(GapKind.IGNORED, detail)
        others = [gap for gap in setting.gaps if gap not in (ignored, _unmatched(wait))]
        setting.gaps[:] = [*others, ignored]
        return True

    with answering("HAZARD_TRACE_WITHOUT_WAIT", is_ignored, setting) if waits else nullcontext():
        yield


def _unmatched(wait: str) -> Gap:
    return Gap(
        GapKind.EXPERIMENT,
        f"--without-wait {wait} matched no wait; take its id from `hazard-trace waits`, with the "
        "same build and workload",
    )
