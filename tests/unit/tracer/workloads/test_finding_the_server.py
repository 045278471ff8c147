"""How a workload finds the program's sockets, and learns that it is ready."""

import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hazard_trace.tracer.process_tree import Listener, descendants, find_listeners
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


def test_a_unix_socket_with_an_odd_name_hides_no_listener(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as odd:
        odd.bind(b"\xff\rtwo words")

        assert Listener(os.getpid(), *tcp.getsockname()) in find_listeners(os.getpid())


def test_a_socket_that_a_child_inherits_is_found_once():
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[tcp.fileno()]),
    ):
        found, port = find_listeners(os.getpid()), tcp.getsockname()[1]

    assert [one.pid for one in found if one.port == port] == [os.getpid()]


def test_children_are_found_where_other_processes_cannot_be_read(monkeypatch):
    """As with /proc mounted hidepid=1."""
    real_open = open

    def open_own(path, *arguments, **options):
        if path == "/proc/1/stat":
            raise PermissionError
        return real_open(path, *arguments, **options)

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        monkeypatch.setattr("builtins.open", open_own)

        assert child.pid in descendants(os.getpid())


class Redirecting(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response({"/health?a%20key": 200, "/": 302, "/loop": 302}.get(self.path, 503))
        self.send_header("Location", "health?a key" if self.path == "/" else self.path)
        self.end_headers()


@pytest.mark.parametrize(
    ("path", "is_ready"),
    [("/health?a%20key", True), ("", True), ("/health", False), ("/loop", False)],
)
def test_a_url_is_ready_when_it_leads_to_200(path, is_ready):
    with HTTPServer(("127.0.0.1", 0), Redirecting) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert _is_ready(f"http://127.0.0.1:{server.server_port}{path}") == is_ready
        finally:
            server.shutdown()
