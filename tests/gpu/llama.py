"""The step that checks a llama.cpp build on the GPU. Usage: llama [FOLDER [MODEL]]"""

import json
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from hazard_trace.sanitizer.api import check

from .overhead import Times, compare
from .recording import TOOL, open_target
from .steps import skip
from .target import Target

_LOG_LINES_SHOWN = 30


def _find_server(folder: Path) -> Path:
    for place in (folder, folder / "bin", folder / "build/bin"):
        if (place / "llama-server").is_file():
            return place / "llama-server"
    sys.exit(f"there is no llama-server in {folder}, nor in its bin or build/bin")


def _tiny_model() -> str:
    if not (find_spec("gguf") and find_spec("numpy")):
        skip("give MODEL=FILE: without gguf and numpy, no small one can be made")
    from hazard_trace.viewer.workflows.sweep.models import write_model

    write_model(Path("model.gguf"))
    return "model.gguf"


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def _exercise(target: Target, server: Path, model: str) -> bool:
    """Whether the server is clean, with graphs seen on the GPU."""
    trace, log, gate = "llama.db", Path("llama.log"), ["--suppressions", "llama.cpp"]
    shape = ["-ngl", "99", "-np", "4", "-ub", "16", "-c", "2048", "--port", _free_port()]
    run = [*TOOL, "run", "-o", trace, *gate, *target.simulation, "--exercise"]
    # The log names the model and holds prompts, so the report gets it only when it is needed.
    with log.open("w") as file:
        subprocess.call([*run, "--", str(server), "-m", model, *shape], stdout=file, stderr=file)
    status = subprocess.call([*TOOL, "check", trace, *gate])
    if status not in (0, 1):
        lines = log.read_text(errors="replace").splitlines()
        print("The log ends:", *lines[-_LOG_LINES_SHOWN:], sep="\n")
    return status == 0 and check(trace).graph_launches > 0


def _time_per_token(output: str) -> Times:
    (test,) = json.loads(output)
    return {"A decoded token of llama-bench": min(test["samples_ns"]) / test["n_gen"] / 1000}


def main(folder: str = "", model: str = "") -> int:
    if not folder:
        skip("give LLAMA=FOLDER, a llama.cpp build for this GPU, to test that too")
    server, model, target = _find_server(Path(folder)), model or _tiny_model(), open_target()
    subprocess.call([*TOOL, "doctor", str(server)])
    is_clean = _exercise(target, server, model)
    if (bench := server.with_name("llama-bench")).exists():
        decode = ["-ngl", "99", "-p", "0", "-n", "32", "-r", "5", "-o", "json"]
        compare(target, [bench, "-m", model, *decode], _time_per_token, rounds=2)
    return int(not is_clean)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
