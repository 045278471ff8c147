"""Starts a program with the recorder in it, and a spool and a trace for it to fill."""

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path

from ..collect.destination import cannot_write, check_destination
from ..collect.live import LiveTrace
from ..coverage.linkage import explain_silence
from ..errors import LaunchError, TraceError
from ..privacy import public_command, public_environment
from ..process_tree import environment_of
from ..progress import Progress
from ..spool.manifest import Limits, Manifest, new_run
from ..trace.claims import ClaimedError, claim
from ..trace.events import Simulation
from ..workloads.workload import Workload
from .environment import recorder_libraries, recorder_variables
from .setting import Setting
from .simulation import absent_runtime, begin_notes
from .supervisor import Lookout, supervise

_SMALLEST_BACKLOG = 10**9
"""A burst waits in the spool until it is analysed. A small trace is no reason to lose it."""


class Launcher:
    """Makes the spool and the live trace. Make and use it within `holding_claims`."""

    def __init__(
        self,
        command: Sequence[str],
        output: Path | None,
        simulation: Simulation | None,
        workload: Workload | None,
        limits: Limits,
    ) -> None:
        self._command, self._workload, self._limits = command, workload, limits
        self._program = _find_program(command[0])
        self._libraries = recorder_libraries(simulation)
        runtime = absent_runtime(simulation, self._program)
        self._libraries["LD_PRELOAD"] += runtime.preload
        self._libraries["LD_AUDIT"] += runtime.audit
        if output is not None:
            check_destination(output)
        output, spool = _make_spool(output, command[0])
        run = new_run(public_command(command), public_environment(os.environ))
        run = replace(run, simulation=simulation, workload=workload.name if workload else None)
        manifest = Manifest(run, explain_silence(self._program))
        try:
            manifest.save(spool)
            if simulation:
                begin_notes(simulation, spool)
            self.trace = LiveTrace(spool, output, manifest, limits.max_size)
        except (OSError, sqlite3.OperationalError) as error:
            shutil.rmtree(spool, ignore_errors=True)
            raise cannot_write(output, error) from error

    def run(self, progress: Progress, setting: Setting, lookout: Lookout) -> None:
        """Runs the program to its end, and notes in the trace's manifest how it ended."""
        spool, manifest = self.trace.spool, self.trace.manifest
        try:
            with self._environment() as environment:
                program = self._program, self._command, environment | setting.environment
                outcome = supervise(
                    *program, self._workload, progress, setting, lookout, self.trace.endings
                )
        except LaunchError:
            shutil.rmtree(spool)
            raise
        except Exception as error:
            error.add_note(f"the program may still be running; {self.trace.remedy}")
            raise
        manifest.gaps = [*outcome.gaps, *setting.gaps]
        manifest.ended_untold = outcome.ended_untold
        manifest.run = replace(
            manifest.run,
            exit_status=outcome.exit_status,
            told_to_stop=outcome.told_to_stop,
            workload_failure=outcome.workload_failure,
        )

    @contextmanager
    def _environment(self) -> Iterator[dict[str, str]]:
        environment = dict(os.environ)
        # Python sets this for itself in the C locale.
        if "LC_CTYPE" not in environment_of(os.getpid()):
            environment.pop("LC_CTYPE", None)
        backlog = self._limits.max_size and max(self._limits.max_size, _SMALLEST_BACKLOG)
        limits, simulation = (
            self._limits._replace(max_size=backlog),
            self.trace.manifest.run.simulation,
        )
        with ExitStack() as links:
            for variable, libraries in self._libraries.items():
                ours = map(str, _loadable(libraries, links))
                # The user's own come first: a sanitizer's runtime insists on it.
                if joined := ":".join(filter(None, [environment.get(variable), *ours])):
                    environment[variable] = joined
            yield environment | recorder_variables(self.trace.spool, limits, simulation)


def _find_program(name: str) -> str:
    if program := shutil.which(name):
        return program
    if os.sep not in name:
        raise LaunchError(f"{name} was not found on PATH; give its full path")
    if os.path.exists(name):
        raise LaunchError(f"{name} is not an executable file; name the program itself")
    raise LaunchError(f"{name} does not exist; check the program's path")


def _default_names(program: str) -> Iterator[Path]:
    name = re.sub(r"[^\w.-]", "_", os.path.basename(program), flags=re.ASCII).lstrip("-.")
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    yield Path(f"{stem}.db")
    yield from (Path(f"{stem}-{number}.db") for number in count(2))


def _make_spool(output: Path | None, program: str) -> tuple[Path, Path]:
    """Claims the trace's name, and makes the spool beside it. Returns both."""
    try:
        if output is not None:
            claim(output)
            spool = tempfile.mkdtemp(".spool", f"{output.name}.", output.parent)
            return output, Path(spool).absolute()
        names = _default_names(program)
        while True:
            name = next(names)
            with suppress(ClaimedError, FileExistsError):
                claim(name)
                os.mkdir(f"{name}.spool", mode=0o700)
                if not os.path.lexists(name):
                    return name, Path(f"{name}.spool").absolute()
                os.rmdir(f"{name}.spool")
    except OSError as error:
        folder = output.parent if output else "the current folder"
        raise TraceError(
            f"cannot write in {folder}: {error.strerror}; choose another place with -o"
        ) from error


def _loadable(libraries: list[Path], links: ExitStack) -> list[Path]:
    """LD_PRELOAD cannot quote a space or a colon, so such paths go through links."""
    if not any(re.search(r"[\s:]", str(library)) for library in libraries):
        return libraries
    folder = Path(links.enter_context(tempfile.TemporaryDirectory(prefix="hazard-trace-")))
    for library in libraries:
        (folder / library.name).symlink_to(library)
    return [folder / library.name for library in libraries]
