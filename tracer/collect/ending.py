"""Works out how a recording ended, from the manifest and from what its processes left."""

from collections.abc import Set
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ..spool.manifest import Manifest
from ..spool.segments import ProcessKey, exit_status
from ..spool.simulator_notes import SimulatorNotes
from ..trace.events import Gap, GapKind, Run, describe_exit
from ..trace.reader import Trace


def describe_ending(
    spool: Path,
    manifest: Manifest,
    trace: Trace,
    headers: dict[int, tuple[ProcessKey, int]],
    running: Set[ProcessKey],
) -> tuple[Run, list[Gap]]:
    """`headers` has each process's key and last flags, by its id."""
    ends = [
        (trace.processes[number], key, exit_status(flags))
        for number, (key, flags) in headers.items()
        if not trace.processes[number].replaced
    ]
    run, gaps = manifest.run, list(manifest.gaps)
    if ends and not manifest.launched:
        # No launcher saw these programs, so their own processes have to tell.
        _, keys, statuses = zip(*ends, strict=True)
        started = datetime.fromtimestamp(keys[0].wall_time / 1e9, UTC)
        run = replace(
            run,
            started=started.isoformat(timespec="seconds"),
            command=", ".join(dict.fromkeys(one.program for one in trace.processes.values())),
            exit_status=next(filter(None, statuses), None if None in statuses else 0),
        )
    for process, key, status in ends:
        was_told = run.told_to_stop and key.start_time not in manifest.ended_untold
        program = process.program
        if key in running and manifest.run.exit_status is None:
            gaps.append(Gap(GapKind.DIED, f"{program} was still running when it was collected"))
        elif key.pid == manifest.pid or was_told:
            continue  # The launcher knows its own child's status.
        elif not process.finished:
            cause = "it died, or outlived the program" if manifest.launched else "it died"
            gaps.append(Gap(GapKind.DIED, f"{program} was not seen to exit: {cause}"))
        elif status and not manifest.launched and status != run.exit_status:
            gaps.append(Gap(GapKind.DIED, f"{program} {describe_exit(status)}"))
    if not ends and not run.failed and all(gap.kind != GapKind.LOST for gap in trace.gaps):
        gaps.append(Gap(GapKind.UNOBSERVED, manifest.silence))
    if simulation := run.simulation:
        notes = SimulatorNotes(spool)
        run = replace(run, invalid_indices=min(notes.invalid_indices, 2**62))
        # A program that failed had no chance to use the simulation, and needs no advice on it.
        if notes.failure or notes.unsupported or not run.failed:
            gaps += notes.gaps(simulation.device, saw_ggml=bool(ends))
    return run, gaps
