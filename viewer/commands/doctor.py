import click

from ...tracer.launch.simulation import STANDINS
from ..console.terminal import show, terminal_progress
from ..exit_codes import CLEAN, HAZARDS, INCONCLUSIVE
from .recording import require_linux, simulate_option


@click.command()
@click.argument("program", required=False)
@click.option(
    "--self-test",
    is_flag=True,
    help="Check the ordering rules on this machine's GPUs, or without one on a stand-in.",
)
@simulate_option(STANDINS, "Run the self-test on this stand-in runtime.")
@click.option(
    "--rule",
    "rules",
    metavar="NAME",
    multiple=True,
    help="Test only this rule, such as legacy-stream. May be repeated.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 86400),
    default=30,
    help="How long a driver, the program's ggml or one program of the self-test may take."
    " Default 30.",
)
def doctor(
    program: str | None, self_test: bool, simulate: str | None, rules: tuple[str, ...], timeout: int
) -> int:
    """Say what can be recorded of PROGRAM, how to build it for more, and which GPUs are here.

    PROGRAM is a program or a shared library. It is not started, but its ggml is loaded into a
    child process, to ask whether a GPU computes straight from pinned host memory.

    --self-test records a racy and a fixed program for each ordering rule of CUDA and HIP, watches
    what the driver does, and prints a table to paste into a report. It exits 0 if all is as the
    rules say, 1 if not, and 3 if it could not tell.

    \b
    Example:
      hazard-trace doctor build/bin/llama-server
      hazard-trace doctor --self-test
    """
    require_linux()
    if not self_test and (simulate or rules):
        raise click.UsageError("--simulate and --rule need --self-test.")
    if program is not None or not self_test:
        _diagnose(program, timeout)
    return _self_test(simulate, rules, timeout, program is not None) if self_test else CLEAN


def _diagnose(program: str | None, timeout: int) -> None:
    from ...tracer.doctor.diagnosis import Diagnosis
    from ..reports.doctor import render_diagnosis

    show(render_diagnosis(Diagnosis(program, timeout)))


def _self_test(standin: str | None, rules: tuple[str, ...], timeout: int, follows: bool) -> int:
    from ..reports.self_test import render_self_test
    from ..workflows.self_test.results import Outcome
    from ..workflows.self_test.runner import run_self_test

    with terminal_progress() as progress:
        test = run_self_test(standin, rules, timeout, progress)
    show("\n" * follows + render_self_test(test))
    return {Outcome.PASSED: CLEAN, Outcome.FAILED: HAZARDS}.get(test.outcome, INCONCLUSIVE)
