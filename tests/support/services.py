"""Records programs under `hazard-trace env`, as whatever starts a service would."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from llama_builds import filled_once
from support import upstream
from support.tool import Recording, report_of, tool

ASK_MODELS = Path(__file__).with_name("ask_models.py")


def variables_for(spool, *options, **settings):
    result = tool("env", spool, *options, **settings)
    assert (result.returncode, result.stderr) == (0, "")
    return dict(line.split("=", 1) for line in result.stdout.splitlines())


def run_with(variables, command, **settings):
    command = list(map(str, command))
    return subprocess.run(command, env=os.environ | variables, capture_output=True, **settings)


@contextmanager
def service(variables, command, port, **settings):
    """A server that is ready, and is stopped as systemd and Docker stop one."""
    command, quiet = list(map(str, command)), subprocess.DEVNULL
    environment = os.environ | variables
    with subprocess.Popen(
        command, env=environment, stdout=quiet, stderr=quiet, **settings
    ) as server:
        try:
            while not _is_ready(port):
                assert server.poll() is None
                time.sleep(0.05)
            yield server
        finally:
            server.terminate()


def _is_ready(port):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health"):
            return True
    except OSError:
        return False


def collected(spool, *options, gate=(), **settings):
    trace = spool.with_suffix(".db")
    result = tool("collect", spool, "-o", trace, *options, **settings)
    assert result.returncode == 0, result.stderr
    checked = tool("check", trace, *gate)
    return Recording(trace, checked.returncode, "", checked.stdout, report_of(trace, *gate))


def python_bindings():
    """The variables under which llama-cpp-python loads the libraries that upstream.py built."""
    folder = upstream.ROOT / "bindings"
    with filled_once(folder) as is_new:
        if is_new:
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
            unbuilt = ["--no-binary", "llama-cpp-python", "-C", "cmake.define.LLAMA_BUILD=OFF"]
            subprocess.run(
                [*install, *unbuilt, f"llama-cpp-python=={upstream.RELEASE}"], check=True
            )
    return {"PYTHONPATH": str(folder), "LLAMA_CPP_LIB_PATH": str(upstream.BUILD / "bin")}
