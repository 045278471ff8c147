"""A process that records one pair after another.

Recording needs a main thread, and never returns if the program is stuck in the kernel. The process
is kept between pairs because it has read the interpreter's symbols.
"""

import json
import select
import subprocess
import sys
from contextlib import suppress
from typing import Any

from ....tracer.trace.events import describe_exit

_SECONDS_AROUND_A_RUN = 10


class RunError(Exception):
    """A program did not get to its end."""

    def __init__(self, reason: str, hung: bool = False, old_driver: bool = False) -> None:
        super().__init__(reason, hung, old_driver)
        self.reason, self.hung, self.old_driver = reason, hung, old_driver


class Worker:
    def __init__(self, timeout: float) -> None:
        self._patience = timeout + _SECONDS_AROUND_A_RUN
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, standin: str | None, *arguments: str) -> Any:
        """Records the self-test's program, and returns what `recording.run_program` does."""
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(f"{json.dumps([standin, self._timeout, arguments])}\n".encode())
        if not select.select([process.stdout], [], [], self._patience)[0]:
            self.close()
            raise RunError("the program could not be stopped", hung=True)
        if not (line := process.stdout.readline()):
            self.close()
            raise RunError(f"the process that recorded it {describe_exit(process.returncode)}")
        reply = json.loads(line)
        if "error" in reply:
            raise RunError(*reply["error"])
        return reply["answer"]

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with process:
                process.kill()


def _start() -> "subprocess.Popen[bytes]":
    # -P keeps the current folder's modules out.
    command = [sys.executable, "-P", "-m", f"{__package__}.recording"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
