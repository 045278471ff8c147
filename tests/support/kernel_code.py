"""Records tests/programs/kernel_code with `env`, and collects inside the test's process.

That takes a tenth of the time of a `run`, and lets a test edit the spool in between.
"""

import os
import subprocess

from .in_process import invoke, output_of
from .tool import Recording, report_of

STANDIN = ("--simulate", "cuda", "--devices", 2)


def spool_of(command, spool, *options, **variables):
    lines = output_of("env", spool, *options).splitlines()
    chosen = os.environ | dict(line.split("=", 1) for line in lines) | variables
    subprocess.run(list(map(str, command)), env=chosen, stdin=subprocess.DEVNULL, check=True)
    return spool


def collected(spool, *options):
    trace = spool.with_suffix(".db")
    result = invoke("collect", spool, "-o", trace, *options)
    assert result.returncode == 0, result.stderr
    checked = invoke("check", trace)
    return Recording(trace, checked.returncode, checked.stdout, checked.stderr, report_of(trace))


def assert_clean_with_kernels(recording):
    recording.assert_clean()
    assert recording.query("SELECT 1 FROM access_log WHERE operation = 'kernel_launch'")
