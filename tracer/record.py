"""Records one run of a program into a trace."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path

from .collect import check_destination, collect
from .errors import LaunchError, TraceError
from .events import Run, Simulation
from .libraries import native_library
from .linkage import explain_silence
from .manifest import Manifest
from .privacy import home_directory, public_command, public_environment
from .process_tree import environment_of
from .progress import SILENT, Progress
from .setting import Setting
from .simulation import begin_notes, simulator_environment, simulator_libraries
from .supervisor import supervise
from .workload import Workload


def record(
    command: Sequence[str],
    output: Path | None = None,
    simulation: Simulation | None = None,
    workload: Workload | None = None,
    progress: Progress = SILENT,
    setting: Setting | None = None,
) -> Path:
    """Runs `command` to its end and returns the trace's path. Call it on the main thread."""
    setting = setting or Setting()
    program = _find_program(command[0])
    simulator = simulator_libraries(simulation)
    libraries = [native_library("recorder"), *simulator.preload]
    if output is not None:
        check_destination(output)
    output, spool = _make_spool(output, command[0])
    manifest = Manifest(_describe_run(command, simulation, workload), explain_silence(program))
    try:
        manifest.save(spool)
        if simulation:
            begin_notes(simulation, spool)
        with _preloadable(libraries) as preload, _preloadable(simulator.audit) as audit:
            environment = _environment(preload, audit, spool, simulation) | setting.environment
            outcome = supervise(program, command, environment, workload, progress, setting.streams)
    except LaunchError:
        shutil.rmtree(spool)
        raise
    manifest.pid, manifest.gaps = outcome.pid, [*outcome.gaps, *setting.gaps]
    manifest.run = replace(
        manifest.run,
        exit_status=outcome.exit_status,
        told_to_stop=outcome.told_to_stop,
        workload_failure=outcome.workload_failure,
    )
    _collect_or_keep(spool, output, manifest, progress)
    return output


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
    """The spool sits beside the trace. Making it also claims a default name against other runs."""
    try:
        if output is not None:
            spool = tempfile.mkdtemp(".spool", f"{output.name}.", output.parent)
            return output, Path(spool).absolute()
        names = _default_names(program)
        while True:
            name = next(names)
            with suppress(FileExistsError):
                os.mkdir(f"{name}.spool", mode=0o700)
                if not name.exists():
                    return name, Path(f"{name}.spool").absolute()
                os.rmdir(f"{name}.spool")
    except OSError as error:
        folder = output.parent if output else "the current folder"
        raise TraceError(
            f"cannot write in {folder}: {error.strerror}; choose another place with -o"
        ) from error


def _describe_run(
    command: Sequence[str], simulation: Simulation | None, workload: Workload | None
) -> Run:
    return Run(
        version=version("hazard-trace"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=public_command(command),
        environment=public_environment(os.environ),
        simulation=simulation,
        workload=workload.name if workload else None,
    )


@contextmanager
def _preloadable(libraries: list[Path]) -> Iterator[list[Path]]:
    """LD_PRELOAD cannot quote a space or a colon, so such paths go through links."""
    if not any(re.search(r"[\s:]", str(library)) for library in libraries):
        yield libraries
        return
    with tempfile.TemporaryDirectory(prefix="hazard-trace-") as folder:
        links = [Path(folder, library.name) for library in libraries]
        for link, library in zip(links, libraries, strict=True):
            link.symlink_to(library)
        yield links


def _environment(
    preload: list[Path], audit: list[Path], spool: Path, simulation: Simulation | None
) -> dict[str, str]:
    environment = dict(os.environ)
    # Python sets this for itself in the C locale.
    if "LC_CTYPE" not in environment_of(os.getpid()):
        environment.pop("LC_CTYPE", None)
    for variable, ours in (("LD_PRELOAD", preload), ("LD_AUDIT", audit)):
        # The user's own come first: a sanitizer's runtime insists on it.
        if libraries := ":".join(filter(None, [environment.get(variable), *map(str, ours)])):
            environment[variable] = libraries
    environment["HAZARD_TRACE_SPOOL"] = str(spool)
    environment["HAZARD_TRACE_HOME"] = home_directory()
    if simulation:
        environment |= simulator_environment(simulation, spool)
    return environment


def _collect_or_keep(spool: Path, output: Path, manifest: Manifest, progress: Progress) -> None:
    with suppress(OSError):
        manifest.save(spool)
    try:
        collect(spool, output, manifest, progress)
    except (TraceError, KeyboardInterrupt) as error:
        recovery = shlex.join(["hazard-trace", "collect", str(spool), "-o", str(output)])
        reason = error if isinstance(error, TraceError) else "interrupted"
        raise TraceError(f"{reason}; the recording is kept, finish with: {recovery}") from error
    shutil.rmtree(spool, ignore_errors=True)
