"""Writes format-3/ with the release of that format, 9a81d88, in the way that make.py describes.

The files are a record of that release. A failing test is no reason to write them again.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from pinning import VARIABLES, pin_spool, pin_trace, record

from hazard_trace.viewer.workflows.sweep.models import write_model
from support.builds import compile_program
from support.gpu_toolkits import cuda_build, nvcc
from support.released import FORMAT_3
from support.tool import tool

TWO_GPUS = ["--simulate", "cuda", "--devices", "2"]
RACES = ["recycled_block", "atomics", "moving_window"]


def pin_kernels():
    """Launches whose bytes are read from their PTX, as a trace and as the spool of `env`."""
    program = nvcc("kernel_code/pairs.cu", Path("pairs").absolute(), "-Xlinker", "-S")
    script = ["sh", "-c", 'for race; do "$0" $race; done', program, *RACES]
    record("kernels", script, *TWO_GPUS)
    pin_trace("kernels", FORMAT_3)

    lines = tool("env", "service", *TWO_GPUS).stdout.splitlines()
    subprocess.run(script, env=VARIABLES | dict(line.split("=", 1) for line in lines), check=True)
    shutil.rmtree("service/lib")
    pin_spool("service", FORMAT_3)


def pin_steps():
    """A ggml graph that is split by rows, without one of the waits between its streams."""
    shim = Path("shim.so").absolute()
    compile_program("no_stream_wait.cpp", shim, "-shared", "-fPIC", "-s")
    write_model(Path("model.gguf"))
    wrapper = ["sh", "-c", f'DROPPED_WAIT=3 LD_PRELOAD="{shim}:$LD_PRELOAD" exec "$@"', "sh"]
    bench = cuda_build(7880).tool("llama-bench", Path("model.gguf"), "-r", 1, "-sm", "row")
    record("steps", [*wrapper, *bench, "-p", 16, "-n", 0], *TWO_GPUS)
    pin_trace("steps", FORMAT_3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="released-") as workplace:
        os.chdir(workplace)
        pin_kernels()
        pin_steps()
