"""The launcher's side of `run --without-wait`: it tells the recorder which waits to ignore."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext

from ..spool.manifest import Limits
from ..trace.events import Frame, Gap, GapKind, Operation
from .questions import answering
from .setting import Setting

_READS_UNSEEN = Gap(GapKind.UNWATCHED, "the host's direct reads are seen only with --watch-reads")


@contextmanager
def ignoring_waits(
    waits: Collection[str],
    id_of: Callable[[Iterator[Frame]], str],
    setting: Setting,
    limits: Limits,
    must_match: bool = True,
) -> Iterator[None]:
    """Programs that are recorded with `setting` meanwhile still make those waits."""
    if must_match:
        setting.gaps += map(_unmatched, waits)
    # The audit takes a trace without this gap to hold all that the host did after such a wait.
    if waits and not limits.watch_reads:
        setting.gaps.append(_READS_UNSEEN)

    def is_ignored(operation: Operation, stack: Iterator[Frame]) -> bool:
        if (wait := id_of(stack)) not in waits:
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
