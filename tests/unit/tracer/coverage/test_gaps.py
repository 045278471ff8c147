"""Each kind of gap, and what it does to the verdict."""

import re

import pytest

from hazard_trace.sanitizer.api import HazardTraceError, check
from hazard_trace.tracer.trace.events import Effect, Gap, GapKind
from support.builds import compile_program
from support.importer import link
from support.story import DEVICE, GPU, Story, read
from support.tool import REPOSITORY, tool

SHARED = ("-shared", "-fPIC")
BINDINGS = {"lazy": ["-Wl,-z,lazy"], "now": ["-Wl,-z,relro,-z,now"], "no-plt": ["-fno-plt"]}
FUTURE = "cudaFunctionOfTheFuture was called, and is not recorded"


@pytest.mark.parametrize("kind", [*GapKind, "of-a-later-release"])
def test_only_a_note_leaves_the_verdict_clean(kind):
    story = Story()
    story.launch(GPU, read(DEVICE))
    story.gaps = [Gap(str(kind), "detail")]
    is_note = getattr(kind, "effect", None) is Effect.NOTE

    result = story.judge()

    assert result.verdict == ("clean" if is_note else "inconclusive")
    assert result.analysis.coverage.blind == ([] if is_note else [kind])


def test_the_manual_has_the_declared_kinds():
    manual = (REPOSITORY / "docs/limits.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (Blind|Note) \|", manual, re.M)

    assert dict(rows) == {kind: kind.effect.name.capitalize() for kind in GapKind}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    return [
        compile_program("small_runtime.cpp", folder / "libsmall.so", *SHARED),
        link(folder / "libown.so", exports=["cuOwnFunction"]),
    ]


@pytest.fixture
def importer(compiled, libraries):
    return lambda *flags: compiled("unhooked_calls.cpp", None, *flags, *libraries, "-ldl")


@pytest.mark.parametrize("binding", BINDINGS)
def test_an_unhooked_import_is_a_blind_gap_only_if_it_runs(run, importer, binding):
    program = importer(*BINDINGS[binding])

    called = run([program, "direct"])

    called.assert_inconclusive(FUTURE)
    assert called.stdout == "2.5 3.5\n"
    assert called.report["coverage"]["blind"] == ["unrecorded"]
    run([program, "none"]).assert_clean()


def test_one_that_is_called_through_a_table(run, importer):
    run([importer(*BINDINGS["now"]), "table"]).assert_inconclusive(
        "cudaIpcOpenMemHandle was called"
    )


def test_one_that_a_plugin_calls(run, importer):
    command = [importer(*BINDINGS["lazy"]), "plugin", importer(*SHARED, "-Wl,-Bsymbolic-functions")]

    run([*command, "direct"]).assert_inconclusive(FUTURE)
    run([*command, "none"]).assert_clean()


@pytest.mark.parametrize("name", ["harmless", "own"])
def test_a_harmless_function_and_the_programs_own_are_no_gap(run, importer, name):
    run([importer(*BINDINGS["lazy"]), name]).assert_clean()


def test_allow_gap_accepts_one_kind_and_still_states_it(run, importer):
    trace = run([importer(*BINDINGS["lazy"]), "direct"]).trace

    refused = tool("check", trace, "--allow-gap", "kernels")
    allowed = tool("check", trace, "--allow-gap", "kernels", "--allow-gap", "unrecorded")
    report = check(trace, allow_gap="unrecorded")

    assert (refused.returncode, allowed.returncode) == (3, 0)
    assert "--allow-gap unrecorded accepts" in " ".join(refused.stdout.split())
    assert f"{FUTURE} (allowed by --allow-gap unrecorded)" in " ".join(allowed.stdout.split())
    assert (report.verdict, report.blind) == ("clean", ("unrecorded",))
    assert tool("check", trace, "--allow-gap", "kernel").returncode == 2
    with pytest.raises(HazardTraceError, match="kernels"):
        check(trace, allow_gap="kernel")


def test_a_graph_plan(scenario):
    scenario("graph_plan").assert_inconclusive("ran a graph plan")
    scenario("graph_plan", "fixed").assert_clean()


def test_watch_reads_leaves_the_pages_of_a_real_hip_runtime_alone(run, compiled):
    runtime = compiled("amd_download.cpp", None, "-DRUNTIME", *SHARED)
    program = compiled("amd_download.cpp", None, runtime)

    real = run([program], "--watch-reads")
    simulated = run([program], "--watch-reads", "--simulate", "hip")

    real.assert_inconclusive("guards nothing on an AMD GPU")
    assert (real.stdout, simulated.stdout) == ("open\n", "protected\n")
    simulated.assert_clean()
    run([program]).assert_clean()


def test_prove_states_a_gap_that_it_is_told_to_allow(compiled, build):
    program = [compiled("scenarios.cpp", build), "graph_plan"]

    proved = tool("prove", "--allow-gap", "graphs", "--simulate", "integrated", "--", *program)

    assert proved.returncode == 0
    assert "(allowed by --allow-gap graphs)" in " ".join(proved.stdout.split())
