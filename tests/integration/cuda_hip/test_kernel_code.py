"""What the PTX of a program's kernels adds to its findings, from the recorder to the reports."""

import json
import random
import re
import signal
import struct
import subprocess
import time
from functools import cache
from itertools import count

import pytest

from hazard_trace.sanitizer.gate.verdict import Gate, judge
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.tracer.spool.layout import RecordType
from hazard_trace.tracer.trace.claims import is_held
from support.bare import EXITED, RECORD, segments_in
from support.builds import compile_program
from support.gpu_toolkits import nvcc, toolkit
from support.in_process import explain, invoke, output_of
from support.kernel_code import STANDIN, assert_clean_with_kernels, collected, spool_of
from support.spools import sealed
from support.tool import TOOL, query

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("kernel code")]

KERNEL, COPY, MEMSET, STORE = "kernel_launch", "memcpy_async", "memset_async", "host_store"
RAW, WAR, WAW = "read-after-write", "write-after-read", "write-after-write"
TWO_WRITERS = {(WAW, KERNEL, KERNEL, "certain")}
PUT = "argument 1 of put"
PAIRS = {
    "read_back": ({(RAW, KERNEL, COPY)}, {PUT}),
    "recycled_block": ({(WAR, KERNEL, KERNEL)}, {"argument 1 of relay", PUT}),
    "halves": ({(WAW, KERNEL, KERNEL)}, {PUT}),
    "captured_halves": ({(WAW, KERNEL, KERNEL)}, {PUT}),
    "readers_without_const": (
        {(RAW, KERNEL, KERNEL)},
        {"argument 2 of relay", "argument 1 of relay"},
    ),
    "atomics": ({(WAW, KERNEL, MEMSET)}, {"argument 1 of count_up"}),
    "constant_weights": ({(WAR, KERNEL, COPY), (WAW, COPY, COPY)}, {"weights"}),
    "variable_of_a_kernel_first": ({(WAW, KERNEL, COPY)}, {"totals"}),
    "variable_of_kernels_only": ({(WAW, KERNEL, KERNEL)}, {"totals"}),
    "variable_without_linkage": ({(WAW, KERNEL, COPY)}, {"hidden"}),
    "variable_as_an_argument": ({(WAW, KERNEL, KERNEL)}, {"totals", PUT}),
    "variable_on_two_devices": ({(WAW, KERNEL, COPY), (WAW, KERNEL, KERNEL)}, {"totals"}),
    "captured_variable": ({(WAW, KERNEL, COPY)}, {"totals"}),
    "pinned_const_input": ({(WAR, KERNEL, STORE)}, {"argument 1 of relay_const"}),
    "forked": ({(WAW, KERNEL, COPY)}, {"totals"}),
    "moving_window": ({(WAW, KERNEL, KERNEL)}, {PUT}),
}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return nvcc("kernel_code/pairs.cu", tmp_path_factory.mktemp("pairs") / "pairs")


@pytest.fixture
def record(tmp_path):
    numbers = count()

    def start(*command, options=STANDIN, **variables):
        spool = tmp_path / f"spool-{next(numbers)}"
        return collected(spool_of(command, spool, *options, **variables))

    return start


def gaps_of(recording):
    return recording.query("SELECT kind, detail FROM gaps")


@pytest.mark.parametrize("name", PAIRS)
def test_a_race_fails_the_default_gate_and_its_twin_has_no_finding(record, pairs, name):
    shapes, tensors = PAIRS[name]

    racy, fixed = record(pairs, name), record(pairs, name, "fixed")

    assert (racy.status, racy.tensors) == (1, tensors)
    assert racy.shapes == {(*shape, "certain") for shape in shapes}
    assert_clean_with_kernels(fixed)
    assert gaps_of(fixed) == []


def test_a_gather_is_only_possible_even_if_all_its_table_is_overwritten(record, pairs):
    racy = record(pairs, "gathered")

    assert (racy.status, racy.shapes) == (0, {(WAR, KERNEL, MEMSET, "possible")})
    assert_clean_with_kernels(record(pairs, "gathered", "fixed"))


def test_a_pointer_from_device_memory_rules_out_clean(record, pairs):
    racy = record(pairs, "recycled_through_a_table")

    assert (racy.status, racy.report["coverage"]["blind"]) == (3, ["pointers"])
    assert "relay_by_table" in racy.gaps("pointers")[0]
    assert invoke("check", racy.trace, "--allow-gap", "pointers").returncode == 0


def test_bytes_past_the_allocation_rule_out_clean(record, pairs):
    overrun = record(pairs, "past_the_end")
    fixed = record(pairs, "past_the_end", "fixed")

    assert (overrun.status, overrun.report["coverage"]["blind"]) == (3, ["memory"])
    assert "the kernel put uses bytes outside the allocation" in overrun.gaps("memory")[0]
    assert_clean_with_kernels(fixed)
    assert gaps_of(fixed) == []


@pytest.mark.parametrize("name", ["pinned_input", "managed_input", "pinned_beside_an_upload"])
def test_a_store_that_only_watch_reads_can_see_is_a_note_without_it(record, pairs, name):
    plain = record(pairs, name)
    watched = record(pairs, name, options=(*STANDIN, "--watch-reads"))

    assert_clean_with_kernels(plain)
    assert ["--watch-reads" in note for note in plain.gaps("unwatched")] == [True]
    certain = {(kind, later) for kind, _, later, how in watched.shapes if how == "certain"}
    assert (watched.status, certain, gaps_of(watched)) == (1, {(WAR, STORE)}, [])


@pytest.mark.parametrize("name", ["pinned_input", "managed_input", "pinned_output"])
def test_with_watch_reads_the_host_may_read_an_input_and_a_finished_output(record, pairs, name):
    assert_clean_with_kernels(record(pairs, name, "fixed", options=(*STANDIN, "--watch-reads")))


def test_an_early_read_of_a_kernels_output(record, pairs):
    watched = record(pairs, "pinned_output", options=(*STANDIN, "--watch-reads"))

    assert watched.shapes == {(RAW, KERNEL, "host_read", "certain")}
    assert gaps_of(record(pairs, "pinned_output")) == []


def test_a_loop_folds_and_its_scalars_stay_in_the_spool(record, pairs):
    secret = struct.pack("<q", 0x5345435245540000)[2:]

    racy, fixed = record(pairs, "long_loop"), record(pairs, "long_loop", "fixed")

    assert racy.shapes == TWO_WRITERS
    assert_clean_with_kernels(fixed)
    assert racy.query("SELECT count(*) FROM event_log WHERE operation = ?", KERNEL) == [(1002,)]
    assert racy.query("SELECT count(*) < 300 FROM events") == [(1,)]
    assert secret in segments_in(racy.trace.with_suffix(""))[0].data
    for form in (secret, secret[::-1], b"534543524554", str(0x5345435245540000)[:12].encode()):
        assert form not in racy.trace.read_bytes()


def assert_irregular(recording, fixed):
    """Its variables are used only at its start and at its end."""
    racy = TWO_WRITERS | {(RAW, COPY, KERNEL, "certain")}
    assert (recording.shapes, gaps_of(recording)) == (set() if fixed else racy, [])
    assert recording.query("SELECT 1 FROM access_log WHERE operation = ?", KERNEL)


@pytest.mark.parametrize("fixed", [[], ["fixed"]])
def test_a_variable_stays_one_buffer_across_segments_and_trimming(pairs, tmp_path, fixed):
    command = [pairs, "irregular", *fixed]
    spool = spool_of(command, tmp_path / "spool", *STANDIN, "--max-size", "8MB")
    assert len(segments_in(spool)) > 1

    recording = collected(spool, "--max-size", "1MB")

    assert recording.query("SELECT dropped > 0 FROM summary") == [(1,)]
    assert_irregular(recording, fixed)


@pytest.mark.parametrize("fixed", [[], ["fixed"]])
def test_collect_goes_on_with_the_kernels_of_a_killed_run(pairs, tmp_path, fixed):
    trace = tmp_path / "trace.db"
    command = [TOOL, "run", "-o", trace, *STANDIN, "--", pairs, "irregular", *fixed]
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE) as run:
        while not (trace.exists() and query(trace, "SELECT 1 FROM events WHERE id = 8000")):
            time.sleep(0.02)
        (spool,) = tmp_path.glob("*.spool")
        run.send_signal(signal.SIGSTOP)
        run.stdin.close()
        while not (last := segments_in(spool)[-1]).flags & EXITED or is_held(last.path):
            time.sleep(0.02)
        run.kill()

    assert_irregular(collected(spool), fixed)


def assert_guessed(recording):
    assert recording.shapes == {(RAW, KERNEL, COPY, "possible")}
    assert ["its PTX is missing" in note for note in recording.gaps("bounds")] == [True]


def test_no_room_for_the_ptx_harms_no_program_and_is_a_note(record, pairs):
    recording = record(pairs, "file_size_limit")

    assert_guessed(recording)
    assert not list(recording.trace.with_suffix("").glob("*.ptx*"))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "zeros": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "flipped": flip_a_bit,
    "folder": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_ptx_is_never_believed(pairs, tmp_path, damage):
    spool = spool_of([pairs, "read_back"], tmp_path / "spool", *STANDIN)
    (file,) = spool.glob("*.ptx")
    DAMAGE[damage](file)

    assert_guessed(collected(spool))


def resealed(kind, payload, chance):
    """With a few bytes changed, and a check that holds."""
    changed = bytearray(payload)
    start = chance.randrange(len(changed))
    for place in range(start, min(start + chance.choice([1, 1, 4, 8, 16]), len(changed))):
        changed[place] = chance.choice([0, 255, 255, chance.randrange(256)])
    return sealed(kind, bytes(changed))


def test_any_kernel_or_launch_record_gives_a_readable_trace(pairs, tmp_path):
    spool = spool_of([pairs, "variable_as_an_argument"], tmp_path / "spool", *STANDIN)
    (segment,) = segments_in(spool)
    kinds = RecordType.KERNEL, RecordType.LAUNCH
    records = [record for record in segment.records() if record[0] in kinds]
    outcomes = set()

    for seed in range(20):
        chance = random.Random(seed)
        kind, start, end = chance.choice(records)
        record = resealed(kind, segment.data[start + RECORD.size : end], chance)
        segment.path.write_bytes(segment.data[:start] + record + segment.data[end:])
        outcomes.add(collected(spool).report["verdict"])

    assert outcomes >= {"hazards", "inconclusive"}


def test_every_command_takes_such_a_finding(record, pairs, tmp_path):
    racy = record(pairs, "constant_weights")
    (identity,) = (one["id"] for one in racy.findings if one["kind"] == WAR)

    assert "constant_weights < main" in explain(racy.trace, identity)
    assert "kernel launch" in explain(racy.trace, "weights")
    with open_index(racy.trace) as index:
        assert {one.id for one in judge(index.analysis, Gate()).findings} == racy.ids
    assert invoke("export", racy.trace, "-o", tmp_path / "timeline.json").returncode == 0
    assert identity in str(json.loads((tmp_path / "timeline.json").read_text()))


def test_wait_after_cures_such_a_finding(run, record, pairs):
    (identity,) = record(pairs, "halves").ids

    assert run([pairs, "halves"], *STANDIN, "--wait-after", identity).findings == []


@pytest.mark.parametrize(
    ("name", "status"), [("recycled_block", "needed"), ("ordered_atomics", "unproven")]
)
def test_the_audit_offers_no_wait_between_kernels(record, pairs, name, status):
    """Two atomics never conflict, but the second may need the first's result."""
    audit = json.loads(output_of("waits", record(pairs, name, "fixed").trace, "--format", "json"))

    assert [one["status"] for one in audit["waits"] if one["operation"] == "event_wait"] == [status]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_a_short_stack_starts_at_the_launching_function(record, tmp_path, level):
    program = nvcc("kernel_code/stubs.cu", tmp_path / "stubs", "--extended-lambda", level)

    racy = record(program)

    innermost = re.findall(r"kernel launch #.*\n +(.*?) <", racy.stdout + racy.stderr)
    names = "unmangled file_local generic nested nested_generic anonymous lambda"
    assert innermost == [f"launch_{name}" for name in names.split()]
    assert_clean_with_kernels(record(program, "fixed"))


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    program = tmp_path_factory.mktemp("loader") / "loader"
    return toolkit("cuda13").compile("kernel_code/loader.cpp", program, "-lcuda")


PTX_ONLY = ("-fatbin", "-arch=compute_80")
IMAGES = {
    "text": ("cuda13", "-ptx"),
    "uncompressed": ("cuda13", *PTX_ONLY, "--no-compress"),
    "Zstandard": ("cuda13", *PTX_ONLY, "-Xfatbin", "-compress-all"),
    "LZ4": ("cuda12", *PTX_ONLY, "-Xfatbin", "-compress-all", "--compress-mode=speed"),
    "older": ("cuda13", "-fatbin", "-arch=compute_80", "-code=compute_80,sm_90"),
}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    @cache
    def built(form):
        runtime, *flags = IMAGES[form]
        output = tmp_path_factory.mktemp("image") / "image"
        return toolkit(runtime).nvcc("kernel_code/module.cu", output, *flags)

    return built


@pytest.fixture(scope="module")
def answering_driver(tmp_path_factory):
    """The variables for a driver that says where a kernel has its parameters."""
    folder = tmp_path_factory.mktemp("driver")
    flags = "-shared", "-fPIC", "-ldl", "-Wl,-soname,libcuda.so.1"
    compile_program("small_driver.cpp", folder / "libcuda.so.1", *flags)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize("name", ["halves", "packed", "loaded_twice", "global"])
def test_a_module_that_the_driver_loads(record, loader, image, name):
    racy, fixed = (record(loader, image("text"), name, *end) for end in ([], ["fixed"]))

    assert racy.shapes == {(WAW, KERNEL, MEMSET if name == "global" else KERNEL, "certain")}
    assert_clean_with_kernels(fixed)


@pytest.mark.parametrize("form", ["text", "uncompressed", "Zstandard", "LZ4"])
def test_each_form_of_ptx_over_a_driver_that_gives_the_parameters(
    record, loader, image, answering_driver, form
):
    """With such a driver the recorder unpacks nothing, so it needs no library for that."""
    racy, fixed = (
        record(loader, image(form), "packed", *end, options=(), **answering_driver)
        for end in ([], ["fixed"])
    )

    assert racy.shapes == TWO_WRITERS
    assert_clean_with_kernels(fixed)


def test_a_kernel_whose_name_does_not_say_that_it_has_no_parameters(
    record, loader, image, answering_driver
):
    """The driver's answer for it is the same as a refusal."""
    variables = answering_driver | {"NO_PARAMETERS": "1"}

    racy, fixed = (
        record(loader, image("text"), "no_arguments", *end, options=(), **variables)
        for end in ([], ["fixed"])
    )

    assert racy.shapes == TWO_WRITERS
    assert_clean_with_kernels(fixed)


def test_ptx_that_is_older_than_the_machine_code_clears_no_kernel(record, loader, image):
    racy, fixed = (record(loader, image("older"), "halves", *end) for end in ([], ["fixed"]))

    assert racy.shapes == TWO_WRITERS
    assert (fixed.status, fixed.shapes) == (0, {(WAW, KERNEL, KERNEL, "possible")})
    assert ["newer GPUs" in note for note in fixed.gaps("bounds")] == [True]
