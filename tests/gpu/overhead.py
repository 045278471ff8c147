"""The step that times calls with the recorder and without. It reports, and sets no limit."""

from collections.abc import Callable
from pathlib import Path

from harness import Pairs, Result
from preloaded import Command, output_of

from .pairs import built
from .recording import open_target
from .target import Target

Times = dict[str, float]


def compare(target: Target, command: Command, parse: Callable[[str], Times], rounds: int) -> None:
    """`parse` reads microseconds, by name, from the command's output."""
    times: dict[bool, list[Times]] = {False: [], True: []}
    for number in range(rounds):
        # Which goes first alternates, so that a drift favours neither.
        for recorded in (False, True) if number % 2 == 0 else (True, False):
            times[recorded].append(parse(output_of(command, target.standin, Path.cwd(), recorded)))
    for what in times[False][0]:
        turns = zip(times[False], times[True], strict=True)
        pairs = Pairs([(untraced[what], recorded[what]) for untraced, recorded in turns])
        note = f"{pairs.measured:,.2f} us recorded, {pairs.baseline:,.2f} us untraced"
        print(Result(what, pairs.ratios, note=note).describe())


def _call_times(output: str) -> Times:
    rows = (line.split("\t") for line in output.splitlines() if "\t" in line)
    return {what: float(time) for what, time in rows}


if __name__ == "__main__":
    program = built("shared", "driver")[0]
    print(f"Wall-clock time in the program `{program}`")
    compare(open_target(), [f"./{program}", "call-times"], _call_times, rounds=3)
