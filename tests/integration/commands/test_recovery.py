"""Whatever is killed, cut or full, what was recorded can be had, and the verdict is honest."""

import fcntl
import json
import os
import random
import shlex
import shutil
import sys
from collections import Counter
from contextlib import closing

import pytest

from hazard_trace.tracer.errors import TraceError
from hazard_trace.tracer.progress import SILENT, Progress
from hazard_trace.tracer.spool import segments
from hazard_trace.tracer.spool.endings import Endings
from hazard_trace.tracer.spool.manifest import Manifest
from hazard_trace.tracer.spool.records import EVENT, read_batch
from hazard_trace.tracer.trace.events import Simulation
from hazard_trace.viewer.reports.json import render_json
from hazard_trace.viewer.workflows import record as live
from hazard_trace.viewer.workflows.pipeline import collect
from support.spools import EXITED, Spooler, collected, judged, live_run, make_spool, sealed
from support.tool import SUPPORT, assert_one_line_error, query, report_of, tool
from support.written import serving, with_more_findings

LOG = "SELECT operation, queue, event - related_event, time_ns FROM event_log ORDER BY event"
AWAIT_COLLECTOR = 'while ls "$HAZARD_TRACE_SPOOL" | grep -q segment; do sleep 0.05; done'


def lost(result):
    return any("events were lost" in doubt for doubt in result.doubts)


@pytest.mark.parametrize(
    ("name", "then", "reason"),
    [
        pytest.param("set", "; kill -KILL $PPID", "the end of the program", id="the launcher"),
        pytest.param("die_with_work_pending", "; kill -KILL $PPID $$", "cut short", id="both"),
    ],
)
def test_the_printed_command_recovers_a_killed_run(tmp_path, compiled, build, name, then, reason):
    script = ["sh", "-c", f'"$@"{then}', "sh", compiled("scenarios.cpp", build), name]
    result = tool("run", "-o", "my trace.db", "--simulate", "discrete", *script, cwd=tmp_path)
    command = shlex.split(result.stderr.splitlines()[0].partition(" with: ")[2])
    recovered = tool(*command[1:], cwd=tmp_path)
    report = report_of(tmp_path / "my trace.db")

    assert (result.returncode, command[0], recovered.returncode) == (-9, "hazard-trace", 0)
    assert command[-1] == str(tmp_path / "my trace.db"), "it must work from any folder"
    assert not (tmp_path / "my trace.db").is_symlink()
    assert report["coverage"]["graph_launches"] == 1
    assert [one["tensors"] for one in report["findings"]] == ([["input"]] if name == "set" else [])
    assert any(reason in one for one in report["reasons"])
    assert ("may not be its last call" in str(report["coverage"]["gaps"])) == (name != "set")


def test_the_recorder_is_told_the_limits(run):
    script = ["sh", "-c", 'echo "$HAZARD_TRACE_DURABLE,$HAZARD_TRACE_MAX_SIZE"']
    recording = run(script, "--durable", "--max-size", "3GB")

    assert recording.stdout == "1,3000000000\n"
    assert recording.stderr.splitlines()[0].endswith(" --max-size 3000000000")


def abandoned_run(folder, story, max_size, cut):
    """A launcher takes the events up to `cut` and dies. The program goes on to its end."""
    spool = make_spool(folder / "spool")
    spooler = Spooler(spool, story, events_per_segment=700).write(cut, flags=0)
    with closing(live_run(spool, folder / "live", max_size)) as trace:
        while trace.step():
            pass
    spooler.write()
    return spool


@pytest.mark.parametrize("max_size", [None, 170_000])
@pytest.mark.parametrize("cut", [5600, 5602])
def test_collect_goes_on_where_a_killed_launcher_stopped(tmp_path, max_size, cut):
    story = with_more_findings(serving(700))
    whole = make_spool(tmp_path / "whole")
    Spooler(whole, story).write()
    spool = abandoned_run(tmp_path, story, max_size, cut)
    expected = judged(collected(whole, tmp_path / "whole.db"))
    result = judged(collected(spool, tmp_path / "trace.db", max_size))

    assert len(list(spool.glob("*.segment"))) <= 3, "the others were deleted as they were taken"
    assert bool(result.analysis.trimmed) == bool(max_size)
    reports = [json.loads(render_json(one)) for one in (result, expected)]
    for report in reports:
        del report["coverage"]["gaps"]
    assert reports[0] == reports[1]
    assert expected.findings[0].count == 700
    assert query(tmp_path / "trace.db", LOG)[-400:] == query(tmp_path / "whole.db", LOG)[-400:]


def test_a_damaged_live_trace_costs_only_its_own_events(tmp_path):
    spool = abandoned_run(tmp_path, serving(200, fixed=True), None, 1500)
    os.truncate(spool / "live.db", 9000)
    result = judged(collected(spool, tmp_path / "trace.db"))

    assert lost(result)
    assert (result.findings, result.analysis.coverage.events) == ([], 800)


def spoil(path, chance):
    """Returns where the damage begins."""
    data = bytearray(path.read_bytes())
    at = chance.randrange(len(data))
    match chance.choice(["cut", "page", "bit", "junk"]):
        case "cut":
            del data[at:]
        case "page":
            at -= at % 512
            data[at : at + 512] = bytes(len(data[at : at + 512]))
        case "bit":
            at = max(at, segments.HEADER.size)
            data[at] ^= 1 << chance.randrange(8)
        case "junk":
            at = max(at, segments.HEADER.size)
            data[at : at + 40] = chance.randbytes(40)
    path.write_bytes(data)
    return at


def test_spools_cut_and_torn_at_random_places(tmp_path):
    original = make_spool(tmp_path / "original")
    Spooler(original, serving(12, fixed=True), events_per_segment=44).write()
    whole = collected(original, tmp_path / "whole.db")
    log = query(whole, "SELECT time_ns, operation, queue FROM event_log")
    assert judged(whole).verdict == "clean"
    for seed in range(30):
        chance, spool = random.Random(seed), shutil.copytree(original, tmp_path / str(seed))
        victim = chance.choice(sorted(spool.glob("*.segment")))
        before = victim.read_bytes()
        intact = read_batch(before[segments.HEADER.size : spoil(victim, chance)])
        trace = collected(spool, tmp_path / "trace.db")
        kept = query(trace, "SELECT time_ns, operation, queue FROM event_log")
        result = judged(trace)

        assert (result.verdict, result.findings, lost(result)) == ("inconclusive", [], True), seed
        assert len(kept) >= 88 + len(intact.events) // EVENT.size, seed
        assert set(kept) <= set(log), seed


def fuzz_spool(folder, seeds):
    """Garbage with valid check words reaches the code behind them."""
    original = make_spool(folder / "original")
    Spooler(original, with_more_findings(serving(2))).write()
    (path,) = original.glob("*.segment")
    header, data = path.read_bytes()[: segments.HEADER.size], path.read_bytes()
    records, position = [], len(header)
    while position < len(data):
        kind, size = (
            int.from_bytes(data[at : at + 4], "little") for at in (position, position + 4)
        )
        records.append((kind, data[position + 12 : position + 12 + size]))
        position += 12 + size
    verdicts = Counter()
    for seed in seeds:
        chance = random.Random(seed)
        changed = [[kind, bytearray(payload)] for kind, payload in records]
        for record in chance.sample(changed, chance.randint(1, 3)):
            at = chance.randrange(len(record[1]))
            junk = chance.choice([b"\0", b"\1", b"\3", b"\xff", b"\xff" * 8, chance.randbytes(2)])
            record[1][at : at + len(junk)] = junk
            record[0] = record[0] if chance.random() < 0.9 else chance.randrange(12)
        body = b"".join(sealed(kind, bytes(payload)) for kind, payload in changed)
        fields = list(segments.HEADER.unpack(header))
        fields[6] = len(header) + len(body)
        if chance.random() < 0.2:
            fields[chance.choice([5, 7, 8])] = chance.getrandbits(chance.choice([61, 62, 64]))
        path.write_bytes(segments.HEADER.pack(*fields) + body)
        try:
            result = judged(collected(original, folder / "trace.db"))
            render_json(result)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
        verdicts[lost(result)] += 1
    return verdicts


def test_any_spool_gives_a_readable_trace(tmp_path):
    verdicts = fuzz_spool(tmp_path, range(int(os.environ.get("FUZZ_ROUNDS", 40))))

    assert min(verdicts[True], verdicts[False]) > 5


@pytest.mark.parametrize("deleted", [[0], [0, 1], [1], [3]])
@pytest.mark.parametrize("fixed", [True, False])
def test_deleted_segments_are_never_clean_and_no_false_alarm(tmp_path, deleted, fixed):
    spool = make_spool(tmp_path / "spool", launched=False, pid=None, exit_status=None)
    Spooler(spool, serving(10 if fixed else 12, fixed), events_per_segment=31).write()
    for sequence in deleted:
        (spool / f"100-0-{sequence}.segment").unlink()
    result = judged(collected(spool, tmp_path / "trace.db"))

    assert result.verdict == ("inconclusive" if fixed else "hazards")
    assert len(result.findings) == (0 if fixed else 1)
    assert lost(result) == (deleted != [3])


@pytest.mark.parametrize(
    ("flags", "doubts"),
    [
        (EXITED, []),
        (EXITED | 3 << 8, ["the program exited with status 3"]),
        (0, ["the end of the program was not seen", "program7 was not seen to exit: it died"]),
    ],
)
def test_the_verdict_on_programs_that_something_else_started(tmp_path, flags, doubts):
    spool = make_spool(tmp_path / "spool", launched=False, pid=None, exit_status=None)
    for pid in range(1, 8):
        Spooler(spool, serving(2, fixed=True), pid).write(flags=flags if pid == 7 else EXITED)
    result = judged(collected(spool, tmp_path / "trace.db"))

    assert (result.doubts, result.findings) == (doubts, [])
    assert result.analysis.coverage.graph_launches == 28
    assert result.analysis.run.command.startswith("program1, program2")


@pytest.mark.parametrize(("births", "died"), [((1, 1), False), ((1, 3), True), ((0, 0), True)])
def test_a_restart_with_the_same_pid_is_not_taken_for_exec(tmp_path, births, died):
    spool = make_spool(tmp_path / "spool", launched=False, pid=None, exit_status=None)
    Spooler(spool, serving(2, fixed=True), pid=1, birth=births[0]).write(flags=0)
    Spooler(spool, serving(2, fixed=True), pid=1, birth=births[1], start=5).write()
    result = judged(collected(spool, tmp_path / "trace.db"))

    assert ("program1 was not seen to exit: it died" in result.doubts) == died
    assert (bool(result.doubts), len(result.analysis.last_calls)) == (died, died)
    assert result.analysis.coverage.graph_launches == 8


@pytest.mark.parametrize(("name", "status"), [("set", 0), ("die_with_work_pending", 3)])
def test_a_stop_does_not_excuse_a_child_that_died_before_it(run, compiled, build, name, status):
    script = '"$@"; sleep 1; kill -TERM $PPID; exec sleep 60'
    child = [compiled("scenarios.cpp", build), name, "fixed"]
    recording = run(["sh", "-c", script, "sh", *child], "--simulate", "discrete")

    assert (recording.status, recording.report["coverage"]["graph_launches"]) == (status, 1)
    assert ("was not seen to exit" in str(recording.report["reasons"])) == bool(status)


@pytest.mark.parametrize(("name", "died"), [("set", False), ("die_with_work_pending", True)])
@pytest.mark.parametrize(
    ("late", "pause"),
    [
        pytest.param((live.LiveRun, "_follow"), "sleep 1", id="the analysis"),
        pytest.param(
            (Endings, "look_if_due"), f"{AWAIT_COLLECTOR}; sleep 0.5", id="the supervisor"
        ),
    ],
)
def test_a_death_is_not_excused_because_one_thread_comes_late(
    tmp_path, compiled, build, monkeypatch, name, died, late, pause
):
    monkeypatch.setattr(*late, lambda _: None)
    script = f'"$@"; {pause}; kill -TERM $PPID; exec sleep 60'
    command = ["sh", "-c", script, "sh", str(compiled("scenarios.cpp", build)), name, "fixed"]
    result = judged(live.record(command, tmp_path / "trace.db", Simulation("discrete")))

    assert result.analysis.coverage.graph_launches == 1
    assert ("was not seen to exit" in str(result.doubts)) == died


def test_a_process_that_is_still_running_is_said_to_be(tmp_path):
    spool = make_spool(tmp_path / "spool", launched=False, pid=None, exit_status=None)
    Spooler(spool, serving(2, fixed=True)).write(flags=0)
    with next(spool.glob("*.segment")).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        result = judged(collected(spool, tmp_path / "trace.db"))

    assert "program100 was still running when it was collected" in result.doubts


def test_an_interrupted_collect_leaves_the_earlier_trace_and_the_spool(tmp_path):
    class Interrupter(Progress):
        def advance(self, step, done, total, unit=""):
            if done:
                raise KeyboardInterrupt

    spool = make_spool(tmp_path / "spool")
    Spooler(spool, serving(2)).write()
    (tmp_path / "old.db").write_text("some words")
    files = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(KeyboardInterrupt):
        collect(spool, tmp_path / "old.db", Interrupter())

    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == files


def damage_manifest(spool, damage):
    path = spool / "run.json"
    whole = path.read_text()
    path.unlink()
    if damage != "missing":
        path.write_text(MANIFEST_DAMAGE[damage](whole))


MANIFEST_DAMAGE = {
    "missing": None,
    "empty": lambda whole: "",
    "cut": lambda whole: whole[: len(whole) // 2],
    "zeros": lambda whole: "\0" * len(whole),
    "a list": lambda whole: "[]",
    "too deep": lambda whole: "[" * 10**5,
    "a wrong shape": lambda whole: '{"run": {"simulation": 1}}',
    "a wrong type": lambda whole: whole.replace('"exit_status": 0', '"exit_status": "zero"'),
}


@pytest.mark.parametrize("damage", MANIFEST_DAMAGE)
def test_a_folder_that_is_no_spool(tmp_path, damage):
    spool = make_spool(tmp_path / "spool")
    damage_manifest(spool, damage)
    (spool / "video.segment").write_text("some words")

    with pytest.raises(TraceError, match="is not a spool"):
        collect(spool, tmp_path / "trace.db", SILENT)
    assert os.listdir(tmp_path) == ["spool"]


@pytest.mark.parametrize("damage", MANIFEST_DAMAGE)
@pytest.mark.parametrize("fixed", [True, False])
def test_segments_are_collected_without_their_manifest(tmp_path, damage, fixed):
    spool = make_spool(tmp_path / "spool")
    Spooler(spool, serving(5, fixed), events_per_segment=20).write()
    whole = judged(collected(spool, tmp_path / "whole.db"))
    damage_manifest(spool, damage)
    result = judged(collected(spool, tmp_path / "trace.db"))

    assert (whole.verdict, whole.doubts) == ("clean" if fixed else "hazards", [])
    assert result.verdict == ("inconclusive" if fixed else "hazards")
    assert [one.count for one in result.findings] == ([] if fixed else [5])
    assert query(tmp_path / "trace.db", LOG) == query(tmp_path / "whole.db", LOG)
    (doubt,) = result.doubts
    assert "run.json is missing or damaged" in doubt


@pytest.mark.parametrize("has_segments", [True, False])
def test_a_live_trace_tells_what_a_torn_manifest_cannot(tmp_path, has_segments):
    spool = abandoned_run(tmp_path, serving(5), None, None)
    command = Manifest.load(spool).run.command
    damage_manifest(spool, "cut")
    for segment in [] if has_segments else spool.glob("*.segment"):
        segment.unlink()
    result = judged(collected(spool, tmp_path / "trace.db"))

    assert (result.analysis.run.command, result.findings[0].count) == (command, 5)
    assert any("run.json is missing or damaged" in doubt for doubt in result.doubts)


def test_env_leaves_a_spool_with_a_torn_manifest_to_collect(tmp_path):
    spool = make_spool(tmp_path / "spool", launched=False, pid=None, exit_status=None)
    Spooler(spool, serving(2)).write()
    damage_manifest(spool, "empty")

    assert_one_line_error(tool("env", spool), "run.json is damaged", "collect")
    assert tool("collect", spool, "-o", tmp_path / "trace.db").returncode == 0
    assert judged(tmp_path / "trace.db").verdict == "hazards"


@pytest.mark.parametrize(
    "output", ["link", "spool/run.json", "spool/live.db", "spool/100-0-0.segment"]
)
def test_collect_replaces_neither_a_link_nor_its_own_spool(tmp_path, output):
    spool = make_spool(tmp_path / "spool")
    Spooler(spool, serving(2)).write()
    (tmp_path / "link").symlink_to("elsewhere.db")

    with pytest.raises(TraceError, match="-o"):
        collect(spool, tmp_path / output)
    assert (tmp_path / "link").is_symlink()
    assert judged(collected(spool, spool / "trace.db")).findings


def test_a_spool_that_is_deleted_during_the_run(tmp_path):
    script = 'until [ -L trace.db ]; do sleep 0.05; done; rm -r "$HAZARD_TRACE_SPOOL"'
    result = tool("run", "-o", "trace.db", "sh", "-c", script, cwd=tmp_path)

    assert (result.returncode, os.listdir(tmp_path)) == (2, [])
    assert "was deleted during the run" in result.stderr.splitlines()[-1]


def on_disk_of(size, *arguments, **options):
    script = SUPPORT / "small_disk.py"
    # The limit would cut Python's cached bytecode short, so it writes none.
    return tool("-PB", script, size, *arguments, executable=sys.executable, **options)


@pytest.mark.slow
def test_no_room_for_the_trace_stops_neither_the_program_nor_collect(tmp_path, compiled, build):
    program = [compiled("scenarios.cpp", build), "long_run"]
    command = ["sh", "-c", 'ulimit -S -f unlimited; exec "$@"', "sh", *program]
    options = ["-o", "trace.db", "--check", "--simulate", "integrated"]
    result = on_disk_of(600_000, "run", *options, *command, cwd=tmp_path)
    (spool,) = tmp_path.glob("*.spool")

    assert (result.returncode, result.stdout) == (3, "finished\n"), result.stderr
    assert "the trace could not be written further" in " ".join(result.stderr.split())
    too_small = on_disk_of(500_000, "collect", spool, "-o", tmp_path / "other.db")
    assert_one_line_error(too_small, "cannot write", "make room")
    whole = judged(collected(spool, tmp_path / "trace.db"))
    assert (len(whole.findings), whole.doubts) == (1, [])


def test_no_room_at_all_is_said_before_the_program_starts(tmp_path):
    (tmp_path / "old.db").write_text("some words")
    result = on_disk_of(4096, "run", "-o", "old.db", "touch", "ran", cwd=tmp_path)

    assert_one_line_error(result, "cannot write old.db", "make room")
    assert os.listdir(tmp_path) == ["old.db"]
