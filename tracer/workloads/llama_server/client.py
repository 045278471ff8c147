"""Talks to the llama-server that is being traced. http.client knows no proxy and no redirect."""

import json
import os
import select
import socket
import ssl
import threading
import time
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple

from ...errors import WorkloadError
from ...process_tree import Listener
from ..workload import INTERRUPTED, POLL_SECONDS
from .options import API_PREFIX, CERTIFICATE, ServerOptions


class Reply(NamedTuple):
    path: str
    status: int
    data: bytes

    def json(self) -> Any:
        """The body of a success. An error's is left to the server's log: it may quote a prompt."""
        if self.status != HTTPStatus.OK:
            raise WorkloadError(
                f"{self.path} answered {self.status}; "
                "see the server's log, or use --ready and --drive"
            )
        return json.loads(self.data.decode(errors="replace"))


class LlamaClient:
    def __init__(self, listener: Listener, timeout: float, interrupted: threading.Event) -> None:
        self.options = ServerOptions(listener.pid)
        self._listener = listener
        self._timeout = timeout
        self._interrupted = interrupted
        self._keys = self.options.keys()

    def request(self, path: str, body: object = None, timeout: float | None = None) -> Reply:
        """Tries each of the candidate keys until the server takes one."""
        timeout = timeout or self._timeout
        try:
            reply = self._send(path, body, timeout)
            while reply.status == HTTPStatus.UNAUTHORIZED and len(self._keys) > 1:
                self._keys = self._keys[1:]
                reply = self._send(path, body, timeout)
            return reply
        except TimeoutError as error:
            raise WorkloadError(
                f"{path} got no answer in {timeout:g} s; --timeout allows it longer"
            ) from error
        except (OSError, ValueError, HTTPException) as error:
            # The error's own text could hold the key.
            raise WorkloadError(f"{path} got no answer ({type(error).__name__})") from error

    def _send(self, path: str, body: object, timeout: float) -> Reply:
        headers = {"Content-Type": b"application/json"}
        if self._keys:
            headers["Authorization"] = f"Bearer {self._keys[0]}".encode(errors="surrogateescape")
        method, payload = ("GET", None) if body is None else ("POST", json.dumps(body))
        with closing(self._connect(timeout)) as connection:
            connection.request(method, self.options.get(API_PREFIX) + path, payload, headers)
            deadline = time.monotonic() + timeout
            # A llama-server that is told to stop waits for its clients, and answers none of them.
            while not select.select([connection.sock], [], [], POLL_SECONDS)[0]:
                if self._interrupted.is_set():
                    raise WorkloadError(INTERRUPTED)
                if time.monotonic() > deadline:
                    raise TimeoutError
            response = connection.getresponse()
            return Reply(path, response.status, response.read())

    def _connect(self, timeout: float) -> HTTPConnection:
        pid, host, port = self._listener
        if port is None:
            connection = HTTPConnection("localhost")
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeout)
            connection.sock.connect(os.path.join(f"/proc/{pid}/cwd", host))
            return connection
        if not self.options.get(CERTIFICATE):
            return HTTPConnection(host, port, timeout=timeout)
        # The kernel has told us whose socket this is, which is more than a certificate would.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return HTTPSConnection(host, port, timeout=timeout, context=context)
