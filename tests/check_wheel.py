"""Checks an installed wheel with nothing but a C++ compiler. cibuildwheel runs it on each one."""

import subprocess
import sys
import tempfile
from pathlib import Path

from hazard_trace.tracer.libraries import native_library

SOURCE = Path(__file__).parent / "programs/hosts.cpp"


def main():
    standin = native_library("standin_cuda")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "hosts")
        link = [standin, f"-Wl,-rpath,{standin.parent}"]
        subprocess.run(["c++", "-std=c++17", "-pthread", SOURCE, "-o", program, *link], check=True)
        for variant, expected in (("racy", 1), ("fixed", 0)):
            run = ["hazard-trace", "run", "--check", "--simulate", "cuda"]
            status = subprocess.run([*run, "--", program, "races", variant], cwd=folder).returncode
            if status != expected:
                sys.exit(f"the {variant} program gave status {status}, not {expected}")


if __name__ == "__main__":
    main()
