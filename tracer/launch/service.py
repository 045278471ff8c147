"""Sets a folder up to record programs that something else starts: a service, a container.

The manual's recipes were checked with systemd's parser, Docker's client and a chroot, but never
under a running manager.
"""

import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import TraceError
from ..spool.manifest import Limits, Manifest, new_run
from ..trace.events import Simulation
from .environment import recorder_libraries, recorder_variables
from .simulation import begin_notes

_LIBRARY_FOLDER = "lib"
_SILENCE = (
    "no process recorded anything: check that the program got the variables, can write to this "
    "folder, and uses ggml, CUDA or HIP"
)
# A shell, systemd and Docker each read quotes and spaces their own way, and the loader splits its
# lists at spaces and colons. So a value holds only what all four take literally.
_LITERAL = re.compile(r"[\w@+=,./-]+")


def prepare_service(
    directory: Path,
    limits: Limits,
    simulation: Simulation | None = None,
    mounted_at: Path | None = None,
) -> dict[str, str]:
    """Makes the spool, and returns the program's variables. They name no file outside it."""
    seen = _as_the_program_sees_it(directory, mounted_at)
    loaded = recorder_libraries(simulation)
    try:
        spool = prepare_spool(directory, simulation)
        _copy_libraries([path for paths in loaded.values() for path in paths], spool)
    except OSError as error:
        raise TraceError(
            f"cannot make a spool in {directory}: {error.strerror}; name another folder"
        ) from error
    variables = {
        name: ":".join(str(seen / _LIBRARY_FOLDER / path.name) for path in paths)
        for name, paths in loaded.items()
    }
    variables |= recorder_variables(seen, limits, simulation)
    # Without the home directory the recorder takes its program's.
    if not _LITERAL.fullmatch(variables["HAZARD_TRACE_HOME"]):
        del variables["HAZARD_TRACE_HOME"]
    return {name: value for name, value in variables.items() if value}


def _as_the_program_sees_it(directory: Path, mounted_at: Path | None) -> Path:
    """The spool's path in the variables. Links stay, so one can replace an unusable path."""
    if mounted_at is not None and not mounted_at.is_absolute():
        raise TraceError("--mounted-at takes an absolute path, such as /trace")
    seen = mounted_at or directory.absolute()
    if not _LITERAL.fullmatch(str(seen)):
        raise TraceError(
            f"LD_PRELOAD and environment files cannot hold the path {seen}; choose one of letters, "
            "digits and @+=,._- or name a symbolic link to the folder that has such a path"
        )
    return seen


def prepare_spool(directory: Path, simulation: Simulation | None) -> Path:
    """Makes the folder a spool. What earlier programs left in it stays."""
    spool = directory.absolute()
    spool.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = set(os.listdir(spool))
    segments = {name for name in names if name.endswith(".segment")}
    if Manifest.is_in(spool):
        manifest = Manifest.load(spool)
        if manifest.launched:
            raise TraceError(f"{spool} is the spool of a `run`; name another folder")
        if segments and manifest.run.simulation != simulation:
            raise TraceError(
                f"{directory} holds a recording with other simulation options; name another folder"
            )
    elif names - segments - {"lost+found"}:
        raise TraceError(f"{spool} holds other files; name a new or empty folder")
    else:
        manifest = Manifest(new_run(), _SILENCE, launched=False)
    manifest.run = replace(manifest.run, simulation=simulation)
    manifest.save(spool)
    spool.chmod(0o700)
    if simulation and not segments:
        begin_notes(simulation, spool)
    return spool


def _copy_libraries(libraries: list[Path], spool: Path) -> None:
    """Copies them in by renaming, since writing into an old copy would crash a running program."""
    if os.statvfs(spool).f_flag & os.ST_NOEXEC:
        raise TraceError(f"{spool} is mounted noexec, so no library loads from it; choose another")
    folder = spool / _LIBRARY_FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    for library in libraries:
        descriptor, draft = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as copy, library.open("rb") as original:
                shutil.copyfileobj(original, copy)
                copy.flush()
                with suppress(PermissionError):  # Root may be preparing it for a service's user.
                    os.fchown(descriptor, spool.stat().st_uid, -1)
                os.fsync(descriptor)
            os.replace(draft, folder / library.name)
        finally:
            Path(draft).unlink(missing_ok=True)
