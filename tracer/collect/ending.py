"""Works out how a recording ended, from the manifest and from what its processes left."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ..spool.manifest import Manifest
from ..spool.segments import PROCESS_EXITED, ProcessKey, exit_status
from ..spool.simulator_notes import SimulatorNotes
from ..trace.events import Gap, GapKind, Run, describe_exit
from .collector import Collector, Place


def describe_ending(
    spool: Path, manifest: Manifest, collector: Collector, running: set[ProcessKey]
) -> tuple[Run, list[Gap]]:
    places = list(collector.places.values())
    programs = dict(collector.trace.query("SELECT id, program FROM processes"))
    replaced = {row[0] for row in collector.trace.query("SELECT id FROM processes WHERE replaced")}
    places = [place for place in places if place.id not in replaced]
    run, gaps = manifest.run, list(manifest.gaps)
    if not manifest.launched:
        run = _run_of_others(run, places, programs)
    for place in places:
        was_told = run.told_to_stop and place.key.start_time not in manifest.ended_untold
        program, status = programs[place.id], exit_status(place.flags)
        if place.key in running and manifest.run.exit_status is None:
            gaps.append(Gap(GapKind.DIED, f"{program} was still running when it was collected"))
        elif place.key.pid == manifest.pid or was_told:
            continue  # The launcher knows its own child's status.
        elif not place.flags & PROCESS_EXITED:
            cause = "it died, or outlived the program" if manifest.launched else "it died"
            gaps.append(Gap(GapKind.DIED, f"{program} was not seen to exit: {cause}"))
        elif status and not manifest.launched and status != run.exit_status:
            gaps.append(Gap(GapKind.DIED, f"{program} {describe_exit(status)}"))
    if not places and not run.failed and not collector.trace.one(_ANY_LOSS):
        gaps.append(Gap(GapKind.UNOBSERVED, manifest.silence))
    if run.simulation:
        notes = SimulatorNotes(spool)
        run = replace(run, invalid_indices=min(notes.invalid_indices, 2**62))
        # A program that failed had no chance to use the simulation, and needs no advice on it.
        if notes.failure or notes.unsupported or not run.failed:
            gaps += notes.gaps(saw_ggml=bool(places))
    return run, gaps


_ANY_LOSS = f"SELECT 1 FROM gaps WHERE kind = '{GapKind.LOST}'"


def _run_of_others(run: Run, places: list[Place], programs: dict[int, str]) -> Run:
    """No launcher saw these programs, so their own processes have to tell."""
    if not places:
        return run
    statuses = [exit_status(place.flags) for place in places]
    started = datetime.fromtimestamp(places[0].key.wall_time / 1e9, UTC)
    return replace(
        run,
        started=started.isoformat(timespec="seconds"),
        command=", ".join(dict.fromkeys(programs.values())),
        exit_status=next(filter(None, statuses), None if None in statuses else 0),
    )
