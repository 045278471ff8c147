"""How a workload finds the program's sockets, and learns that it is ready."""

import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hazard_trace.tracer.process_tree import Listener, find_listeners
from hazard_trace.tracer.workloads.drive import _is_ready


def test_only_sockets_that_listen_are_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server("my server.sock", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX) as bound,
    ):
        bound.bind("bound.sock")
        found, port = find_listeners(os.getpid()), tcp.getsockname()[1]

    assert Listener(os.getpid(), "127.0.0.1", port) in found
    assert [one.host for one in found if one.port is None] == ["my server.sock"]


class Redirecting(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response({"/health?key": 200, "/": 302, "/loop": 302}.get(self.path, 503))
        self.send_header("Location", "health?key" if self.path == "/" else self.path)
        self.end_headers()


@pytest.mark.parametrize(
    ("path", "is_ready"), [("/health?key", True), ("", True), ("/health", False), ("/loop", False)]
)
def test_a_url_is_ready_when_it_leads_to_200(path, is_ready):
    with HTTPServer(("127.0.0.1", 0), Redirecting) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert _is_ready(f"http://127.0.0.1:{server.server_port}{path}") == is_ready
        finally:
            server.shutdown()
