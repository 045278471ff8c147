"""Stacks and graphs are recognised, not rebuilt. None may be taken for another."""

import subprocess

import pytest

from support.bare import on_standin
from support.builds import compile_program
from support.gpu_toolkits import cuda_build


def column_of(recording, column, operation):
    chosen = "operation_id = (SELECT id FROM operations WHERE name = ?)"
    return recording.query(f"SELECT {column} FROM all_events WHERE {chosen} ORDER BY id", operation)


def numbered_by_first_sight(items):
    numbers = {}
    return [numbers.setdefault(item, len(numbers)) for item in items]


def assert_stacks_match_backtraces(recording):
    expected = numbered_by_first_sight(recording.stdout.splitlines())
    assert numbered_by_first_sight(column_of(recording, "stack_id", "event_record")) == expected
    return expected


@pytest.mark.parametrize("level", [pytest.param("-O0", marks=pytest.mark.slow), "-O2"])
def test_each_caller_gets_its_own_stack(run, compiled, level):
    program = compiled("callers.cpp", None, level, *on_standin(), "-ldl")

    stacks = assert_stacks_match_backtraces(run([program], "--simulate", "cuda"))

    assert len(stacks) == 1500
    assert 150 < len(set(stacks)) < 300


def test_a_library_that_takes_the_addresses_of_another(run, compiled):
    program = compiled("callers.cpp", None, "-O2", *on_standin(), "-ldl")
    libraries = [
        compiled("callers.cpp", None, "-O2", "-shared", "-fPIC", f"-DFRAME={size}")
        for size in (1000, 3000)
    ]

    recording = run([program, *libraries, libraries[0]], "--simulate", "cuda")

    addresses = {line.split()[1].rpartition(":")[2] for line in recording.stdout.splitlines()}
    assert assert_stacks_match_backtraces(recording) == [0, 1, 0]
    assert len(addresses) == 1


def test_a_library_in_a_hole_between_the_segments_of_another(run, compiled, tmp_path):
    """The loader of an older system has such a hole, of two megabytes."""
    far_segment = ("-no-pie", "-Wl,--section-start=.bss=0x20000000")
    program = compiled("callers.cpp", None, *far_segment, *on_standin(), "-ldl")
    in_the_hole = "-Wl,-Ttext-segment=0x10000000"
    library = tmp_path / "libinside.so"
    compile_program("callers.cpp", library, "-shared", "-fPIC", "-DFRAME=8", in_the_hole)

    recording = run([program, library], "--simulate", "cuda")

    assert f"{library}:0x1000" in recording.stdout
    assert (library.name,) in recording.query("SELECT module FROM frames")


def footprints_by_edit(recording):
    """Of each edit's four launches. Where a launch has several parts, the last counts."""
    sql = """SELECT max(event) FROM event_log WHERE operation = 'graph_launch'
             GROUP BY coalesce(related_event, event) ORDER BY 1"""
    footprint_of = dict(recording.query("SELECT id, footprint_id FROM events"))
    footprints = [footprint_of[event] for (event,) in recording.query(sql)]
    return {
        edit: numbered_by_first_sight(footprints[4 * index : 4 * index + 4])
        for index, edit in enumerate(recording.stdout.splitlines())
    }


def assert_edits_are_seen(recording, but):
    patterns = footprints_by_edit(recording)
    recording.assert_clean()
    assert len(patterns) == 14
    assert patterns == {edit: [0, 0, 0, 0] if edit in but else [0, 0, 1, 1] for edit in patterns}


def test_a_graph_that_is_edited_in_place(run, compiled, build):
    recording = run([compiled("edited_graphs.cpp", build)], "--simulate", "integrated")

    assert_edits_are_seen(recording, but={"nothing"})


@pytest.mark.slow
def test_a_replayed_graph_keeps_the_footprint_of_its_capture(run, compiled):
    """The backend captures anew after each edit but these, which so never reach the GPU."""
    renames = {"result renamed", "operand renamed", "root of a view renamed"}

    recording = run([compiled("edited_graphs.cpp", cuda_build(7700))], "--simulate", "cuda")

    assert_edits_are_seen(recording, but={"nothing", "view spread out", *renames})


@pytest.mark.slow
def test_a_step_after_a_replay_has_the_tensors_read(run, compiled):
    program = compiled("edited_graphs.cpp", cuda_build(7700), "-DSTEP_AFTER_REPLAY", "-rdynamic")

    assert_edits_are_seen(run([program], "--simulate", "cuda"), but={"nothing"})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["BEST", "NARROW", "PLAIN"])
def test_the_hash_and_the_containers(compiled, native_includes, kind):
    hash_kind = f"-DHAZARD_TRACE_{kind}_FINGERPRINTS"
    checks = ["-O1", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    program = compiled("recorder_parts.cpp", None, *native_includes, *checks, hash_kind)

    assert subprocess.check_output(program, text=True) == "checked\n"
