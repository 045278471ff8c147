"""Talks to the llama-server that is being traced, and to nothing else."""

import http.client
import json
import select
import socket
import ssl
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import WorkloadError
from ...process_tree import Listener
from ..workload import INTERRUPTED
from .options import API_PREFIX, CERTIFICATE, ServerOptions

_POLL_SECONDS = 0.05


class Reply(NamedTuple):
    status: int
    body: Any
    """None unless it is JSON."""


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(str(self._path))


class LlamaClient:
    """Uses http.client directly, which knows no proxy and follows no redirect."""

    def __init__(self, listener: Listener, timeout: float, interrupted: threading.Event) -> None:
        self.options = ServerOptions(listener.pid)
        self._listener = listener
        self._timeout = timeout
        self._interrupted = interrupted
        self._prefix = self.options.get(API_PREFIX)
        self._keys = self.options.keys()

    def request(self, path: str, body: object = None, timeout: float | None = None) -> Reply:
        reply = self._send(path, body, timeout or self._timeout)
        while reply.status == http.HTTPStatus.UNAUTHORIZED and len(self._keys) > 1:
            self._keys = self._keys[1:]
            reply = self._send(path, body, timeout or self._timeout)
        return reply

    def call(self, path: str, body: object = None) -> Any:
        return expect_success(path, self.request(path, body))

    def _send(self, path: str, body: object, timeout: float) -> Reply:
        headers = {"Content-Type": b"application/json"}
        if self._keys:
            headers["Authorization"] = f"Bearer {self._keys[0]}".encode(errors="surrogateescape")
        connection = self._connect(timeout)
        try:
            payload = None if body is None else json.dumps(body)
            connection.request(
                "GET" if body is None else "POST", self._prefix + path, payload, headers
            )
            self._await_answer(connection.sock, timeout)
            response = connection.getresponse()
            return Reply(response.status, _parse(response.read()))
        except TimeoutError as error:
            raise WorkloadError(
                f"{path} got no answer in {timeout:g} s; --timeout allows it longer"
            ) from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            # The error's own text could hold the key.
            raise WorkloadError(f"{path} got no answer ({type(error).__name__})") from error
        finally:
            connection.close()

    def _await_answer(self, channel: socket.socket, timeout: float) -> None:
        """A llama-server that is told to stop waits for its clients, and answers none of them."""
        deadline = time.monotonic() + timeout
        while not select.select([channel], [], [], _POLL_SECONDS)[0]:
            if self._interrupted.is_set():
                raise WorkloadError(INTERRUPTED)
            if time.monotonic() > deadline:
                raise TimeoutError

    def _connect(self, timeout: float) -> http.client.HTTPConnection:
        pid, host, port, _ = self._listener
        if port is None:
            return _UnixConnection(Path(f"/proc/{pid}/cwd", host), timeout)
        if not self.options.get(CERTIFICATE):
            return http.client.HTTPConnection(host, port, timeout=timeout)
        # The kernel has told us whose socket this is, which is more than a certificate would.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return http.client.HTTPSConnection(host, port, timeout=timeout, context=context)


def expect_success(path: str, reply: Reply) -> Any:
    """The server's own message is left to its log: it may quote a prompt or an answer."""
    if reply.status != http.HTTPStatus.OK:
        raise WorkloadError(
            f"{path} answered {reply.status}; see the server's log, or use --ready and --drive"
        )
    return reply.body


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data.decode(errors="replace"))
    except ValueError:
        return None
