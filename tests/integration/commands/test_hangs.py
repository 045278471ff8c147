"""What the reports and the browser say of a program that is stuck."""

import json
import os
import signal
import subprocess
import time
from dataclasses import replace

import pytest

from hazard_trace.sanitizer.timeline.follow import follow
from hazard_trace.viewer.reports.json import render_json
from hazard_trace.viewer.reports.junit import render_junit
from hazard_trace.viewer.reports.markdown import render_markdown
from hazard_trace.viewer.reports.sarif import render_sarif
from hazard_trace.viewer.reports.text import render_text
from hazard_trace.viewer.workflows.sweep.models import write_mtp_model
from support.browsing import after, browsing, drive_browser, until
from support.builds import NEWEST
from support.story import DEVICE, GPU, Story, frames, read, write
from support.tool import TOOL, report_of, tool
from support.written import hung, serving


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("render", [render_text, render_markdown, render_sarif, render_junit])
def test_every_format_has_the_waits_the_pending_work_and_the_backlog(render):
    text = words(render(hung().judge()))

    assert "thread 100 of program (pid 100) had waited at least 45.0 s for GPU0" in text
    assert "sample < serve" in text.replace("&lt;", "<")
    assert (
        "GPU0: 1 graph launch, 1 asynchronous download, from graph launch #5 to #6; "
        "the host was waiting"
    ) in text
    assert "GPU1: 1 asynchronous upload, #7; never waited for" in text
    assert "the most graphs pending at once: 2 on GPU0 (at #2)" in text


def test_json_has_them_as_values():
    report = json.loads(render_json(hung().judge()))

    assert [(one["actor"], one["operation"], one["host_waiting"]) for one in report["pending"]] == [
        ("GPU0", "graph_launch", True),
        ("GPU0", "tensor_get_async", True),
        ("GPU1", "tensor_set_async", False),
    ]
    assert report["waits"] == [
        {
            "pid": 100,
            "thread": 100,
            "operation": "synchronize",
            "event": 8,
            "queues": ["GPU0"],
            "seconds": 45.0,
            "stack": ["sample", "serve"],
        }
    ]
    assert report["backlog"] == [{"queue": "GPU0", "pid": 100, "graphs": 2, "event": 2}]


def test_a_run_that_ended_well_has_only_a_backlog():
    text = render_text(serving(fixed=True).judge())

    assert "Backlog" in text
    assert not any(label in text for label in ("Waiting", "Pending", "Last call"))


def test_a_host_that_is_stuck_outside_a_wait_has_a_last_call():
    story = Story()
    story.launch(GPU, read(DEVICE))
    story.host("tensor_get", write(DEVICE, 64, 128), stack=frames("save_state"))
    story.processes[1] = story.processes[1]._replace(finished=False)

    assert "Last call tensor get #2 in program (pid 100) save_state" in words(
        render_text(story.judge())
    )


def test_many_queues_of_one_name_are_told_apart_and_abridged():
    story = Story()
    for number in range(1, 10):
        story.launch(replace(GPU, id=number), read(DEVICE))
    brief, full = (words(render_text(story.judge(), full)) for full in (False, True))

    assert "GPU0/6: 1 graph launch, #6; never waited for and 3 more queues" in brief
    assert "GPU0/9: 1 graph launch, #9" in full


@browsing(lambda: hung(7500))
async def test_the_browser_opens_on_the_hang(pilot):
    screen = await after(pilot)

    assert "in a wait for 2 h 5 min" in screen.splitlines()[1]
    assert "At the end" in screen
    assert "asynchronous download #6  the host waits for it" in await after(pilot, "end")
    assert "had waited at least 2 h 5 min" in await after(pilot, "2")


def wait_for_hang(run, trace):
    while True:
        assert run.poll() is None
        report = report_of(trace) if trace.exists() else {"waits": []}
        if any(wait["seconds"] > 2 for wait in report["waits"]):
            return report
        time.sleep(0.5)


@pytest.mark.parametrize(
    "build", [pytest.param(9222, marks=pytest.mark.slow), NEWEST], indirect=True
)
def test_a_queue_that_never_completes_under_tensor_parallel_mtp(build, tmp_path):
    model, trace = tmp_path / "mtp.gguf", tmp_path / "trace.db"
    write_mtp_model(model)
    server = build.server(
        *(model, "-ngl", 99, "-np", 1, "-ub", 16, "-sm", "tensor", "-fa", "on", "-fit", "off"),
        *("--spec-type", "draft-mtp", "--spec-draft-n-max", 3),
    )
    options = ("--simulate", "discrete", "--devices", 2, "--exercise")
    command = list(map(str, [TOOL, "run", "-o", trace, *options, "--", *server]))
    environment = os.environ | {"HAZARD_TRACE_SIMULATE_HANG": "1:400"}

    async def watch_it_being_killed(pilot):
        assert "LIVE" in await until(pilot, "has waited")
        os.kill(running["waits"][0]["pid"], signal.SIGKILL)
        assert "LIVE" not in await until(pilot, "had waited at least")

    with subprocess.Popen(
        command, env=environment, stderr=subprocess.DEVNULL, start_new_session=True
    ) as run:
        try:
            running = wait_for_hang(run, trace)
            with follow(trace) as follower:
                drive_browser(follower, watch_it_being_killed, (120, 40))
            run.wait()
        finally:
            if run.poll() is None:
                os.killpg(run.pid, signal.SIGKILL)
    killed = report_of(trace)

    assert (running["program"]["running"], killed["program"]["running"]) == (True, False)
    assert killed["pending"] == running["pending"]
    (wait,) = killed["waits"]
    assert wait["seconds"] >= running["waits"][0]["seconds"]
    assert any(frame.startswith("llama_context::") for frame in wait["stack"])
    graphs = [one for one in killed["pending"] if one["operation"] == "graph_launch"]
    assert {one["actor"] for one in graphs if one["host_waiting"]} == {"SIM0", "SIM1"}
    assert {one["queue"][:4] for one in killed["backlog"] if one["graphs"] > 1} == {"SIM0", "SIM1"}
    assert "Waiting" in tool("report", trace, "--format", "markdown").stdout
