"""Writes format-2/ with the release of that format, 3a37d0a, in the way that make.py describes.

The files are a record of that release. A failing test is no reason to write them again.
"""

import lzma
import os
import tarfile
import tempfile
from pathlib import Path

from pinning import anonymous, leave_killed_spool, record, release, write_json

from support import released
from support.bare import on_standin
from support.builds import compile_program
from support.released import FOLDER, FORMAT_2

RACES = ["refill", "two_streams"]
LOOP = ["ordered"] * 300


def pin(name, trace):
    """The trace's own views, since only those unfold its loops."""
    pinned = {"views": released.stored_views_of(trace)}
    pinned["plain"] = released.results_of(trace, [], release)
    write_json(FORMAT_2 / f"expected/{name}.json", pinned)


def main():
    program = Path("runtime").absolute()
    paths = f"-ffile-prefix-map={FOLDER}=.", f"-ffile-prefix-map={Path.cwd()}=."
    compile_program(FOLDER / "runtime.cpp", program, *paths, *on_standin(), "-ldl")
    for folder in ("traces", "spools"):
        (FORMAT_2 / folder).mkdir(parents=True)

    record("folded", [program, *LOOP, *["refill"] * 300, "two_streams"], "--simulate", "cuda")
    (FORMAT_2 / "traces/folded.db.xz").write_bytes(lzma.compress(Path("folded.db").read_bytes()))
    pin("folded", Path("folded.db").absolute())

    leave_killed_spool(program, [*LOOP, "await_input", *LOOP, *RACES], "SELECT 1 FROM folds")
    with tarfile.open(FORMAT_2 / "spools/killed.tar.xz", "w:xz") as archive:
        archive.add("killed", filter=anonymous)
    folder = Path(tempfile.mkdtemp(dir=".")).absolute()
    pin("killed", released.collect_spool("killed", folder, release, FORMAT_2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="released-") as workplace:
        os.chdir(workplace)
        main()
