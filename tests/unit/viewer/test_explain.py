import re

import pytest

from hazard_trace.viewer.workflows.sweep.models import write_mtp_model
from support.builds import NEWEST
from support.in_process import explain, findings_of, invoke
from support.story import DEVICE, GPU, Story, frames, read, write
from support.tool import assert_one_line_error, tool
from support.written import HOSTILE, HOSTILE_SHOWN, cut_short, hostile, save, serving


@pytest.fixture
def trace(tmp_path):
    return save(serving(), tmp_path / "trace.db")


def test_a_findings_story_has_the_last_wait_the_gap_and_the_late_wait(tmp_path):
    story = serving(1, fixed=True)
    story.launch(GPU, read(DEVICE, tensor="mask"), stack=frames("compute"))
    story.host("tensor_set", write(DEVICE), stack=frames("set_inputs"))
    story.synchronize(GPU)
    trace = save(story, tmp_path / "trace.db")
    identity = findings_of(trace)[0]["id"]
    text = explain(trace, identity)

    assert (
        "#3 the host waits for GPU0 in synchronize #3; that covers its work only up to #2 "
        "sample < serve #12 GPU0 is given graph launch #12, which reads mask compute "
        "MISSING nothing makes the host wait for #12 "
        "#13 the host writes the same bytes: tensor set #13 set_inputs "
        "#14 too late, the host waits for GPU0 in synchronize #14"
    ) in text
    assert explain(trace, identity[:4].upper()) == text


def test_an_ordered_pair_shows_its_chain_of_waits(trace):
    text = explain(trace, "hidden")

    assert "first #2 and #6: GPU1 waits for GPU0 up to #4 in event wait #5 from compute" in text
    assert (
        "#2 is complete once GPU1 waits for GPU0 up to #4 in event wait #5 from compute, "
        "then the host waits for GPU1 in synchronize #8 from sample"
    ) in text
    assert "in synchronize #8 from sample, then the host submits #11" in text
    assert text.endswith("hidden: every recorded access is ordered (3 pairs).")


def test_an_unordered_pair_names_its_finding(trace):
    (finding,) = findings_of(trace)

    assert (
        "B (graph launch) then A (tensor set): NOT ORDERED "
        f"3 conflicts, first #2 and #3: write-after-read {finding['id']}"
    ) in explain(trace, "mask")


def test_bytes_are_followed_under_other_names_and_neighbours_are_not(tmp_path):
    story = Story()
    story.launch(GPU, read(DEVICE, 64, 128, "mask"))
    story.host("tensor_set", write(DEVICE, 0, 64, "before"), stack=frames("neighbour"))
    story.host("tensor_set", write(DEVICE, 127, 200, "scratch"), stack=frames("reuser"))
    text = explain(save(story, tmp_path / "trace.db"), "mask")

    assert "neighbour" not in text
    assert "in reuser, 1 time writes GPU0 buffer (device), reused as scratch" in text
    assert text.endswith("1 of 1 pair is not ordered.")


def test_a_run_without_queued_work_proves_no_order(tmp_path):
    story = Story()
    story.host("tensor_set", write(DEVICE))

    assert "shows nothing about it" in explain(save(story, tmp_path / "trace.db"), "x")


def test_an_inconclusive_run_proves_no_order(tmp_path):
    text = explain(save(cut_short(), tmp_path / "trace.db"), "hidden")

    assert "Gap: the program was killed by SIGKILL" in text
    assert text.endswith("but the run is inconclusive.")


def test_completion_offers_no_name_that_a_shell_would_act_on(tmp_path):
    story = Story()
    for name in ("mask", "mask$(reboot)", "mask;x", "mask (copy)", "m*", "mask#0"):
        story.host("tensor_set", write(DEVICE, tensor=name))
    save(story, tmp_path / "trace.db")
    typed = {"COMP_WORDS": "hazard-trace explain ~/trace.db m", "COMP_CWORD": "3"}
    result = tool(env=typed | {"_HAZARD_TRACE_COMPLETE": "bash_complete", "HOME": str(tmp_path)})

    assert result.stdout.split() == ["plain,mask", "plain,mask#0"]


@pytest.mark.parametrize(
    ("subject", "hint"),
    [("t_hidden", "did you mean hidden"), ("LOGIT", "did you mean logits"), ("' OR 1--", "report")],
)
def test_an_unknown_name_gets_near_matches(trace, subject, hint):
    assert_one_line_error(invoke("explain", trace, subject), subject, hint)


def test_hostile_names_stay_plain_text(tmp_path):
    trace = save(hostile(), tmp_path / "trace.db")

    for subject in (HOSTILE, findings_of(trace)[0]["id"]):
        text = explain(trace, subject)
        assert HOSTILE_SHOWN in text
        assert text.isprintable()


@pytest.mark.parametrize("build", [9222, NEWEST], indirect=True)
def test_with_mtp_the_hidden_states_download_is_ordered_and_the_inputs_are_not(
    run, build, tmp_path
):
    model = tmp_path / "mtp.gguf"
    write_mtp_model(model)
    drafting = ("--spec-type", "draft-mtp", "--spec-draft-n-max", 3)
    server = build.server(model, "-ngl", 99, "-np", 4, "-ub", 16, *drafting)
    trace = run(server, "--simulate", "integrated", "--exercise").trace
    hidden = explain(trace, "h_nextn" if build.name == "newest" else "h_pre_norm")

    assert re.search(r"\(graph launch\) then \w \(asynchronous download\): ordered", hidden)
    assert re.search(r"\(asynchronous download\) then \w \(graph launch\): ordered", hidden)
    assert "every recorded access is ordered" in hidden
    for name in ("mtp_h_input", "attn_inp_kq_mask"):
        assert re.search(r"\(graph launch\) then \w \([\w ]+\): NOT ORDERED", explain(trace, name))
