"""Calls a function in another process, because drivers and backends can crash or hang."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, cast

from ..trace.events import describe_exit

T = TypeVar("T")


@dataclass(frozen=True)
class NoAnswer:
    reason: str


def ask(question: Callable[..., T], *arguments: object, timeout: float) -> T | NoAnswer:
    """Returns what `question` returns in a child, or why it did not."""
    # -P keeps the current folder's modules out.
    command = [sys.executable, "-P", "-c", f"from {__name__} import answer; answer()"]
    request = pickle.dumps((question, arguments))
    # A pipe would stay open in whatever process a driver has left behind.
    with tempfile.TemporaryFile() as reply, tempfile.TemporaryFile() as log:
        try:
            child = subprocess.run(
                command, input=request, stdout=reply, stderr=log, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return NoAnswer(f"it gave no answer in {timeout:g} s (--timeout allows more)")
        reply.seek(0)
        if child.returncode == 0 and (data := reply.read()):
            return cast(T | NoAnswer, pickle.loads(data))
        log.seek(0)
        lines = log.read().decode(errors="replace").strip().splitlines()
    last_words = f": {lines[-1]}" if lines else ""
    return NoAnswer(f"the process that asked {describe_exit(child.returncode)}{last_words}")


def answer() -> None:
    """The child's side of `ask`."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with os.fdopen(os.dup(1), "wb") as channel:
        os.dup2(2, 1)  # Libraries print as they load.
        try:
            question, arguments = pickle.load(sys.stdin.buffer)
            reply = question(*arguments)
        except Exception as error:
            reply = NoAnswer(str(error) or type(error).__name__)
        pickle.dump(reply, channel)
    os._exit(0)  # A library's destructors could still crash or hang.
