"""The step in which `--wait-after` must cure a racy program: its verdict and its result."""

import sys

from .pair_list import STAGING
from .pairs import Case, built, show, try_case
from .recording import open_target
from .target import Target


def is_cured(target: Target, program: str) -> bool:
    racy = Case(program, STAGING, fixed=False)
    before = try_case(target, racy)
    show(racy, before)
    if before.faults or not before.recording:
        return False
    waiting = racy._replace(options=("--wait-after", before.recording.report.findings[0].id))
    after = try_case(target, waiting, must_be_clean=True)
    show(waiting, after)
    return not after.faults


def main() -> int:
    target = open_target()
    programs = built("driver", "shared", *([] if target.standin else ["static"]))
    cured = [is_cured(target, program) for program in programs]
    return int(not all(cured))


if __name__ == "__main__":
    sys.exit(main())
