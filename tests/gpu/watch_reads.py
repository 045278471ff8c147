"""The step that runs pairs with their pages protected under the driver."""

import platform
import sys

from .pair_list import EARLY_READ, KERNEL_READS_PINNED, STAGING
from .pairs import built, racy_and_fixed, run_cases
from .recording import open_target
from .steps import skip


def main() -> int:
    if platform.machine() != "x86_64":
        skip("--watch-reads needs x86-64")
    program, target = built("shared", "driver")[0], open_target()
    cases = racy_and_fixed(program, [EARLY_READ, STAGING, KERNEL_READS_PINNED], "--watch-reads")
    if target.runtime == "hip" and not target.standin:
        print("On ROCm pinned pages are not protected, so an early read is a gap and no finding.")
        cases = [case._replace(allow_gap=("unguarded",)) for case in cases]
        cases = [case for case in cases if case.fixed or case.pair != EARLY_READ]
    return run_cases(target, cases)


if __name__ == "__main__":
    sys.exit(main())
