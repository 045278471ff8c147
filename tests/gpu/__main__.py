"""Plans and runs the steps of `make test-gpu`.

It describes the machine, installs this checkout, finds the GPUs and builds its programs. Then these
steps run on the first GPU of each runtime. One that lacks nvcc, hipcc or another tool is skipped.

    driver-api      Racy and fixed programs with real kernels, through the driver's API
    shared-runtime  The same through a shared runtime
    static-runtime  The same through a static cudart; CUDA only
    watch-reads     That --watch-reads catches an early read under the driver
    wait-after      That --wait-after cures a racy program
    self-test       doctor --self-test, which also uses a second GPU
    runtime-rules   Default streams, 2D and 3D transfers, registered memory, forked graphs and
                    kernel arguments
    overhead        The time of recorded calls, against untraced ones
    llama.cpp       That llama-server is clean, and llama-bench's time per token

A racy program must get its finding, and a fixed one must be clean and compute the right values.
`make` fails if a step fails or does not get to run, or if, outside a rehearsal, nothing ran on a
GPU. It takes these variables:

    LLAMA=FOLDER        A llama.cpp build for this GPU. Without it, that step is skipped
    MODEL=FILE          Its model. By default a tiny one is made
    SIMULATE=cuda       Rehearses on that stand-in, or on hip or hip-apu
    ONLY="STEP..."      Runs only these of the steps above
    TIME_LIMIT=SECONDS  For all steps together; 570 by default
    OUTPUT=FOLDER       For gpu-report.md, and the traces in test-gpu.work; build/gpu by default
    NVCC=PATH           The CUDA compiler. By default it is on PATH or under CUDA_HOME
    HIPCC=PATH          The HIP compiler. By default it is on PATH or under ROCM_PATH
    CXX=PATH            The host's compiler; c++ by default
    PYTHON=PATH         The interpreter; python3 by default

It needs no network after `make test`, or after `make wheelhouse`, whose build/wheelhouse can be
copied from another machine. It has run only on stand-ins: its PTX has only been assembled, and its
HIP programs built only with clang.
"""

import argparse
import os
import resource
import shutil
import signal
import sys
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .install import CHOSEN_PYTHON
from .places import REPOSITORY
from .report import Report, verdict_of
from .steps import Runner, Status, Step
from .target import TARGET_FILE


class Check(NamedTuple):
    name: str
    share: float
    module: str
    arguments: tuple[str, ...] = ()


# The cheap ones that tell most come first.
CHECKS = [
    Check("driver-api", 0.2, "pairs", ("driver",)),
    Check("shared-runtime", 0.2, "pairs", ("shared",)),
    Check("static-runtime", 0.2, "pairs", ("static",)),
    Check("watch-reads", 0.15, "watch_reads"),
    Check("wait-after", 0.1, "wait_after"),
    Check("self-test", 0.45, "self_test"),
    Check("runtime-rules", 0.2, "pairs", ("rules", "arguments")),
    Check("overhead", 0.15, "overhead"),
    Check("llama.cpp", 0.5, "llama"),
]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make test-gpu", description=__doc__)
    parser.add_argument("--simulate", choices=["cuda", "hip", "hip-apu"])
    parser.add_argument("--llama", type=existing_path)
    parser.add_argument("--model", type=existing_path)
    parser.add_argument("--only", type=check_names)
    parser.add_argument("--time-limit", type=int, default=570)
    parser.add_argument("--output", type=Path, default=Path("build/gpu"))
    options = parser.parse_args()
    if options.model and not options.llama:
        parser.error("MODEL needs LLAMA, the folder of a llama.cpp build")
    return options


def existing_path(text: str) -> Path:
    if not (path := Path(text).expanduser()).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path.absolute()


def check_names(text: str) -> list[str]:
    known = [check.name for check in CHECKS]
    if unknown := [name for name in text.split() if name not in known]:
        raise argparse.ArgumentTypeError(f"no step {unknown[0]}; choose from {' '.join(known)}")
    return text.split()


def module(python: str, name: str, *arguments: str | Path) -> list[str | Path]:
    return [python, "-P", "-m", f"{__package__}.{name}", *arguments]


def steps_on(folder: Path, python: str, options: argparse.Namespace) -> list[Step]:
    """The steps for the runtime that has this folder."""
    runtime = folder.name
    steps = [Step(f"{runtime} build", module(python, "build"), folder, 0.25)]
    for name, share, source, arguments in CHECKS:
        is_possible = (runtime, name) != ("hip", "static-runtime")
        if is_possible and name in (options.only or [name]):
            given = filter(None, [options.llama, options.model]) if source == "llama" else arguments
            command = module(python, source, *given)
            steps.append(Step(f"{runtime} {name}", command, folder, share, runs_on_gpu=True))
    return steps


def run_steps(runner: Runner, work: Path, options: argparse.Namespace) -> None:
    runner.run(
        Step("versions", module(sys.executable, "versions"), work, 0.08),
        install := Step("install", module(sys.executable, "install"), work, 0.6),
    )
    if install.status is not Status.PASSED:
        return
    python = (work / CHOSEN_PYTHON).read_text()
    runner.run(Step("GPUs", module(python, "find_gpus", options.simulate or ""), work, 0.15))
    folders = sorted(path.parent for path in work.glob(f"*/{TARGET_FILE}"))
    runner.run(*(step for folder in folders for step in steps_on(folder, python, options)))


class Console:
    """Prints each step once it has ended, with its output unless it passed."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def update(self, steps: list[Step]) -> None:
        for step in steps:
            if step.name not in self._shown and step.status not in (Status.NOT_RUN, Status.RUNNING):
                self._shown.add(step.name)
                print(f"{step.name:<20} {step.status:<11} {step.seconds:4.0f} s", flush=True)
                if step.status is not Status.PASSED and step.output:
                    print(textwrap.indent(step.output, "    "), flush=True)


def prepare_process() -> None:
    """The steps inherit this, and run in other folders."""
    search = os.environ.get("PYTHONPATH", "").split(":")
    os.environ["PYTHONPATH"] = ":".join(map(os.path.abspath, search))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def main() -> int:
    options = parse_options()
    prepare_process()
    output = options.output.absolute()
    work = output / "test-gpu.work"
    shutil.rmtree(work, ignore_errors=True)
    try:
        work.mkdir(parents=True)
    except OSError as error:
        sys.exit(f"cannot write in {output}: {error.strerror}; choose another with OUTPUT=FOLDER")
    places = {".": REPOSITORY, "WORK": work, "LLAMA": options.llama, "MODEL": options.model}
    given = {name: place for name, place in places.items() if place}
    report, console = Report(output / "gpu-report.md", options.simulate, given), Console()

    def on_change(steps: list[Step]) -> None:
        report.write(steps)
        console.update(steps)

    runner = Runner(options.time_limit, on_change)
    with suppress(KeyboardInterrupt):
        run_steps(runner, work, options)
    verdict = verdict_of(runner.steps, options.simulate)
    print(f"\nResult: {verdict.text}\nReport: {options.output / report.path.name}")
    return verdict.exit_code


if __name__ == "__main__":
    sys.exit(main())
