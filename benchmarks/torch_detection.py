"""Compares hazard-trace with PyTorch's sanitizer: python benchmarks/torch_detection.py [GROUP...]

Both check tests/programs/torch_cases on the stand-in. A race counts for hazard-trace only if a
finding is certain and names the racing lines, and for the peer if it reports any race. Exits 1 if
hazard-trace fails a correct program, or misses a race that the peer catches.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.torch_builds import NEWEST
from support.torch_cases import GROUPS, CasesRun, TorchCase, cases_in, run_cases


class Score(NamedTuple):
    caught: set[str]
    false_alarms: set[str]
    failed_to_run: set[str]


def score(
    groups: list[str],
    catches: Callable[[CasesRun, TorchCase], bool],
    alarms: Callable[[CasesRun, TorchCase], bool],
    *options: str,
    **environment: str,
) -> Score:
    with tempfile.TemporaryDirectory() as folder:
        racy, fixed = (
            run_cases(Path(folder, variant), NEWEST, [variant, *groups], *options, env=environment)
            for variant in ("racy", "fixed")
        )
    if all(outcome.error for outcome in fixed.outcomes.values()):
        sys.exit(f"No case ran: {next(iter(fixed.outcomes.values())).error}")
    cases = list(cases_in(groups))
    false_alarms = {case.name for case in cases if alarms(fixed, case)}
    return Score(
        {case.name for case in cases if case.is_pair and catches(racy, case)},
        false_alarms,
        {name for name, outcome in fixed.outcomes.items() if outcome.error} - false_alarms,
    )


def names_the_race(run: CasesRun, case: TorchCase) -> bool:
    return bool(run.findings_of(case))


def fails_the_gate(run: CasesRun, case: TorchCase) -> bool:
    return any(finding["fails"] for finding in run.outcomes[case.name].findings)


def peer_raises(run: CasesRun, case: TorchCase) -> bool:
    return "CUDASanitizerErrors" in (run.outcomes[case.name].error or "")


def print_row(title: str, cases: list[TorchCase], ours: Score, peer: Score) -> None:
    names = {case.name for case in cases}
    races = [sum(case.is_pair for case in cases), *(len(s.caught & names) for s in (ours, peer))]
    correct = [len(cases), *(len(s.false_alarms & names) for s in (ours, peer))]
    print(f"| {' | '.join(map(str, [title, *races, *correct]))} |")


def main(groups: list[str]) -> None:
    ours = score(groups, names_the_race, fails_the_gate)
    peer = score(groups, peer_raises, peer_raises, "--no-torch", WITH_PEER="1")
    print("| Cases | Races | We catch | It catches | Correct | We flag | It flags |")
    print("|---|---|---|---|---|---|---|")
    for group in groups:
        print_row(group, list(cases_in([group])), ours, peer)
    print_row("all", list(cases_in(groups)), ours, peer)
    races = {case.name for case in cases_in(groups) if case.is_pair}
    for title, names in {
        "We miss": races - ours.caught,
        "Only the peer catches": peer.caught - ours.caught,
        "We flag": ours.false_alarms,
        "The peer flags": peer.false_alarms,
        "These fail to run with us": ours.failed_to_run,
        "These fail to run with the peer": peer.failed_to_run,
    }.items():
        print(f"{title}: {', '.join(sorted(names)) or 'none'}")
    sys.exit(bool(ours.false_alarms or ours.failed_to_run or peer.caught - ours.caught))


if __name__ == "__main__":
    main(sys.argv[1:] or GROUPS)
