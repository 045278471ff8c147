"""Writes format-2/ with the release of that format, 3a37d0a, in the way that make.py describes.

The files are a record of that release. A failing test is no reason to write them again.
"""

import os
import tempfile
from pathlib import Path

from pinning import leave_killed_spool, pin_spool, pin_trace, record

from support.bare import on_standin
from support.builds import compile_program
from support.released import FOLDER, FORMAT_2

RACES = ["refill", "two_streams"]
LOOP = ["ordered"] * 300


def main():
    program = Path("runtime").absolute()
    paths = f"-ffile-prefix-map={FOLDER}=.", f"-ffile-prefix-map={Path.cwd()}=."
    compile_program(FOLDER / "runtime.cpp", program, *paths, *on_standin(), "-ldl")

    record("folded", [program, *LOOP, *["refill"] * 300, "two_streams"], "--simulate", "cuda")
    pin_trace("folded", FORMAT_2)

    leave_killed_spool(program, [*LOOP, "await_input", *LOOP, *RACES], "SELECT 1 FROM folds")
    pin_spool("killed", FORMAT_2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="released-") as workplace:
        os.chdir(workplace)
        main()
