"""`make demo-prove`: shows a race changing a real model's answers, and a wait curing it."""

import shlex
import subprocess
import sys

from demo import TOOL, free_port
from llama_builds import DEMO_BUILD, fetch_build
from smollm2 import fetch_model


def main() -> None:
    print(f"Fetching llama.cpp b{DEMO_BUILD} and SmolLM2-135M-Instruct.", flush=True)
    server = fetch_build(DEMO_BUILD) / "bin" / "llama-server"
    model = fetch_model()
    options = ["--suppressions", "llama.cpp", "--simulate", "integrated", "--exercise"]
    serve = ["-ngl", "99", "-np", "4", "-ub", "16", "--port", str(free_port())]
    print(f"\n$ hazard-trace prove {shlex.join(options)} \\")
    print(f"    -- llama-server -m {model.name} {shlex.join(serve)}\n", flush=True)
    status = subprocess.call([TOOL, "prove", *options, "--", server, "-m", model, *serve])
    if status != 1:
        sys.exit(f"The demo expected exit code 1, not {status}.")


if __name__ == "__main__":
    main()
