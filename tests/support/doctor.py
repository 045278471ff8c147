"""Runs `doctor` as a user would, and reads its rows."""

import re
import subprocess
import sys

from llama_builds import cache_directory, filled_once
from support.tool import tool

BINDINGS = ["cuda-bindings==13.5.1", "hip-python==10.0.0.0.1.2"]
OLDEST_BINDINGS = ["cuda-bindings==12.9.4", "hip-python==6.4.4.555.40"]


def run_doctor(*arguments, **settings):
    return tool("doctor", *arguments, **settings)


def doctor(*arguments, **settings):
    """Each label's text on one line, and the last paragraph as "Verdict"."""
    result = run_doctor(*arguments, **settings)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    assert "\x1b" not in result.stdout
    table, _, verdict = result.stdout.rpartition("\n\n")
    rows = {"Verdict": verdict.strip()}
    for label, text in re.findall(r"^(\S.{11})(.*(?:\n .*)*)", table, re.MULTILINE):
        rows[label.strip()] = " ".join(f"{rows.get(label.strip(), '')} {text}".split())
    return rows


def fetch_bindings(releases=BINDINGS):
    """A folder for PYTHONPATH with the real cuda-python and hip-python."""
    folder = cache_directory() / "-".join([*releases, sys.implementation.cache_tag])
    with filled_once(folder) as is_new:
        if is_new:
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
            subprocess.run([*install, *releases], check=True)
    return folder
