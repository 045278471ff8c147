"""Writes this folder's traces, spools and expected results with the first release, 6c52a5c.

Check that commit out in RELEASE, install its `dev` extra, and run this from the repository's root:

    PYTHONPATH=tests:RELEASE/examples RELEASE/.venv/bin/python tests/released/make.py

The files are a record of that release. A failing test is no reason to write them again.
"""

import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from pinning import VARIABLES, anonymous, leave_killed_spool, record, release, write_json

from support import released
from support.bare import on_standin
from support.builds import KNOWN_HARMLESS, compile_program, get_build
from support.doctor import fetch_bindings
from support.gpu_toolkits import toolkit
from support.released import FOLDER
from support.tool import REPOSITORY, tool
from tiny_model import write_model

RUNTIME_STEPS = {
    "cuda-race": ["refill", "two_streams"],
    "cuda-clean": ["ordered"],
    "trimmed": ["refill", "many", "two_streams", "many"],
    "hung": ["ordered", "hang"],
    "write-combined": ["write_combined"],
    "callback": ["callback"],
    "contexts": ["ordered", "contexts"],
    "unrecorded": ["ordered", "unrecorded"],
}
GATES = {
    "ggml-race": {
        "harmless": [*KNOWN_HARMLESS],
        "accepted": [*KNOWN_HARMLESS, "--suppressions", "accepted.toml"],
        "baseline": [*KNOWN_HARMLESS, "--baseline", "baseline.json"],
        "narrowed": ["--fail-on", "use-after-free"],
    },
    "ggml-clean": {"baseline": [*KNOWN_HARMLESS, "--baseline", "baseline.json"]},
}


def record_ggml():
    write_model(Path("model.gguf"))
    for name, (number, device) in released.SERVERS.items():
        server = get_build(number).server("model.gguf", "-ngl", 99, "-np", 4, "-ub", 16)
        record(name, server, "--simulate", device, "--exercise")
    planner = get_build(9222).compile(FOLDER / "graph_plan.cpp", Path("planner").absolute(), "-g0")
    record("graph-plan", [planner], "--simulate", "discrete")


def record_runtimes(program):
    for name, steps in RUNTIME_STEPS.items():
        options = ["--simulate", "cuda", "--schedule", "late", "--max-size", "1MB"]
        record(name, [program, *steps], *options)
    source = REPOSITORY / "examples/runtime/pool_free.cpp"
    paths = f"-ffile-prefix-map={source.parent}=."
    pool = toolkit("hip").compile(source, Path("pool_free").absolute(), paths)
    record("hip-race", [pool], "--simulate", "hip")
    script = shutil.copy(REPOSITORY / "examples/python/cuda_staging.py", ".")
    bindings = {"PYTHONPATH": str(fetch_bindings())}
    record("python", [sys.executable, script], "--simulate", "cuda", env=bindings)


def leave_spools(program):
    """One of a `run` that is killed halfway through its collecting, and one of `env`."""
    steps = ["refill", "contexts", "await_input", "two_streams", "write_combined"]
    contexts = "SELECT 1 FROM gaps WHERE detail LIKE 'several contexts%'"
    leave_killed_spool(program, steps, contexts)
    lines = tool("env", "service").stdout.splitlines()
    variables = VARIABLES | dict(line.split("=", 1) for line in lines)
    subprocess.run([program, "ordered", "write_combined"], env=variables, check=True)
    shutil.rmtree("service/lib")


def pin(name, trace):
    gates = {"plain": [], **GATES.get(name, {})}
    results = {label: released.results_of(trace, gate, release) for label, gate in gates.items()}
    write_json(FOLDER / f"expected/{name}.json", {"views": released.views_of(trace), **results})


def main():
    program = Path("runtime").absolute()
    paths = f"-ffile-prefix-map={FOLDER}=.", f"-ffile-prefix-map={Path.cwd()}=."
    compile_program(FOLDER / "runtime.cpp", program, *paths, *on_standin(), "-ldl")
    record_ggml()
    record_runtimes(program)
    leave_spools(program)

    baseline = tool("report", "ggml-race.db", "--format", "json", *KNOWN_HARMLESS).stdout
    (FOLDER / "baseline.json").write_text(baseline)
    for folder in ("traces", "spools"):
        (FOLDER / folder).mkdir(exist_ok=True)
    for trace in sorted(Path.cwd().glob("*.db")):
        (FOLDER / f"traces/{trace.name}.xz").write_bytes(lzma.compress(trace.read_bytes()))
        pin(trace.stem, trace)
    for name in released.SPOOLS:
        with tarfile.open(FOLDER / f"spools/{name}.tar.xz", "w:xz") as archive:
            archive.add(name, filter=anonymous)
        pin(name, released.collect_spool(name, Path(tempfile.mkdtemp(dir=".")).absolute(), release))
    write_json(FOLDER / "expected/interface.json", released.interface())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="released-") as workplace:
        os.chdir(workplace)
        main()
