"""`make test-gpu` goes on after any step, and its report is whole, true and safe to publish."""

import getpass
import os
import select
import socket
import sys

import pytest

from gpu.report import Report, verdict_of
from gpu.steps import SKIPPED_STATUS, Runner, Status, Step

LONG = 1000


@pytest.fixture
def step(tmp_path):
    def make(name, code, share=1, runs_on_gpu=True):
        return Step(name, ["sh", "-c", code], tmp_path, share, runs_on_gpu)

    return make


@pytest.fixture
def run_steps(tmp_path):
    """Returns the report's text."""

    def start(*steps, time_limit=LONG, places=None):
        report = Report(tmp_path / "report.md", None, places or {})
        Runner(time_limit, report.write).run(*steps)
        return report.path.read_text()

    return start


def test_it_goes_on_after_a_step_that_fails_crashes_hangs_or_cannot_start(
    step, run_steps, tmp_path
):
    steps = [
        step("fails", "echo it went wrong; exit 1"),
        step("crashes", "kill -SEGV $$"),
        step("hangs", "trap '' TERM; sleep 600", share=0.5 / LONG),
        Step("absent", [tmp_path / "absent"], tmp_path, 1),
        step("skips", f"echo install it; exit {SKIPPED_STATUS}"),
        step("passes", "echo all is well"),
    ]

    text = run_steps(*steps)

    assert [one.status for one in steps] == [
        *(Status.FAILED, Status.CRASHED, Status.TIMED_OUT, Status.FAILED),
        *(Status.SKIPPED, Status.PASSED),
    ]
    assert verdict_of(steps, None) == ("FAILED: fails, crashes, hangs, absent", 1)
    for words in ["it went wrong", "signal 11", "killed after", "install it", "all is well"]:
        assert words in text


def test_what_a_step_leaves_running_is_ended(step, run_steps, tmp_path):
    os.mkfifo(tmp_path / "held")
    reader = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)

    run_steps(step("leaves", "exec 3>held; sleep 600 &"))

    assert select.select([reader], [], [], 60)[0]
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_the_report_is_up_to_date_while_a_step_runs(step, run_steps, tmp_path):
    run_steps(step("one", "echo first"), step("two", "cp report.md seen"), step("three", "true"))

    seen = (tmp_path / "seen").read_text()
    for words in [
        "| one | passed",
        "first",
        "| two | running",
        "| three | not run",
        "inconclusive",
    ]:
        assert words in seen


def test_a_hang_leaves_time_for_the_later_steps(step):
    steps = [step("hangs", "sleep 600"), *(step(str(number), "true") for number in range(39))]
    Runner(40, lambda _: None).run(*steps)

    assert steps[0].status is Status.TIMED_OUT
    assert steps[-1].status is Status.PASSED


def test_a_step_that_the_time_limit_leaves_out_rules_out_a_pass(step, run_steps):
    text = run_steps(step("late", "true"), time_limit=0)

    assert "inconclusive: not every step has run" in text
    assert "no time was left" in text


@pytest.mark.parametrize(
    ("on_gpu", "standin", "verdict"),
    [
        (Status.PASSED, None, ("passed, without other", 0)),
        (Status.SKIPPED, None, ("inconclusive: nothing ran on a GPU", 3)),
        (Status.INTERRUPTED, None, ("inconclusive: not every step has run", 3)),
        (Status.PASSED, "hip", ("rehearsed on the stand-in `hip`; nothing ran on a GPU", 0)),
    ],
)
def test_only_work_on_a_gpu_is_a_pass(step, on_gpu, standin, verdict):
    steps = [step("build", "", runs_on_gpu=False), step("pairs", ""), step("other", "")]
    for one, status in zip(steps, [Status.PASSED, on_gpu, Status.SKIPPED], strict=True):
        one.status = status

    assert verdict_of(steps, standin) == verdict


def test_the_report_names_no_home_user_host_or_given_file(step, run_steps, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", "/data/people/ada")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "box7.example.org")
    (model := tmp_path / "secret.gguf").touch()
    said = f"-I/data/people/ada/x /home/bob/y ada@box7 box7.example.org {model} secret.gguf adapter"

    text = run_steps(step("s", f"echo '{said}'"), places={"MODEL": model})

    assert "\n-I~/x ~/y USER@HOST HOST MODEL MODEL adapter\n" in text


def test_a_steps_output_is_plain_text_of_bounded_length(run_steps, tmp_path):
    code = r"import os; os.write(1, b'```\x1b[31mred\xff\n' + b'line\n' * 99999 + b'the end')"

    text = run_steps(Step("loud", [sys.executable, "-c", code], tmp_path, 1))

    assert "``````\n```red\ufffd\n" in text
    assert text.endswith("the end\n``````\n")
    assert len(text) < 30_000
