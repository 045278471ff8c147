"""ggml's real RPC backend, compiled against the newest build. Both its ends are recorded.

It runs over loopback. RPC's all-reduce between servers is not tested.
"""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from llama_builds import cache_directory, filled_once
from support import upstream
from support.builds import KNOWN_HARMLESS, get_build, with_library
from support.tool import TOOL, Recording, free_port, report_of

pytestmark = pytest.mark.upstream

HOST = "127.0.0.1"
TWO_GPUS = ("--simulate", "discrete", "--devices", "2")


class Programs(NamedTuple):
    library: Path
    server: Path
    download: Path


@pytest.fixture(scope="module")
def build():
    return get_build("newest")


@pytest.fixture(scope="module")
def rpc(build, tmp_path_factory):
    folder = cache_directory() / f"rpc-{upstream.RELEASE}"
    library, server = folder / "rpc.so", folder / "rpc-server"
    linked = ("-w", "-Wl,--no-as-needed", library)
    with filled_once(folder) as is_new:
        if is_new:
            folder.mkdir()
            sources = (upstream.SOURCE / "ggml/src/ggml-rpc").glob("*.cpp")
            backend = [one for one in sources if "apple" not in one.name]
            build.compile("register_rpc.cpp", library, "-w", "-shared", "-fPIC", *backend)
            build.compile(upstream.SOURCE / "tools/rpc/rpc-server.cpp", server, *linked)
    download = tmp_path_factory.mktemp("rpc") / "download"
    return Programs(library, server, build.compile("rpc_download.cpp", download, *linked))


class Server:
    """A recorded rpc-server on two simulated GPUs. `recording` is there once it has stopped."""

    def __init__(self, trace):
        self.trace, self.port = trace, free_port()
        self.endpoint = f"{HOST}:{self.port}"

    @contextmanager
    def running(self, *program):
        tool = [TOOL, "run", "-o", self.trace, "--check", *TWO_GPUS]
        command = [*tool, "--", *program, "-t", "1", "-H", HOST, "-p", str(self.port)]
        with subprocess.Popen(command) as process:
            try:
                self._wait_until_idle(process)
                yield self
                self._wait_until_idle(process)
            finally:
                process.terminate()
        self.recording = Recording(self.trace, process.returncode, "", "", report_of(self.trace))

    def _wait_until_idle(self, process):
        """It serves one client at a time, so it drops this one once it is done with the others."""
        while process.poll() is None:
            with suppress(ConnectionError), socket.create_connection((HOST, self.port)) as client:
                client.shutdown(socket.SHUT_WR)
                client.recv(1)
                return
            time.sleep(0.05)
        pytest.fail("rpc-server has ended")


def test_llama_cpp_and_its_server_are_clean(run, rpc, perplexity_command, tmp_path):
    with Server(tmp_path / "server.db").running(rpc.server) as server:
        command = [*with_library(rpc.library), *perplexity_command, "--rpc", server.endpoint]
        client = run(command, "--simulate", "discrete", gate=KNOWN_HARMLESS)

    for recording in (client, server.recording):
        recording.assert_clean()
        assert recording.report["coverage"]["graph_launches"] > 10
        assert server.endpoint.encode() not in recording.trace.read_bytes()
    working = "SELECT DISTINCT queue FROM event_log WHERE operation = 'graph_launch' ORDER BY 1"
    assert client.query(working) == [("RPC0",), ("RPC1",), ("SIM0",)]
    assert client.report["coverage"]["gaps"] == []


def test_a_server_without_its_wait_reads_a_result_too_early(run, rpc, compiled, tmp_path):
    shim = compiled("no_backend_wait.cpp", None, "-shared", "-fPIC")

    with Server(tmp_path / "server.db").running(*with_library(shim), rpc.server) as server:
        run([rpc.download, "device 0", server.endpoint]).assert_clean()

    assert server.recording.shapes == {
        ("read-after-write", "graph_launch", "tensor_get", "certain")
    }


@pytest.fixture(scope="module")
def download(rpc, tmp_path_factory):
    """The command of a client with two servers. Devices 0 and 1 are the first's."""
    folder = tmp_path_factory.mktemp("servers")
    with (
        Server(folder / "first.db").running(rpc.server) as first,
        Server(folder / "second.db").running(rpc.server) as second,
    ):
        yield lambda wait: [rpc.download, wait, first.endpoint, second.endpoint]


@pytest.mark.parametrize("wait", ["device 0", "device 1", "get"])
def test_any_wait_for_its_server_completes_a_download(run, download, wait):
    recording = run(download(wait))

    recording.assert_clean()
    assert recording.stdout == "2\n"


@pytest.mark.parametrize("wait", ["none", "device 2"])
def test_nothing_else_does(run, download, wait):
    recording = run(download(wait))

    assert recording.shapes == {("read-after-write", "tensor_get_async", "tensor_get", "certain")}


def test_watch_reads_leaves_a_downloads_pages_to_the_socket(run, download):
    recording = run(download("device 0"), "--watch-reads")

    assert recording.stdout == "2\n"
    assert recording.report["coverage"]["blind"] == ["unguarded"]
