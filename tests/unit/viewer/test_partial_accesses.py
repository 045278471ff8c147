"""Strided accesses, rows picked by indices and host frees, as reports and the browser say them."""

from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.viewer.reports.wording import describe_memory
from support import in_process
from support.browsing import after, browsing
from support.story import DEVICE, GPU, Story, frames, read, write
from support.written import by_rows, freed, save, strided


def explain(story, subject, folder):
    return in_process.explain(save(story, folder / "trace.db"), subject)


def memory(story):
    (finding,) = story.judge().findings
    return describe_memory(finding)


def test_a_report_counts_only_the_bytes_that_are_shared():
    assert memory(strided()) == "GPU0 buffer (device), bytes 0-528, 48 of them in 3 pieces"
    assert memory(by_rows(2)) == "GPU0 buffer (device), bytes 128-192"
    assert memory(freed()) == "ordinary memory, 256 bytes at 0x7000"


def test_rows_beyond_counting_are_not_counted():
    story = Story()
    story.launch(GPU, read(DEVICE, 0, 2**40)._replace(width=1, stride=2))
    story.host("tensor_set", write(DEVICE, 0, 2**40))

    assert memory(story).endswith("only some rows of them")


@browsing(strided)
async def test_the_bar_leaves_the_gaps_empty(pilot):
    screen = await after(pilot)
    bars = {line[:11].strip(): line[11:] for line in screen.splitlines()}

    assert len(bars["1st read"].split()) == 4
    assert len(bars["2nd write"].split()) == 1
    assert len(bars["overlap"].replace("░", " ").split()) == 3
    assert "48 bytes overlap" in screen
    assert "bytes 0-784, 16 of every 256" in await after(pilot, "enter", "left")


def test_explain_tells_rows_that_differ_from_rows_that_are_ordered(tmp_path):
    text = explain(by_rows(5, 6), "table", tmp_path)

    assert "no byte in common 2 times nothing orders them, but their rows differ" in text
    assert text.endswith("every recorded access is ordered or on other rows (4 pairs).")


def test_explain_finds_the_rows_that_meet(tmp_path):
    assert "NOT ORDERED 1 conflict, first #5 and #6" in explain(by_rows(5, 2), "table", tmp_path)


def test_explain_leaves_out_who_touches_only_the_gaps(tmp_path):
    story = Story()
    story.host("tensor_set", write(DEVICE, 16, 64, "between"), stack=frames("fill"))
    story.launch(GPU, read(DEVICE, 0, 784, "view")._replace(width=16, stride=256))

    assert "graph launch" not in explain(story, "between", tmp_path)


def test_explain_names_a_free_of_host_memory(tmp_path):
    text = explain(freed(), freed().judge().findings[0].id, tmp_path)

    assert "#2 the host frees the same bytes: memory free #2 decode" in text


def test_the_index_keeps_known_and_unknown_rows_apart(tmp_path):
    with open_index(save(by_rows(None, 2, 2), tmp_path / "trace.db")) as index:
        (finding,) = judge(index.analysis, Gate()).findings

        assert index.example(finding.example).later == 6
