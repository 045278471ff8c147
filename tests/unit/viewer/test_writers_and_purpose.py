"""Who stores into a finding's bytes, and what they hold when no tensor names them."""

import pytest

from hazard_trace.sanitizer.findings.advice import advice, summary
from hazard_trace.sanitizer.gate.add_suppression import accept
from hazard_trace.sanitizer.gate.verdict import judge, load_gate
from hazard_trace.tracer.trace.events import Buffer, Memory
from hazard_trace.viewer.browser.details import finding_page
from hazard_trace.viewer.reports.wording import describe_purpose, describe_writers
from support.browsing import browser_of
from support.in_process import explain, findings_of, invoke
from support.story import DEVICE, GPU, OTHER_GPU, PINNED, Story, frames, read, write
from support.written import RUN, save

PEER = Buffer(5, "GPU1", "CUDA", "GPU1", Memory.DEVICE, size=1024)
INPUTS = {"positions": (0, 64), "mask": (64, 128), "rows": (128, 192)}


def storing(*stores):
    """Each store is a function, or "" for one without a stack, and the input that it overwrites."""
    story = Story()
    story.run = RUN
    for function, tensor in stores:
        inputs = (read(PINNED, *place, name) for name, place in INPUTS.items())
        story.launch(GPU, *inputs, stack=frames("compute", "decode"))
        stack = frames(function, "set_inputs", "decode") if function else ()
        story.add("host_store", write(PINNED, *INPUTS[tensor], tensor=""), stack=stack)
        story.synchronize(GPU)
    return story


def reducing(operator="ADD", scratch="", sender=DEVICE):
    story = Story()
    story.run = RUN
    shared = frames("ggml_split_compute", module="libggml-base.so") + frames("decode")
    received = read(PEER, 64, 128, scratch)._replace(consumer=operator, operand=1)
    own = read(PEER, tensor="sum")._replace(consumer=operator, operand=0)
    story.launch(OTHER_GPU, own, received, write(PEER, tensor="sum"), stack=shared)
    copied = read(sender, 256, 320, "part"), write(PEER, 64, 128, scratch)
    story.add("tensor_copy_async", *copied, queue=GPU, stack=shared)
    return story


def outputs_of(story, folder):
    trace = save(story, folder / "story.db")
    (finding,) = findings_of(trace)
    texts = [invoke("report", trace, "--format", one).stdout for one in ("text", "markdown")]
    with browser_of(story, folder) as browser:
        page = finding_page(browser.model, browser.model.result.findings[0], 200)
        texts += [explain(trace, finding["id"]), " ".join(line.plain for line in page)]
    return finding, [" ".join(text.split()) for text in texts]


def test_every_output_lists_each_writer_with_its_tensors(tmp_path):
    stores = ("", "mask"), ("fill", "positions"), ("mark", "mask"), ("fill", "rows")

    finding, texts = outputs_of(storing(*stores), tmp_path)

    assert finding["writers"] == [
        {"function": name, "tensors": tensors, "stack": [name, "set_inputs", "decode"]}
        for name, tensors in (("fill", ["positions", "rows"]), ("mark", ["mask"]))
    ]
    assert finding["later"]["stack"][0] == "fill"
    assert "before the write in set_inputs" in finding["advice"]
    for text in texts:
        assert "writer fill: positions, rows writer mark: mask" in text


def test_a_tensor_whose_writer_is_unknown_is_listed_as_such():
    (partly,) = storing(("", "mask"), ("fill", "rows")).judge().findings
    (single,) = storing(("fill", "mask"), ("fill", "rows")).judge().findings

    assert describe_writers(partly, 9) == ["fill: rows", "no stack recorded: mask"]
    assert describe_writers(single, 9) == []
    assert "before the write in fill" in advice(single)


def test_an_accepted_store_stays_so_in_a_run_that_has_no_stacks(tmp_path):
    result, path = storing(("fill", "mask")).judge(), str(tmp_path / "accepted.toml")
    (finding,) = result.findings

    accept(path, finding, result.conflicts[finding.fingerprint], "known")

    gate = load_gate(suppressions=[path])
    assert judge(storing(("", "mask")).judge().analysis, gate).findings == []
    assert len(judge(storing(("fill", "rows")).judge().analysis, gate).findings) == 1


def test_every_output_says_what_unnamed_bytes_hold(tmp_path):
    finding, texts = outputs_of(reducing(), tmp_path)

    assert finding["purpose"] == (
        "an unnamed tensor: the read is operand 1 of ADD, which updates sum in place; "
        "the write copies part from GPU0"
    )
    for text in texts:
        assert "overwrote the partial sums of an all-reduce" in text
        assert finding["purpose"] in text
        assert "both come from ggml_split_compute" in text


@pytest.mark.parametrize(
    "change", [{"operator": "MUL"}, {"sender": PEER}, {"sender": PINNED}, {"scratch": "named"}]
)
def test_other_copies_are_not_called_an_all_reduce(change):
    (finding,) = reducing(**change).judge().findings

    assert "overwrote bytes" in summary(finding)
    assert bool(describe_purpose(finding)) == ("scratch" not in change)
