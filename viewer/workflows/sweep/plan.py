"""Turns the table into the configurations of one build, and each of those into a command."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ....sanitizer.gate.mistakes import suggest
from ....tracer.errors import HazardTraceError
from ....tracer.privacy import home_directory
from .build import LlamaBuild, NotOfferedError
from .table import EVERY_DEVICE, SCENARIOS, SERVER, USUAL_OPTIONS, Scenario


class PlannedRun(NamedTuple):
    """One configuration."""

    name: str
    scenario: Scenario
    device: str
    user_model: Path | None = None


class Invocation(NamedTuple):
    variables: list[str]
    """Each is `NAME=value`."""
    arguments: list[str]
    """Those of `hazard-trace run`."""

    def shell_line(self, gate_arguments: Sequence[str]) -> str:
        words = ["hazard-trace", "run", "--check", *gate_arguments, *self.arguments]
        return " ".join([*self.variables, *map(_quote, words)])


def plan_runs(build: LlamaBuild, models: Sequence[Path], only: Sequence[str]) -> list[PlannedRun]:
    """The table on each ggml GPU, then on the stand-ins, then with each of the user's models."""
    offered = set(EVERY_DEVICE.split()).union(*build.standins.values())
    pairs = [
        (one, device) for one in SCENARIOS for device in one.devices.split() if device in offered
    ]
    pairs += [
        (scenario, standin)
        for scenario, device in pairs
        for standin in build.standins.get(device, ())
        if not scenario.needs_results
    ]
    runs = [PlannedRun(f"{one.name}-{device}", one, device) for one, device in pairs]
    runs += [
        run._replace(name=f"{run.name}-model{number}", user_model=model)
        for number, model in enumerate(map(_checked_model, dict.fromkeys(models)), start=1)
        for run in runs
        if run.scenario.for_any_model
    ]
    for wanted in only:
        if not any(_is_named(run, wanted) for run in runs):
            hint = suggest(wanted, list(dict.fromkeys(one.name for one in SCENARIOS)))
            raise HazardTraceError(f"--only {wanted} names nothing that --list shows; {hint}")
    chosen = [run for run in runs if not only or any(_is_named(run, wanted) for wanted in only)]
    for model in models:
        if not any(run.user_model == model for run in chosen):
            names = ", ".join(dict.fromkeys(one.name for one in SCENARIOS if one.for_any_model))
            raise HazardTraceError(
                f"--only names nothing that runs {model}; -m adds to {names}, "
                "as configurations such as server-discrete-model1"
            )
    return chosen


def _is_named(run: PlannedRun, wanted: str) -> bool:
    return wanted in (run.scenario.name, run.device) or fnmatchcase(run.name, wanted)


def _checked_model(path: Path) -> Path:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
    elif not os.access(path, os.R_OK):
        problem = "cannot be read"
    else:
        with path.open("rb") as file:
            if file.read(4) == b"GGUF":
                return path
        problem = "is not in the GGUF format"
    raise HazardTraceError(f"{path} {problem}; give -m a model's .gguf file")


def invocation_of(
    run: PlannedRun, build: LlamaBuild, spell: Callable[[str], str], inputs: Mapping[str, Path]
) -> Invocation:
    """`spell` words an option for the build. Raises NotOfferedError."""
    scenario = run.scenario
    if scenario.program not in build.programs:
        raise NotOfferedError(f"the build has no {scenario.program}")
    options = re.split(r" (?=-)", f"{USUAL_OPTIONS[scenario.program]} {scenario.options}".strip())
    by_flag = {option.split()[0]: option for option in options}
    if run.user_model:
        del by_flag["-t"]  # It has the machine to itself.
    paths = {**inputs, "model": run.user_model or inputs.get(scenario.model, Path())}
    places = {name: as_argument(path) for name, path in paths.items()}
    words = " ".join(map(spell, by_flag.values())).split()
    recording = ["--simulate", run.device]
    recording += ["--devices", str(scenario.gpus)] if scenario.gpus > 1 else []
    recording += ["--exercise"] if scenario.program == SERVER else []
    program = [as_argument(build.programs[scenario.program]), *(x.format(**places) for x in words)]
    return Invocation(scenario.variables.split(), [*recording, "--", *program])


def as_argument(path: Path) -> str:
    """The path as it was given, but never to be taken for an option or looked up on PATH."""
    return f"./{path}" if len(path.parts) == 1 or str(path).startswith("-") else str(path)


def _quote(word: str) -> str:
    """Quotes for a shell. The home directory becomes `~`, so that a report does not name it."""
    for home in (home_directory(), os.path.expanduser("~")):
        if word.startswith(f"{home}/"):
            return "~/" + shlex.quote(word.removeprefix(f"{home}/"))
    return shlex.quote(word)
