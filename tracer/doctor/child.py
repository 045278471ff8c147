"""Asks a question in another process, because drivers and backends can crash or hang."""

import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from ..trace.events import describe_exit


@dataclass(frozen=True)
class NoAnswer:
    reason: str


def ask(question: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
    """Returns what `question` returns, or NoAnswer. Arguments and answer travel as JSON."""
    request = json.dumps([question.__module__, question.__name__, arguments])
    # -P keeps the current folder's modules out.
    command = [sys.executable, "-P", "-m", __name__, request]
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as log:
        try:
            child = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=answer, stderr=log, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return NoAnswer(f"it gave no answer in {timeout:g} s (--timeout allows more)")
        if child.returncode != 0 or not (text := _content(answer)):
            last_words = "".join(f": {line}" for line in _content(log).splitlines()[-1:])
            return NoAnswer(f"the process that asked {describe_exit(child.returncode)}{last_words}")
    reply = json.loads(text)
    return NoAnswer(reply["reason"]) if "reason" in reply else reply["answer"]


def _content(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace").strip()


def answer_request(request: str) -> None:
    module, function, arguments = json.loads(request)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with os.fdopen(os.dup(1), "w") as channel:
        os.dup2(2, 1)  # Libraries print as they load.
        try:
            reply = {"answer": getattr(importlib.import_module(module), function)(*arguments)}
        except Exception as error:
            reply = {"reason": str(error) or type(error).__name__}
        json.dump(reply, channel)
    os._exit(0)  # A library's destructors could still crash or hang.


if __name__ == "__main__":
    answer_request(sys.argv[1])
