"""The built-in workload, against a mock that logs what it gets and against real servers."""

import json
import os
import socket
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hazard_trace.tracer.workloads.llama_server.options import ServerOptions
from hazard_trace.tracer.workloads.llama_server.prompts import Capacity, new_tokens, plan_rounds
from hazard_trace.viewer.workflows.sweep.models import write_model
from support.builds import KNOWN_HARMLESS, NEWEST
from support.tool import SUPPORT

MOCK = [sys.executable, SUPPORT / "mock_server.py", "-ub", 16]


def failures(recording):
    return [reason for reason in recording.report["reasons"] if "workload" in reason]


def requests(recording):
    assert failures(recording) == []
    return [json.loads(line) for line in recording.stdout.splitlines()]


@settings(derandomize=True, database=None)
@given(st.integers(64, 200_000), st.integers(1, 64), st.integers(1, 4096))
def test_every_round_fits_a_context_that_all_slots_share(context, slots, ubatch):
    capacity = Capacity(context, slots, ubatch)
    for lengths in plan_rounds(capacity):
        at_once = sorted(lengths)[-slots:]

        assert min(lengths) >= 1
        assert sum(length + new_tokens(capacity) for length in at_once) <= context


def test_it_sends_distinct_short_and_long_prompts_together(run):
    sent = requests(run(MOCK, "--exercise"))
    prompts = [tuple(prompt) for request in sent for prompt in request["prompt"]]

    assert [len(request["prompt"]) for request in sent] == [4, 4, 4, 1]
    assert len(set(prompts)) == len(prompts)
    assert min(map(len, prompts)) < 16
    assert all(len(prompt) > 2 * 16 for prompt in sent[1]["prompt"])
    assert {request["n_predict"] for request in sent} == {8}


def test_a_feature_that_stays_idle_is_a_stated_gap(run, tmp_path):
    features = ["-md", "draft.gguf", "--slot-save-path", tmp_path, "--context-shift"]
    recording = run([*MOCK, *features], "--exercise")
    drafts, slot, shift = recording.gaps("workload")

    assert [request["n_predict"] for request in requests(recording)[4:]] == [48, 1, 24]
    assert "drafted only 0 tokens" in drafts
    assert "no slot was saved or restored" in slot
    assert "did not shift" in shift


def test_a_server_that_takes_one_prompt_a_request(run):
    assert len(requests(run([*MOCK, "--single-prompts"], "--exercise"))) == 13


def test_it_allows_for_slow_loading_up_to_the_timeout(run):
    assert requests(run([*MOCK, "--load-seconds", 1], "--exercise"))
    (failure,) = failures(run([*MOCK, "--load-seconds", 30], "--exercise", "--timeout", 1))
    assert "--timeout allows it longer" in failure


def test_a_failed_request_fails_the_workload_without_quoting_the_server(run):
    recording = run([*MOCK, "--fail"], "--exercise")

    recording.assert_inconclusive("/completion answered 500")
    assert b"a private answer" not in recording.trace.read_bytes()


@pytest.fixture
def bystander():
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        listener.setblocking(False)
        yield listener.getsockname()[1]
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_it_talks_only_to_the_programs_own_socket(run, bystander):
    misleading = {"LLAMA_ARG_PORT": str(bystander), "http_proxy": f"http://127.0.0.1:{bystander}"}

    assert requests(run(MOCK, "--exercise", env=misleading))


def test_it_stays_off_a_port_that_someone_else_shares(run, bystander):
    recording = run([*MOCK, "--share-port", bystander], "--exercise")

    recording.assert_inconclusive(f"another process also listens on port {bystander}")


@pytest.mark.parametrize("build", [9222, NEWEST], indirect=True)
@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        ("--api-key first,second", {}),
        ("", {"LLAMA_API_KEY": "from-the-environment"}),
        ("--api-key-file keys.txt", {}),
        ("--api-prefix /llama", {}),
        ("--host server.sock", {}),
        ("-c 256 -np 4 -kvu", {}),
    ],
)
def test_a_real_servers_own_settings(exercise, tmp_path, arguments, variables):
    (tmp_path / "keys.txt").write_text("from-a-file\n")
    server = ["-ub", 16, *arguments.split()]

    exercise("discrete", server=server, env=variables, cwd=tmp_path).assert_clean()


def test_a_real_server_behind_a_shell_that_sets_its_key(exercise):
    shell = ["sh", "-c", 'LLAMA_API_KEY=inner "$@"; echo "ended with $?"', "sh"]
    recording = exercise("integrated", wrapper=shell)

    assert recording.status == 1
    assert recording.report["reasons"] == []
    assert recording.stdout == "ended with 0\n"


def test_a_random_model_whose_answers_are_not_text(run, build, tmp_path):
    model = tmp_path / "bytes.gguf"
    write_model(model, text_only=False)
    command = build.server(model, "-ngl", 99, "-np", 4, "-ub", 16)
    recording = run(command, "--simulate", "discrete", "--exercise", gate=KNOWN_HARMLESS)

    assert "Failed to parse" in recording.stderr
    recording.assert_clean()


def test_a_context_too_small_for_two_ubatches_is_a_stated_gap(exercise):
    recording = exercise("discrete", server=["-c", 256, "-np", 1])

    assert any("span two ubatches" in gap for gap in recording.report["coverage"]["gaps"])


def test_a_server_that_has_just_ended_has_no_options():
    with subprocess.Popen(
        ["sh", "-c", "read line", "--api-key", "k"], stdin=subprocess.PIPE
    ) as one:
        one.stdin.close()
        os.waitid(os.P_PID, one.pid, os.WEXITED | os.WNOWAIT)

        assert ServerOptions(one.pid).keys() == []
