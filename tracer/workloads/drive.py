"""The workload of `--ready` and `--drive`, which runs the user's own command."""

import signal
import string
import subprocess
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit

from ..errors import WorkloadError
from ..process_tree import descendants, find_listeners, send_signal
from ..spool.segments import list_segments
from ..trace.events import Gap, GapKind, describe_exit
from .workload import POLL_SECONDS, PROBE_SECONDS, Server, Workload

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}


@dataclass
class Drive(Workload):
    """Waits until a URL answers 200, then runs a shell command."""

    name = "drive"
    ready_url: str
    command: str
    timeout: float
    output: tuple[Path, ...] = ()
    """Files for the command's standard output and error, in place of our own."""

    def run(self, server: Server) -> None:
        goal = "the --ready URL answered 200"
        server.wait_until(goal, lambda: _is_ready(self.ready_url), self.timeout)
        recorded = _bytes_recorded(server)
        self._run_command(server)
        self._check_port(server)
        if recorded and _bytes_recorded(server) == recorded:
            detail = "the --drive command gave the program no work"
            server.gaps.append(Gap(GapKind.WORKLOAD, detail))

    def _check_port(self, server: Server) -> None:
        """Fails if another server has answered: this one would look clean for doing nothing."""
        url = urlsplit(self.ready_url)
        ports = {listener.port for listener in find_listeners(server.pid) if listener.port}
        if url.port and ports and url.port not in ports and url.hostname in _THIS_MACHINE:
            raise WorkloadError(
                f"the program listens on port {min(ports)} and another process answered on "
                f"{url.port}; give --ready the program's own port"
            )

    def _run_command(self, server: Server) -> None:
        server.progress.say("running the --drive command")
        with ExitStack() as files:
            out, err = [files.enter_context(one.open("wb")) for one in self.output] or (None, None)
            driver = subprocess.Popen(
                self.command, shell=True, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        while driver.poll() is None:
            if server.interrupted.wait(POLL_SECONDS):
                send_signal(descendants(driver.pid), signal.SIGKILL)
                driver.wait()
        if driver.returncode != 0:
            raise WorkloadError(f"the --drive command {describe_exit(driver.returncode)}")


def _is_ready(address: str, redirects: int = 10) -> bool:
    """Whether the URL leads to a 200. No proxy is used, whatever the environment says."""
    try:
        url = urlsplit(address)
        with closing(_CONNECTIONS[url.scheme](url.netloc, timeout=PROBE_SECONDS)) as connection:
            connection.request("GET", (url.path or "/") + (url.query and f"?{url.query}"))
            response: HTTPResponse = connection.getresponse()
        if 300 <= response.status < 400 and redirects:
            target = quote(response.getheader("Location", ""), string.punctuation, "latin-1")
            return _is_ready(urljoin(address, target), redirects - 1)
        return response.status == HTTPStatus.OK
    except (OSError, ValueError, KeyError, HTTPException):
        return False


def _bytes_recorded(server: Server) -> int:
    return sum(one.used for process in list_segments(server.spool).processes for one in process)
