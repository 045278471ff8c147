"""llama-cpp-python on the newest build, against a native program of that build."""

import json
import subprocess
import sys

import pytest

from llama_builds import filled_once
from support import upstream
from support.builds import KNOWN_HARMLESS, NEWEST
from support.tool import report_of

pytestmark = pytest.mark.parametrize("build", [NEWEST], indirect=True)

SCRIPT = """import sys, llama_cpp
llm = llama_cpp.Llama(sys.argv[1], n_gpu_layers=99, n_ubatch=16, n_threads_batch=1, verbose=False)
llm.eval(list(range(3, 73)))
"""
INTEGRATED = ("--simulate", "integrated")
# They depend on a line of the bindings.
RELEASED_IDS = {"0.3.38": {"38985de7", "3cf85de7", "efce5de7"}}


@pytest.fixture
def bindings():
    """The Python half alone: it is given the libraries that are built already."""
    with filled_once(folder := upstream.ROOT / "bindings") as is_new:
        if is_new:
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
            wanted = [
                "--config-settings=wheel.cmake=false",
                f"llama-cpp-python=={upstream.RELEASE}",
            ]
            subprocess.run([*install, *wanted], check=True)
    return folder


def by_writer(report, key):
    return {one["later"]["operation"]: one[key] for one in report["findings"]}


def failing(recording, *gate):
    fails = by_writer(report_of(recording.trace, *KNOWN_HARMLESS, *gate), "fails")
    return {operation for operation, does in fails.items() if does}


def test_a_race_in_one_decode_is_that_of_a_native_run(run, build, model, bindings, tmp_path):
    variables = {"PYTHONPATH": str(bindings), "LLAMA_CPP_LIB_PATH": str(build.libraries)}
    (tmp_path / "p.py").write_text(SCRIPT)
    script = [sys.executable, "-B", tmp_path / "p.py", model]
    bench = build.tool("llama-bench", model, "-ngl", 99, "-p", 70, "-n", 0, "-ub", 16, "-r", 1)

    scripted = run(script, *INTEGRATED, env=variables)
    native = run(bench, *INTEGRATED, gate=KNOWN_HARMLESS)

    assert by_writer(scripted.report, "advice") == by_writer(native.report, "advice")
    assert by_writer(scripted.report, "writers")["host_store"][0]["function"].endswith("k_idxs")
    assert scripted.ids == RELEASED_IDS.get(upstream.RELEASE, scripted.ids) != native.ids
    baseline, accepted = tmp_path / "baseline.json", tmp_path / "accepted.toml"
    for source, target, key in (
        (native, scripted, "id"),
        (native, scripted, "fingerprint"),
        (scripted, native, "fingerprint"),
    ):
        name = by_writer(source.report, key)["tensor_set"]
        baseline.write_text(json.dumps({"findings": [{key: name}]}))
        accepted.write_text(f'[[suppress]]\nreason = "known"\n{key} = "{name}"\n')
        for gate in (("--baseline", baseline), ("--suppressions", accepted)):
            assert failing(target, *gate) == {"host_store", "host_graph"}
    run(script, *INTEGRATED, "--wait-after", min(native.ids), env=variables).assert_clean()
    run(bench, *INTEGRATED, "--wait-after", name, gate=KNOWN_HARMLESS).assert_clean()
