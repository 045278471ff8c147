"""What the recorder leaves on the disk when nothing runs beside it, and how it treats its host."""

import random
import shlex
import stat
import subprocess
import time
from itertools import pairwise

import pytest

from support.bare import (
    EXITED,
    HAS_STATUS,
    HEADER,
    LOST,
    PROCESS,
    QUEUE,
    on_standin,
    recording_into,
    run_recorded,
    segments_in,
)

EVENTS_PER_TIME = 4
SET_UP_EVENTS = 2


@pytest.fixture
def hosts(compiled):
    return compiled("hosts.cpp", None, "-rdynamic", *on_standin())


@pytest.fixture
def spool(tmp_path):
    (tmp_path / "spool").mkdir()
    return tmp_path / "spool"


def flushes(output):
    return [int(line.split()[1]) for line in output.splitlines() if line.startswith("flushed")]


def event_numbers(segments):
    return [event.number for segment in segments for event in segment.events]


def test_a_hung_program_is_flushed_and_keeps_the_time(hosts, spool):
    environment = recording_into(spool, PRINT_FLUSHES=1, HAZARD_TRACE_SCHEDULE="late")
    with subprocess.Popen([hosts, "hangs"], env=environment, stdout=subprocess.PIPE) as program:
        try:
            while program.stdout.readline() != b"hanging\n":
                assert program.poll() is None
            later = b"".join(program.stdout.readline() for _ in range(3)).decode()
            (segment,) = segments_in(spool)
            assert segment.is_being_written()
        finally:
            program.kill()

    assert flushes(later)[1:] == [segment.used] * 2
    assert segment.alive > segment.events[-1].time
    assert not segment.is_being_written()
    assert segments_in(spool)[0].flags == 0


@pytest.mark.slow
def test_the_flushing_thread_leaves_an_idle_program_and_comes_back(hosts, spool):
    result = run_recorded([hosts, "rests"], spool, PRINT_FLUSHES=1)

    first, second, at_exit = result.stdout.split("alone\n")
    (segment,) = segments_in(spool)
    waits = [event.end for event in segment.events if event.operation == "wait_end"]
    assert "threads 2" in first and "threads 2" in second
    assert [flushes(first)[-1], flushes(second)[-1]] == waits
    assert flushes(at_exit) == [segment.used]


@pytest.mark.parametrize("name", ["ends_its_main_thread", "awaits_a_signal"])
def test_the_flushing_thread_changes_nothing_for_the_program(hosts, spool, name):
    assert run_recorded([hosts, name], spool).returncode == 0

    (segment,) = segments_in(spool)
    assert (segment.flags, len(segment.events)) == (EXITED | HAS_STATUS, 6)


def test_a_program_may_close_its_descriptors_and_change_folder(hosts, spool):
    command = [hosts, "becomes_a_daemon", 5000]
    result = run_recorded(command, spool.name, cwd=spool.parent, HAZARD_TRACE_MAX_SIZE=2**21)

    segments = segments_in(spool)
    assert result.returncode == 0
    assert len(segments) > 1
    assert event_numbers(segments)[-1] == SET_UP_EVENTS + 5001 * EVENTS_PER_TIME


@pytest.mark.parametrize("durable", [1, 0])
def test_durable_flushes_before_each_launch_and_wait(hosts, spool, durable):
    result = run_recorded([hosts, "works", 8], spool, PRINT_FLUSHES=1, HAZARD_TRACE_DURABLE=durable)

    (segment,) = segments_in(spool)
    ends = {one.end for one in segment.events if one.operation in ("kernel_launch", "synchronize")}
    flushed = set(flushes(result.stdout))
    before_launches = [
        any(one.end <= place <= launch.start for place in flushed)
        for one, launch in pairwise(segment.events)
        if launch.operation == "kernel_launch"
    ]
    assert len(ends) == 16
    assert (ends <= flushed and all(before_launches)) == bool(durable)


@pytest.mark.parametrize(("how", "status"), [("return", 5), ("_exit", 6)])
def test_the_exit_status_is_kept(hosts, spool, how, status):
    run_recorded([hosts, "exits_with", how], spool)

    assert segments_in(spool)[0].flags == EXITED | HAS_STATUS | status << 8


def test_a_crash_in_an_exit_handler_is_no_exit(hosts, spool):
    assert run_recorded([hosts, "crashes_on_its_way_out"], spool).returncode < 0

    assert segments_in(spool)[0].flags == 0


def test_the_oldest_segments_go_beyond_the_size_limit(hosts, spool):
    limit = 2 << 20
    run_recorded([hosts, "works", 30_000], spool, HAZARD_TRACE_MAX_SIZE=limit)

    segments = segments_in(spool)
    numbers = event_numbers(segments)
    assert limit / 4 < sum(len(segment.data) for segment in segments) <= limit
    assert numbers == list(range(numbers[0], SET_UP_EVENTS + 30_000 * EVENTS_PER_TIME + 1))
    assert segments[0].sequence > 0
    assert all(segment.is_sound() for segment in segments)
    assert all(PROCESS in (kind for kind, _, _ in segment.records()) for segment in segments)


def test_a_size_limit_that_is_no_number_deletes_nothing(hosts, spool):
    result = run_recorded([hosts, "works", 30_000], spool, HAZARD_TRACE_MAX_SIZE="2GB")

    assert "HAZARD_TRACE_MAX_SIZE is ignored" in result.stderr
    assert [segment.sequence for segment in segments_in(spool)] == [0, 1]


def test_any_lost_sector_shows(hosts, spool):
    run_recorded([hosts, "works", 200], spool)
    (segment,) = segments_in(spool)
    whole = segment.data
    choose = random.Random(0)

    assert segment.is_sound()
    assert abs(segment.wall_time / 1e9 - time.time()) < 300
    for _ in range(300):
        start = choose.randrange(HEADER.size, segment.used)
        end = (start // 512 + choose.choice([1, 8])) * 512
        segment.data = whole[:start] + bytes(end - start) + whole[end:]
        assert segment.data == whole or not segment.is_sound()


def on_small_disk(spool, options, command, afterwards):
    """Mounts a file system over the spool, in a namespace that ends with the command."""
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o {options} small {shlex.quote(str(spool))}"
    if subprocess.run([*namespace, mount], capture_output=True).returncode != 0:
        pytest.skip("this user may not mount a small file system")
    script = f'{mount} && "$@" && cd {shlex.quote(str(spool))} && {afterwards}'
    return run_recorded([*namespace, script, "sh", *command], spool)


def test_a_disk_that_fills_up(hosts, spool, tmp_path):
    result = on_small_disk(spool, "size=1m", [hosts, "works", 10_000], "cp * ..")

    (segment,) = segments_in(tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "finished\n", "")
    assert segment.flags & LOST and segment.is_sound()
    assert len(segment.events) > 5000


def test_a_disk_with_no_room_for_one_segment(hosts, spool):
    result = on_small_disk(spool, "size=4k", [hosts, "works", 10], "ls")

    finished, marker = result.stdout.split()
    assert finished == "finished" and marker.endswith(".lost")


def test_a_disk_with_no_room_for_an_empty_file(hosts, spool):
    result = on_small_disk(spool, "nr_inodes=1", [hosts, "works", 10], "stat -c %a .")

    finished, mode = result.stdout.split()
    assert finished == "finished" and int(mode, 8) & stat.S_ISUID


@pytest.mark.slow
def test_a_child_that_cannot_record_makes_the_run_inconclusive(run, hosts):
    def start(second):
        script = f'"$1" races fixed && "$1" {second}'
        return run(["sh", "-c", script, "sh", hosts], "--simulate", "cuda")

    starved = start("has_no_descriptor_left")

    starved.assert_inconclusive("events were lost")
    assert starved.stdout == "finished\n"
    start("works 10").assert_clean()


def test_a_missing_folder_is_said_once(hosts, tmp_path):
    result = run_recorded([hosts, "works", 10], tmp_path / "absent")

    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (0, "finished\n")
    assert "not recording" in line and "set HAZARD_TRACE_SPOOL" in line


def test_children_through_fork_and_exec_have_their_own_address_space(run, hosts):
    racy = run([hosts, "has_children"], "--simulate", "cuda")

    assert len(racy.query("SELECT DISTINCT pid FROM processes")) == 3
    assert sum(finding["count"] for finding in racy.findings) == 2
    run([hosts, "has_children", "fixed"], "--simulate", "cuda").assert_clean()


def test_a_fork_while_another_thread_holds_the_loaders_lock(hosts, spool):
    result = run_recorded([hosts, "forks_inside_the_loader"], spool)

    _, child = segments_in(spool)
    assert result.returncode == 0
    assert [event.operation for event in child.events].count("memset_async") == 2
    assert b"so its events have no stacks" in child.data


def test_queues_that_are_gone_are_forgotten(hosts, spool):
    run_recorded([hosts, "uses_up_queues", 1500], spool, HAZARD_TRACE_MAX_SIZE=1)

    last = segments_in(spool)[-1]
    restated = [kind for kind, start, _ in last.records() if start < last.events[0].start]
    assert last.sequence >= 4
    assert 2 <= restated.count(QUEUE) <= 6


@pytest.mark.parametrize("variant", ["stores", "leaves it"])
def test_a_large_watch_is_compared_at_exit(hosts, spool, variant):
    run_recorded([hosts, "leaves_an_upload_pending", variant], spool)

    last = segments_in(spool)[0].events[-1]
    assert last.operation == ("host_store" if variant == "stores" else "memcpy_async")
