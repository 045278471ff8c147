"""`export` draws what the core concludes, in a file that keeps to the Trace Event format."""

import errno
import gc
import io
import os
import signal
from collections import Counter

import pytest

from hazard_trace.sanitizer.analysis.analyser import analyse
from hazard_trace.sanitizer.core.order import Observer
from hazard_trace.sanitizer.gate.verdict import Gate
from hazard_trace.tracer.progress import SILENT, Progress
from hazard_trace.tracer.trace.events import Event, Hole, Layer
from hazard_trace.viewer.export.exporter import Exporter
from hazard_trace.viewer.export.trace_events import TraceEventFile
from support import released, written
from support.brute_force.backend_programs import BackendProgram, IntegratedProgram
from support.brute_force.runtime_programs import RuntimeProgram
from support.in_process import findings_of, invoke
from support.perfetto import ask_perfetto
from support.spools import Spooler, collected, live_run, make_spool
from support.story import DEVICE, GPU, Story, read
from support.tool import assert_one_line_error, query
from support.trace_events import Export
from support.written import alter, save, serving

HOST = "host thread 100"
PROGRAMS = {
    "ggml": BackendProgram,
    "integrated": IntegratedProgram,
    "cuda": lambda seed: RuntimeProgram(seed, Layer.CUDA),
    "hip": lambda seed: RuntimeProgram(seed, Layer.HIP),
}


def text_of(story, progress=SILENT):
    file = io.StringIO()
    Exporter(story, Gate(), TraceEventFile(file)).run(progress)
    return file.getvalue()


def drawn(story):
    return Export(text_of(story))


def exported(trace, *options):
    output = trace.with_suffix(".json")
    result = invoke("export", trace, "-o", output, *options)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return Export(output.read_text())


def played(program, seed):
    story = Story()
    story.log = [event._replace(stack=None) for event in PROGRAMS[program](seed).play()]
    return story


def microseconds(slices):
    """A story's events are 25 µs apart."""
    return [(one.name, one.start // 1000, one.end // 1000) for one in slices]


@pytest.fixture
def trace(tmp_path):
    return save(serving(), tmp_path / "trace.db")


def test_threads_and_queues_have_tracks_and_a_queue_says_what_its_time_is():
    story = serving(1)
    story.log[0] = story.log[0]._replace(thread=101)

    assert {(one.process, one.track) for one in drawn(story).slices} == {
        ("program (pid 100)", track)
        for track in (
            HOST,
            "host thread 101",
            "GPU0 (pending, not GPU time)",
            "GPU1 (pending, not GPU time)",
            "findings",
        )
    }


def test_waits_are_slices_and_edges_are_flows():
    export = drawn(serving(1))
    (wait,) = export.of("wait")

    assert microseconds([wait]) == [("synchronize", 200, 225)]
    assert (wait.track, wait.args["callers"]) == (HOST, "sample < serve")
    assert export.arrows("order") == [
        ("wait", ("GPU0", 4), ("GPU1", 5)),
        ("wait", ("GPU1", 8), (HOST, 9)),
    ]
    assert microseconds(export.of("pending")) == [
        ("pending: 1 graph launch", 50, 225),
        ("pending: 1 graph launch, 1 asynchronous download", 150, 225),
    ]


def test_work_that_outlasts_a_wait_goes_on_in_the_next_slice():
    story = Story()
    story.launch(GPU, read(DEVICE))
    story.add("event_record", queue=GPU, gpu_event=1)
    story.launch(GPU, read(DEVICE))
    story.end_wait(story.add("event_synchronize", gpu_event=1))
    story.synchronize(GPU)

    assert [span for _, *span in microseconds(drawn(story).of("pending"))] == [
        [25, 125],
        [125, 175],
    ]


def test_a_finding_is_marked_once_and_so_is_each_of_its_conflicts(trace, tmp_path):
    (finding,) = findings_of(trace)
    title = f"write-after-read {finding['id']}"
    export, control = exported(trace), exported(save(serving(fixed=True), tmp_path / "fixed.db"))
    (mark,) = export.of("finding")

    assert (mark.name, mark.args["tensors"], mark.args["conflicts"]) == (title, "mask", "3")
    assert "wait for GPU0" in mark.args["fix"]
    assert [(one.name, one.track) for one in export.of("conflict")] == [(title, HOST)] * 3
    assert export.arrows("conflict") == [
        (f"missing wait: {title}", ("GPU0", launch), (HOST, launch + 1)) for launch in (2, 11, 20)
    ]
    assert control.of("pending") and not control.of("finding") and not control.of("conflict")
    assert control.about["Verdict"] == "clean (no findings)"


def test_a_suppressed_conflict_is_not_marked(trace, tmp_path):
    accepted = tmp_path / "accepted.toml"
    accepted.write_text('[[suppress]]\ntensor = "mask"\nreason = "harmless"\n')
    export = exported(trace, "--suppressions", accepted)

    assert export.of("pending") and not export.of("finding") and not export.arrows("conflict")


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_operation_edge_and_conflict_of_a_random_program_is_drawn(program):
    """All their events have one time, which is the hardest case for nesting."""
    seen = Counter()
    for seed in range(25):
        story, observer = played(program, seed), Observer()
        edges, conflicts, operations = [], [], []
        observer.edge, observer.conflict = edges.append, conflicts.append
        observer.operation = lambda *what, operations=operations: operations.append(what)
        analyse(story, observer=observer)
        export = drawn(story)

        assert Counter((start[1], end[1]) for _, start, end in export.arrows("order")) == Counter(
            (edge.token.event.id, edge.cause.id) for edge in edges
        ), seed
        assert {(start[1], end[1]) for _, start, end in export.arrows("conflict")} == {
            (one.earlier.event.id, one.later.event.id) for one in conflicts
        }, seed
        for event, queue, _ in operations:
            assert not queue or any(
                one.track.startswith(queue.name)
                and one.args["first"] <= event.id <= one.args["last"]
                for one in export.of("pending")
            ), seed
        seen.update(edges=len(edges), conflicts=len(conflicts), operations=len(operations))

    assert min(seen.values()) > 10


def test_a_hang_shows_until_the_process_was_last_alive(tmp_path):
    export = exported(save(written.hung(seconds=45), tmp_path / "hung.db"))
    unfinished = [one for one in export.slices if "the trace ends" in one.args.get("end", "")]

    assert Counter(one.category for one in unfinished) == {"wait": 1, "pending": 2}
    assert {one.end // 10**9 for one in unfinished} == {45}
    assert export.about["Verdict"].startswith("inconclusive")


def test_waits_nest_even_if_one_never_returns_inside_another():
    story = Story()
    outer = story.add("synchronize", queue=GPU)
    story.add("wait_failed", related=story.add("synchronize", queue=GPU).id)
    inner = story.add("synchronize", queue=GPU)
    story.end_wait(outer)
    story.end_wait(inner)

    assert [one.args["end"] for one in drawn(story).of("wait")] == [
        "returned at #5",
        "failed at #3",
        "no return was seen",
    ]


def test_what_is_open_ends_where_events_are_missing():
    story = serving(1)
    story.holes = [Hole(3, 1)]
    export = drawn(story)

    assert export.of("pending")[0].args["end"] == "no wait was seen: events are missing"
    assert microseconds(export.of("gap")) == [("events are missing", 50, 50)]
    assert export.of("conflict") == []


def test_processes_with_one_pid_stay_apart(tmp_path):
    spool = make_spool(tmp_path / "spool")
    for pid, start in (100, 0), (100, 1), (200, 2):
        Spooler(spool, serving(1), pid=pid, start=start).write()
    export = exported(collected(spool, tmp_path / "trace.db"))

    assert Counter(one.process for one in export.of("wait")) == {
        "program100 (pid 100)": 2,
        "program200 (pid 200)": 1,
    }
    assert len(export.arrows("conflict")) == 3


def test_a_live_trace_is_exported_as_far_as_it_goes(tmp_path):
    spool = make_spool(tmp_path / "spool", exit_status=None)
    Spooler(spool, serving()).write(up_to=8, flags=0, alive_for=2)
    run = live_run(spool, tmp_path / "trace.db")
    try:
        run.step()
        export = exported(tmp_path / "trace.db")
        refusal = invoke("export", tmp_path / "trace.db", "-o", tmp_path / "trace.db")
    finally:
        run.close()

    assert "still running" in export.about["Doubts"]
    assert [one.end // 10**9 for one in export.of("wait")] == [2]
    assert_one_line_error(refusal, "is a trace")


@pytest.mark.parametrize(
    "name", ["cuda-race", "callback", pytest.param("trimmed", marks=pytest.mark.slow)]
)
def test_a_format_1_trace_has_all_its_events_and_findings(name, tmp_path):
    trace = released.unpack_trace(name, tmp_path)
    export = exported(trace)

    assert len({one.args["event"] for one in export.slices if "event" in one.args}) == len(
        query(trace, "SELECT id FROM events")
    )
    assert sorted(one.name for one in export.of("finding")) == sorted(
        f"{one['kind']} {one['id']}" for one in findings_of(trace)
    )
    assert bool(export.of("gap")) == (name == "trimmed")


def test_names_stay_plain_text(tmp_path):
    export = exported(save(written.hostile(), tmp_path / "hostile.db"))
    texts = [
        str(text)
        for one in export.slices
        for text in (one.process, one.track, one.name, *one.args.values(), *export.about.values())
    ]

    assert all(text.isprintable() for text in texts)
    assert any(written.HOSTILE_SHOWN in one.track for one in export.slices)


def test_an_empty_trace_gives_an_empty_timeline(tmp_path):
    assert exported(save(Story(), tmp_path / "empty.db")).slices == []


def test_it_keeps_no_event_that_is_done(monkeypatch):
    monkeypatch.setattr("hazard_trace.viewer.export.exporter._BATCH", 300)
    story, held, progress = serving(100), [], Progress()
    progress.advance = lambda *_: held.append(sum(type(one) is Event for one in gc.get_objects()))
    text_of(story, progress)

    assert len(held) == 3 and held[2] - held[1] < 10


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_it_never_overwrites_a_trace(trace, tmp_path, link):
    before, output = trace.read_bytes(), tmp_path / "link.json" if link else trace
    if link:
        link(trace, output)

    assert_one_line_error(invoke("export", trace, "-o", output), "is a trace", "another -o")
    assert trace.read_bytes() == before


def test_a_bad_trace_or_output_gets_one_line_and_leaves_nothing(trace, tmp_path):
    output, text = tmp_path / "out.json", tmp_path / "text.db"
    text.write_text("no trace")
    damaged = alter(
        save(serving(), tmp_path / "damaged.db"), "UPDATE events SET queue_id = 99 WHERE id = 20"
    )
    before = sorted(tmp_path.iterdir())

    for source, target, problem in (
        (tmp_path / "absent.db", output, "does not exist"),
        (text, output, "is not a trace"),
        (damaged, output, "is damaged"),
        (trace, tmp_path, "is not a regular file"),
        (trace, tmp_path / "absent/out.json", "there is no folder"),
    ):
        assert_one_line_error(invoke("export", source, "-o", target), problem)
    assert sorted(tmp_path.iterdir()) == before


def fill_the_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def press_ctrl_c(*_):
    raise KeyboardInterrupt


def terminate(*_):
    assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("mishap", "status", "message"),
    [(fill_the_disk, 2, "No space left"), (press_ctrl_c, 130, ""), (terminate, 130, "")],
)
def test_an_export_that_stops_halfway_leaves_the_earlier_file(
    trace, tmp_path, monkeypatch, mishap, status, message
):
    output = tmp_path / "out.json"
    output.write_text("earlier")
    monkeypatch.setattr(TraceEventFile, "flow", mishap)
    result = invoke("export", trace, "-o", output)

    assert result.returncode == status and message in result.stderr
    assert sorted(tmp_path.iterdir()) == [output, trace]
    assert output.read_text() == "earlier"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["ggml-race", "cuda-clean", "hung", "ggml", "hip"])
def test_perfetto_imports_every_slice_and_flow(source, tmp_path):
    path = tmp_path / f"{source}.json"
    if source in PROGRAMS:
        path.write_text(max((text_of(played(source, seed)) for seed in range(25)), key=len))
    else:
        exported(released.unpack_trace(source, tmp_path))
    export = Export(path.read_text())
    problems, slices, flows = ask_perfetto(
        path,
        # Perfetto counts a dropped slice or flow as mere information.
        """SELECT json_quote(name) AS row FROM stats WHERE value > 0
           AND name NOT LIKE '%duration_ns' AND name != 'json_display_time_unit'""",
        """SELECT json_array(thread.name, category, slice.name) AS row FROM slice
           JOIN thread_track ON thread_track.id = track_id JOIN thread USING (utid)""",
        """SELECT json_array(extract_arg(a.arg_set_id, 'args.event'),
                             extract_arg(b.arg_set_id, 'args.event')) AS row
           FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in""",
    )

    assert problems == []
    assert sorted(slices) == sorted([one.track, one.category, one.name] for one in export.slices)
    assert flows and sorted(flows) == sorted(
        [one.start.args["event"], one.end.args["event"]] for one in export.flows
    )
