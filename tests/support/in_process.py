"""Runs a command that only reads a trace inside the test's process, which saves its start."""

import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import pytest

from hazard_trace.viewer.cli import main


def invoke(*arguments):
    with (
        pytest.MonkeyPatch.context() as patch,
        redirect_stdout(StringIO()) as output,
        redirect_stderr(StringIO()) as errors,
        pytest.raises(SystemExit) as ending,
    ):
        patch.setattr(sys, "argv", ["hazard-trace", *map(str, arguments)])
        patch.setenv("COLUMNS", "110")
        main()
    return subprocess.CompletedProcess(
        arguments, ending.value.code, output.getvalue(), errors.getvalue()
    )


def output_of(*arguments):
    result = invoke(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def explain(trace, subject):
    """The explanation, with each run of white space as one blank."""
    return " ".join(output_of("explain", trace, subject).split())


def findings_of(trace):
    return json.loads(output_of("report", trace, "--format", "json"))["findings"]
