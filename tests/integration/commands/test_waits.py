"""`waits` and `run --without-wait`, on a small CUDA program and on real llama.cpp."""

import json
import platform

import pytest

from support.bare import on_standin
from support.builds import on_builds
from support.gpu_toolkits import cuda_build
from support.in_process import explain, invoke, output_of
from support.tool import record, tool

watches_reads = pytest.mark.skipif(platform.machine() != "x86_64", reason="guards need x86-64")
SETTLED = {"idle": "idle", "removable": "removable", "needed": "needed", "hand_over": "needed"}


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("waits.cpp", None, *on_standin())


@pytest.fixture(scope="module")
def trace(program, tmp_path_factory):
    path = tmp_path_factory.mktemp("waits") / "trace.db"
    record(path, [program, "upload"], "--simulate", "cuda").assert_clean()
    return path


def by_function(output):
    return {wait["stack"][0].split()[0]: wait for wait in json.loads(output)["waits"]}


def statuses(output):
    return {name: wait["status"] for name, wait in by_function(output).items()}


def audit_of(trace):
    return output_of("waits", trace, "--format", "json")


def test_a_trace_settles_all_but_what_the_host_does_after_a_wait(trace):
    output = audit_of(trace)
    needed = by_function(output)["needed"]

    assert statuses(output) == {**SETTLED, "after_transfer": "unproven"}
    assert json.loads(output)["schema"] == 1
    assert needed["prevents"] == {"kind": "write-after-write", "tensors": []}
    assert (needed["operation"], needed["count"], needed["covered_by"]) == ("synchronize", 1, [])
    assert needed["seconds"] >= 0


def test_the_text_leads_with_what_can_go_and_says_how_far_it_holds(trace):
    text = " ".join(output_of("waits", trace).split())
    markdown = output_of("waits", "--format", "markdown", trace)

    assert text.startswith("idle ")
    assert "cudaStreamSynchronize in removable (waits.cpp:" in text
    assert "the paths that 1 run took on the simulated cuda GPU" in text
    assert "waits -- PROGRAM" in text
    assert "2 of 5 call sites can go together" in text
    assert markdown.index("### Idle") < markdown.index("### Needed")


def test_explain_takes_the_id_of_a_wait(trace):
    wait = by_function(audit_of(trace))["needed"]
    story = explain(trace, wait["id"][:6])

    assert story.startswith(f"needed {wait['id']} 1 call")
    assert "overwrote bytes while CUDA0:stream1 could still be writing them" in story


@pytest.mark.parametrize(
    ("site", "shapes"),
    [
        ("removable", set()),
        ("after_transfer", {("write-after-read", "memcpy_async", "host_store", "certain")}),
        pytest.param(
            "hand_over",
            {("write-after-write", "memset_async", "memcpy_async", "certain")},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_run_counts_a_wait_as_nothing(run, program, trace, site, shapes):
    wait = by_function(audit_of(trace))[site]["id"]
    recording = run([program, "upload"], "--simulate", "cuda", "--without-wait", wait)

    assert (recording.status, recording.shapes) == (int(bool(shapes)), shapes)
    assert f"--without-wait {wait}: the program made that wait" in recording.stderr


@pytest.mark.slow
def test_an_id_that_matches_no_wait_is_inconclusive(run, program):
    recording = run([program, "read"], "--simulate", "cuda", "--without-wait", "0123abcd")

    recording.assert_inconclusive("--without-wait 0123abcd matched no wait")


@pytest.mark.slow
def test_without_watching_reads_an_ignored_wait_stays_unproven(run, program, trace):
    wait = by_function(audit_of(trace))["after_transfer"]["id"]
    recording = run([program, "read"], "--simulate", "cuda", "--without-wait", wait)

    assert recording.stdout == "3\n"
    assert statuses(audit_of(recording.trace))["after_transfer"] == "unproven"


@watches_reads
@pytest.mark.slow
def test_a_system_call_under_watch_reads_is_an_access_and_succeeds(run, program, trace):
    wait = by_function(audit_of(trace))["after_transfer"]["id"]
    options = "--simulate", "cuda", "--watch-reads", "--without-wait", wait
    written, filled = (run([program, use], *options) for use in ("write", "fread"))

    assert written.stdout == filled.stdout == "65536\n"
    assert written.shapes == {("read-after-write", "memcpy_async", "host_read", "certain")}
    assert filled.shapes == {("write-after-read", "memcpy_async", "host_store", "certain")}


@watches_reads
@pytest.mark.slow
@pytest.mark.parametrize(
    ("use", "status", "runs"),
    [
        ("read", "needed", 3),
        ("unused", "removable", 3),
        ("write", "needed", 3),
        ("writev", "unproven", 4),
        ("upload", "needed", 2),
    ],
)
def test_a_program_is_settled_in_a_few_runs(program, use, status, runs):
    result = tool("waits", "--format", "json", "--simulate", "cuda", "--", program, use)

    assert result.returncode == 0, result.stderr
    assert statuses(result.stdout) == {**SETTLED, "after_transfer": status}
    assert json.loads(result.stdout)["runs"] == result.stderr.count(": run ") == runs
    assert "is a server" not in result.stderr


@pytest.mark.slow
def test_a_program_that_fails_is_inconclusive_and_gets_no_offer(program):
    result = tool("waits", "--format", "json", "--simulate", "cuda", "--", program, "read", "fail")

    assert result.returncode == 3
    assert set(statuses(result.stdout).values()) == {"unproven", "needed"}
    assert "the program exited with status 1" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["waits"], "either a TRACE"),
        (["waits", "trace.db", "--", "true"], "either a TRACE"),
        (["waits", "--simulate", "cuda", "trace.db"], "needs a PROGRAM"),
        (["waits", "server", "-m", "model"], "go after --"),
        (["waits", "missing.db"], "missing.db"),
        (["run", "--without-wait", "abc", "--", "true"], "whole id"),
    ],
)
def test_bad_usage_is_explained(arguments, words):
    result = invoke(*arguments)

    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr.splitlines()[-1]


@pytest.mark.slow
def test_half_the_waits_of_a_token_on_cuda_are_idle(run, model):
    def calls(tokens):
        bench = cuda_build(7700).tool("llama-bench", model, "-r", 1, "-p", 0, "-n", tokens)
        recording = run(bench, "--simulate", "cuda")
        waits = json.loads(audit_of(recording.trace))["waits"]
        idle = [wait for wait in waits if wait["status"] == "idle"]
        return [sum(wait["count"] for wait in some) for some in (waits, idle)]

    assert [more - fewer for more, fewer in zip(calls(9), calls(8), strict=True)] == [14, 7]


@pytest.mark.slow
@watches_reads
@on_builds(9222, "newest")
def test_llama_server_needs_its_own_wait_and_one_of_the_schedulers(build, model):
    """The idle site is two lines of the newest ggml-backend.cpp, which compile to one call.

    On `vulkan` it is needed: without it, the host overwrites `embd` under an asynchronous copy. On
    `integrated` only the waits in reserving and llama_context::synchronize run.
    """
    server = build.server(model, "-ngl", 99, "-c", 512, "-np", 2, "-ub", 16)
    result = tool("waits", "--format=json", "--simulate", "discrete", "--exercise", "--", *server)
    report = json.loads(result.stdout)
    regular = [wait for wait in report["waits"] if wait["count"] >= report["graph_launches"]]
    idle, covered, needed = regular

    assert result.returncode == 0, result.stderr
    assert [wait["status"] for wait in regular] == ["idle", "covered", "needed"]
    assert covered["covered_by"] == [idle["id"]]
    assert "llama_context::synchronize" in needed["site"]
