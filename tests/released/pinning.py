"""What the scripts of this folder share. They run in an empty folder, on a release."""

import json
import lzma
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from support import released
from support.bare import EXITED, segments_in
from support.released import FOLDER
from support.tool import TOOL, query, tool

VARIABLES = os.environ | {"HOME": sys.prefix}
"""A spool writes `~` for the home directory, so it names no folder of this machine."""


def record(name, command, *options, **settings):
    result = tool("run", "-o", f"{name}.db", *options, "--", *command, **settings)
    assert Path(f"{name}.db").is_file(), result.stderr


def wait_until(condition):
    while not condition():
        time.sleep(0.1)


def leave_killed_spool(program, steps, is_far_enough):
    """The spool "killed", of a `run` that is stopped once that query finds a row in its trace."""
    command = [TOOL, "run", "-o", "killed.db", "--", program, *steps]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=VARIABLES) as run:
        wait_until(lambda: Path("killed.db").exists() and query("killed.db", is_far_enough))
        (spool,) = Path().glob("killed.db.*.spool")
        run.send_signal(signal.SIGSTOP)
        run.stdin.close()
        wait_until(lambda: segments_in(spool)[-1].flags & EXITED)
        run.kill()
    Path("killed.db").unlink()
    for needless in ("ballast", "live.db-shm"):
        (spool / needless).unlink()
    spool.rename("killed")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


def pin_trace(name, folder):
    trace = Path(f"{name}.db").absolute()
    (folder / "traces").mkdir(parents=True, exist_ok=True)
    (folder / f"traces/{name}.db.xz").write_bytes(lzma.compress(trace.read_bytes()))
    _pin_results(name, trace, folder)


def pin_spool(name, folder):
    (folder / "spools").mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / f"spools/{name}.tar.xz", "w:xz") as archive:
        archive.add(name, filter=anonymous)
    workplace = Path(tempfile.mkdtemp(dir=".")).absolute()
    _pin_results(name, released.collect_spool(name, workplace, release, folder), folder)


def _pin_results(name, trace, folder):
    """With the trace's own views, since only those unfold its loops."""
    pinned = {"views": released.stored_views_of(trace)}
    pinned["plain"] = released.results_of(trace, [], release)
    write_json(folder / f"expected/{name}.json", pinned)


def release(*arguments):
    result = tool(*arguments, cwd=FOLDER)
    return result.returncode, result.stdout
