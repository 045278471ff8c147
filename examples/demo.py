"""`make demo`: finds a real race in an unmodified llama-server, then shows a clean control."""

import shlex
import socket
import subprocess
import sys
from pathlib import Path

from hazard_trace.viewer.workflows.sweep.models import write_model
from llama_builds import DEMO_BUILD, fetch_build

FOLDER = Path("build/demo")
TOOL = Path(sys.executable).with_name("hazard-trace")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def show(title: str, device: str, server: Path, model: Path, expected: int) -> None:
    trace, log = FOLDER / f"{device}.db", FOLDER / f"{device}.log"
    gate = ["--check", "--suppressions", "llama.cpp"]
    options = ["-o", str(trace), *gate, "--simulate", device, "--exercise"]
    serve = ["-m", str(model), "-ngl", "99", "-np", "4", "-ub", "16", "--port", str(free_port())]
    print(f"\n== {title}\n\n$ hazard-trace run {shlex.join(options)} \\")
    print(f"    -- llama-server {shlex.join(serve)}\n", flush=True)
    # The server's log shares standard error with the summary, so `check` prints that again.
    with log.open("w") as output:
        command = [str(TOOL), "run", *options, "--", str(server), *serve]
        status = subprocess.call(command, stdout=output, stderr=output)
    subprocess.call([TOOL, "check", trace, "--suppressions", "llama.cpp"])
    print(f"Exit code: {status}")
    if status != expected:
        sys.exit(f"The demo expected exit code {expected}. The server's log is {log}.")


def main() -> None:
    print(
        f"Fetching llama.cpp b{DEMO_BUILD} from conda-forge, and making a small model.", flush=True
    )
    server = fetch_build(DEMO_BUILD) / "bin" / "llama-server"
    FOLDER.mkdir(parents=True, exist_ok=True)
    model = FOLDER / "model.gguf"
    write_model(model)
    show("A GPU that computes straight from host memory races", "integrated", server, model, 1)
    show("The control: a GPU that copies its inputs does not", "discrete", server, model, 0)
    print(f"\nTo browse the findings: .venv/bin/hazard-trace view {FOLDER}/integrated.db")


if __name__ == "__main__":
    main()
