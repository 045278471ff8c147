"""`prove` and `run --wait-after`, on small programs and on llama.cpp's real bugs."""

import os
import re
import shlex
import sys
import time

import pexpect
import pytest

from support import ask
from support.builds import KNOWN_HARMLESS, on_builds
from support.gpu_toolkits import cuda_build, toolkit
from support.tool import REPOSITORY, TOOL, free_port, ready_url, report_of, restore_interrupt, tool

pytestmark = pytest.mark.slow

NOT_SHOWN = "not shown to change the result"
TWO = ("--devices", 2)
SHAPE = ("-ngl", 99, "-c", 256, "-ub", 16, "--no-warmup")


def prove(command, device, *options, gate=KNOWN_HARMLESS, **settings):
    result = tool("prove", *gate, "--simulate", device, *options, "--", *command, **settings)
    assert "Traceback" not in result.stderr, result.stderr
    result.verdicts = dict(re.findall(r"^[a-z-]+  ([0-9a-f]{8})  (.*)$", result.stdout, re.M))
    result.words = " ".join(result.stdout.split())
    return result


def assert_all_confirmed(result, count=1):
    assert list(result.verdicts.values()) == ["confirmed"] * count, result.stdout
    assert result.returncode == 1


@pytest.fixture
def provable(compiled, build, tmp_path):
    program = compiled("provable.cpp", build)
    return lambda name, *options: prove([program, name], "discrete", *options, cwd=tmp_path)


def test_only_the_harmful_one_of_two_findings_at_a_call_site_is_confirmed(provable, tmp_path):
    result = provable("both", "-o", "first.db")

    findings = report_of(tmp_path / "first.db")["findings"]
    assert {one["later"]["operation"]: result.verdicts[one["id"]] for one in findings} == {
        "tensor_set": NOT_SHOWN,
        "buffer_clear": "confirmed",
    }
    assert result.returncode == 1
    assert re.search(r"output .*sum 4 .* .*sum 2 ", result.stdout)
    assert "\x1b" not in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["first.db"]


def test_a_finding_that_changes_nothing_is_inconclusive(provable):
    result = provable("harmless")

    assert (result.returncode, list(result.verdicts.values())) == (3, [NOT_SHOWN])


def test_a_program_that_fails_only_when_held_back(provable):
    assert "the program exited with status 1; the wait cures it" in provable("checks").words


def test_a_failure_that_does_not_recur_proves_nothing(provable):
    result = provable("flaky")

    assert result.returncode == 3
    assert "but not when it was tried again" in result.words


def test_a_program_that_hangs_when_held_back(provable):
    assert "the program did not end; the wait cures it" in provable("hangs", "--timeout", 1).words


def test_a_race_in_a_forked_child(provable):
    assert sorted(provable("forks").verdicts.values()) == ["confirmed", NOT_SHOWN]


def test_only_the_process_with_the_finding_is_held_back(compiled, build, tmp_path):
    program = compiled("provable.cpp", build)
    script = f"{compiled('scenarios.cpp', build)} list_devices; {program} both"

    result = prove(["sh", "-c", script], "discrete", cwd=tmp_path)

    assert sorted(result.verdicts.values()) == ["confirmed", NOT_SHOWN]


@pytest.mark.parametrize("workload", [["--exercise"], []])
def test_ctrl_c_ends_it_and_leaves_nothing(build, model, tmp_path, workload):
    server = map(str, build.server(model, *SHAPE, "-np", 4))
    arguments = ["prove", "--simulate", "integrated", *workload, "--", *server]
    terminal = pexpect.spawn(
        str(TOOL),
        arguments,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        timeout=60,
        preexec_fn=restore_interrupt,
    )

    terminal.expect("holding the earlier" if workload else "the program is a server")
    announced = time.time()  # Until the next run starts, the log is that of the one before.
    while workload and not any(
        log.stat().st_mtime > announced and "launch_slot" in log.read_text()
        for log in tmp_path.glob("*/program.err")
    ):
        time.sleep(0.01)
    terminal.sendintr()
    terminal.expect(pexpect.EOF, timeout=25)
    terminal.close()

    assert terminal.exitstatus == 130
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_ends_it_while_a_server_shuts_down(compiled, build, tmp_path):
    script = """trap 'kill -INT $PPID; exit' TERM; "$@"; echo run >> runs
                while sleep 0.05; do :; done"""
    server = ["sh", "-c", script, "sh", compiled("provable.cpp", build), "both"]
    settings = {"cwd": tmp_path, "preexec_fn": restore_interrupt}
    with ready_url() as url:
        workload = "--ready", url, "--drive", "until [ -e runs ]; do sleep 0.05; done"
        result = prove(server, "discrete", *workload, **settings)

    assert (result.returncode, (tmp_path / "runs").read_text()) == (130, "run\n")


def test_findings_outside_the_gate_are_not_tried(provable):
    result = provable("both", "--fail-on", "use-after-free")

    assert (result.returncode, result.verdicts) == (0, {})
    assert "2 findings that the gate lets pass" in result.words


def test_a_program_whose_calls_differ_gets_a_coarser_hold(provable):
    result = provable("unsteady")

    assert result.returncode == 1
    assert "the program's calls differ from run to run" in result.words


def test_a_program_that_fails_anyway_is_inconclusive_and_shows_why():
    result = prove(["sh", "-c", "echo no such model >&2; exit 4"], "discrete")

    assert result.returncode == 3
    assert "no such model" in result.stdout
    assert "exited with status 4" in result.stdout


@pytest.mark.parametrize("simulation", [(), ("--simulate", "cuda")])
def test_it_needs_a_gpu_that_computes(simulation):
    result = tool("prove", *simulation, "--", "true")

    assert result.returncode == 2
    assert "give --simulate with one of discrete, integrated, vulkan, metal" in result.stderr


@on_builds(9222, 5649, "newest", quick=0)
def test_overwritten_inputs_change_the_answers_and_start_up_does_not(build, model):
    command = build.server(model, "-ngl", 99, "-c", 1024, "-np", 4, "-ub", 16)

    result = prove(command, "integrated", "--exercise", gate=())

    assert list(result.verdicts.values())[-3:] == ["confirmed"] * 3, result.stdout
    assert set(list(result.verdicts.values())[:-3]) <= {NOT_SHOWN}
    assert re.search(r"request 5 \(\d+ tokens\) +\S", result.stdout)
    assert result.returncode == 1


def test_a_clean_server(build, model):
    result = prove(build.server(model, *SHAPE, "-np", 2), "discrete", "--exercise")

    assert (result.returncode, result.verdicts) == (0, {})
    assert "Verdict: clean" in result.stdout


@on_builds(9222, 8606, 8646)
def test_an_upload_that_a_cpu_split_overwrites_under_drive(build, hybrid_model):
    port = free_port()
    client = shlex.join(map(str, [sys.executable, ask.__file__, port, 70]))
    workload = ["--ready", f"http://127.0.0.1:{port}/health", "--drive", client]
    command = build.server(hybrid_model, *SHAPE, "-np", 1, "-nkvo", port=port)

    result = prove(command, "vulkan", *workload)

    assert_all_confirmed(result)
    assert "the output changed" in result.words


@on_builds(7880, 6441, quick=0)
def test_the_peer_copy_one_ubatch_apart(perplexity_command):
    result = prove(perplexity_command, "discrete", *TWO)

    assert_all_confirmed(result)
    assert len(set(re.findall(r"\[1\][\d.]+", result.stdout))) == 2


@on_builds(9222, 7880, "newest", quick=0)
def test_the_peer_copy_four_ubatches_apart(perplexity_command):
    variables = {"LLAMA_GRAPH_REUSE_DISABLE": "1"}

    assert_all_confirmed(prove(perplexity_command, "discrete", *TWO, env=variables))


@on_builds(9222, "newest", quick=0)
def test_the_all_reduce(build, model):
    command = build.server(model, *SHAPE, "-np", 1, "-sm", "tensor", "-fa", "on", "-fit", "off")

    assert_all_confirmed(prove(command, "discrete", *TWO, "--exercise"))


@on_builds(7327, quick=0)
def test_an_output_buffer_freed_under_a_download(build, model):
    draft = ["-md", model, "-ngld", 99, "--draft-max", 4, "--draft-min", 0, "--draft-p-min", 0]
    shape = ["-ngl", 99, "-p", "the rain", "-n", 16, "--temp", 0]

    result = prove(build.tool("llama-speculative-simple", model, *draft, *shape), "vulkan")

    assert_all_confirmed(result)
    assert "killed by SIGSEGV" in result.words


@on_builds(9222, 7880, 8646)
def test_an_embedding_freed_under_its_download(build, model):
    command = build.server(model, *SHAPE, "-np", 1, "--embeddings", "--pooling", "last", "-b", 16)

    assert_all_confirmed(prove(command, "metal", "--exercise"))


def assert_cured(cured, finding):
    cured.assert_clean()
    (gap,) = [gap for gap in cured.report["coverage"]["gaps"] if "--wait-after" in gap]
    assert f"--wait-after {finding} changed the program" in gap


def test_wait_after_needs_only_the_id(drive):
    right = drive("integrated", [70])
    finding = right.findings[0]["id"]

    cured = drive("integrated", [70], "--schedule", "late", "--wait-after", finding)

    assert_cured(cured, finding)
    assert cured.stdout == right.stdout
    assert "each graph_launch from llama_context::graph_compute" in " ".join(cured.stderr.split())


def test_wait_after_inserts_no_other_wait(scenario):
    waits = "SELECT count(*) FROM event_log WHERE operation = 'synchronize'"
    racy = scenario("upload")

    cured = scenario("upload", options=["--wait-after", *racy.ids])

    assert_cured(cured, *racy.ids)
    assert cured.query(waits)[0][0] == racy.query(waits)[0][0] + 1


def test_wait_after_an_id_that_matches_no_call_is_never_clean(scenario):
    recording = scenario("set", "fixed", options=["--wait-after", "0123abcd"])

    recording.assert_inconclusive("matched no call")


@pytest.mark.parametrize("typed", ["9b51", "trace.db", ""])
def test_wait_after_takes_a_whole_id(typed):
    result = tool("run", "--wait-after", typed, "--", "true")

    assert result.returncode == 2
    assert "a finding's whole id" in result.stderr


def test_wait_after_with_an_id_from_another_build_and_runtime(
    run, build, model, perplexity_command
):
    variables = {"LLAMA_GRAPH_REUSE_DISABLE": "1"}
    (finding,) = run(perplexity_command, "--simulate", "discrete", *TWO, env=variables).ids
    command = [cuda_build(7880).programs / "llama-perplexity", *perplexity_command[1:]]

    cured = run(command, "--simulate", "cuda", *TWO, "--wait-after", finding, env=variables)

    assert_cured(cured, finding)


@pytest.mark.parametrize(
    ("runtime", "source"), [("cuda13", "pinned_reuse.cu"), ("hip", "pool_free.cpp")]
)
def test_wait_after_in_a_program_without_ggml(run, tmp_path, runtime, source):
    make = toolkit(runtime).compile if runtime == "hip" else toolkit(runtime).nvcc
    program = make(REPOSITORY / "examples/runtime" / source, tmp_path / "example")
    simulate = ("--simulate", runtime.rstrip("0123456789"))
    (finding,) = run([program], *simulate).ids

    assert_cured(run([program], *simulate, "--wait-after", finding), finding)
