"""A trace from a stranger is read, or refused in one line."""

import os
import random
import resource
import shutil
import sqlite3

import pytest
from click.testing import CliRunner

from hazard_trace.sanitizer.rules.detector import Detector
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.sanitizer.timeline.follow import follow
from hazard_trace.tracer.errors import HazardTraceError, TraceError
from hazard_trace.tracer.trace.migrations import stored_tables
from hazard_trace.tracer.trace.schema import TABLES
from hazard_trace.viewer.cli import cli
from support.released import unpack_trace
from support.spools import Spooler, collected, judged, make_spool
from support.story import DEVICE, GPU, read
from support.tool import assert_one_line_error, query, tool
from support.written import alter, serving, with_more_findings

ENDLESS = "WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id FROM n"
MANY = f"({ENDLESS} LIMIT 300000)"
PAGE = 4096


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for name, rounds, limit in ("whole", 2, None), ("trimmed", 150, 150_000):
        story = with_more_findings(serving(rounds))
        story.launch(GPU, read(DEVICE))
        story.add("synchronize", queue=GPU)
        Spooler(make_spool(folder / name), story).write(flags=0)
        collected(folder / name, folder / f"{name}.db", limit)
    assert judged(folder / "trimmed.db").analysis.trimmed
    return folder / "whole.db", folder / "trimmed.db"


def altered(original, folder, sql, recounted=False):
    return alter(shutil.copy(original, folder / "hostile.db"), sql, recounted=recounted)


def redefined(table, old, new):
    return f"""PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, '{old}', '{new}') WHERE name = '{table}'"""


FOREIGN = "that no trace has"
HOSTILE = {
    "a view for a table": (FOREIGN, f"DROP TABLE gaps; CREATE VIEW gaps (id) AS {ENDLESS}"),
    "a view that claims to be a table": (
        f"{FOREIGN}|malformed database schema",
        f"""DROP TABLE gaps; CREATE VIEW gaps (id) AS {ENDLESS}; PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET type = 'table' WHERE name = 'gaps'""",
    ),
    "a view for a working table": (FOREIGN, f"CREATE VIEW Working_Changes AS {ENDLESS}"),
    "a working table alone": ("another shape", "CREATE TABLE working_changes (id)"),
    "a virtual table": (
        FOREIGN,
        "DROP TABLE tensors; CREATE VIRTUAL TABLE tensors USING fts5(id, name)",
    ),
    "a trigger": (FOREIGN, "CREATE TRIGGER t AFTER INSERT ON gaps BEGIN DELETE FROM events; END"),
    "a computed column": (
        FOREIGN,
        """DROP TABLE tensors;
        CREATE TABLE tensors (id INTEGER PRIMARY KEY, name TEXT AS (zeroblob(1000000000)))""",
    ),
    "no key": ("events has another shape", redefined("events", "PRIMARY KEY", "")),
    "room for nulls": ("events has another shape", redefined("events", "NOT NULL", "")),
    "no index": ("index of accesses", "DROP INDEX accesses_by_footprint_id"),
    "a partial index": ("index of stacks", redefined("stacks_by_stack_id", ")", ") WHERE 0")),
    "no run": ("what was run", "DELETE FROM run"),
    "a huge name": ("value in tensors", "UPDATE tensors SET name = hex(zeroblob(10000))"),
    "a huge value": ("too big", "UPDATE events SET rows = hex(zeroblob(4000000)) WHERE id = 2"),
    "too many gaps": (
        "gaps has too many rows",
        f"INSERT INTO gaps SELECT NULL, 'lost', id FROM ({ENDLESS} LIMIT 2000)",
    ),
    "a blob for a gap": ("value in gaps", "INSERT INTO gaps VALUES (NULL, 'interface', x'00')"),
    "a negative length": ("value in accesses", "UPDATE accesses SET length = -5"),
    "text for a time": ("value in events", "UPDATE events SET time_ns = 'noon' WHERE id = 1"),
    "a fraction for an id": ("value in events", "UPDATE events SET gpu_event = 0.5 WHERE id = 1"),
    "a blob for a stack": ("stack or accesses", "UPDATE events SET stack_id = x'00' WHERE id = 1"),
    "bytes that are not text": ("not decode", "UPDATE queues SET name = CAST(x'ff' AS TEXT)"),
    "an event that is related to itself": (
        "value in events",
        "UPDATE events SET related_id = id WHERE id = 3",
    ),
    "a buffer that is not there": ("buffers has no row 0", "UPDATE events SET buffer_id = 0"),
    "an event of no process": ("processes has no row 7", "UPDATE events SET process_id = 7"),
    "a queue of no process": ("processes has no row 7", "UPDATE queues SET process_id = 7"),
    "an unknown operation": ("no operation is", "UPDATE operations SET name = 'dance' || id"),
    "an unknown mode": ("no mode is", "UPDATE accesses SET mode = 'dance'"),
    "an unknown memory": ("no memory is", "UPDATE buffers SET memory = 'dance'"),
    "rows that are not JSON": ("five counts", "UPDATE events SET rows = '[[1,2,3,4,05],]'"),
    "a huge id": ("out of range", "UPDATE events SET id = 9223372036854775807 WHERE id = 1"),
}
FORGED = {
    "a huge footprint": (
        "too many accesses",
        f"""INSERT INTO accesses SELECT NULL, footprint_id, buffer_id, offset, length, mode, exact,
        NULL, NULL, NULL, 0, 0, 0 FROM accesses a, {MANY} WHERE a.id = 1""",
    ),
    "a huge stack": (
        "too deep",
        f"""INSERT INTO stacks SELECT NULL, stack_id, n.id, 1
        FROM ({ENDLESS} LIMIT 2000) n, (SELECT DISTINCT stack_id FROM stacks)""",
    ),
    "a footprint with no accesses": ("accesses are", "DELETE FROM accesses WHERE footprint_id = 1"),
    "a stack with no frames": ("frames are missing", "DELETE FROM stacks WHERE stack_id = 1"),
}
"""These come with row counts to match."""
AS_FORMAT_1 = """DROP TABLE row_counts; ALTER TABLE frames DROP COLUMN place;
    ALTER TABLE queues DROP COLUMN integrated; ALTER TABLE queues DROP COLUMN version;
    DROP TABLE summary; DROP TABLE results; PRAGMA user_version = 1;""" + "".join(
    f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {declared});"
    for table, columns in stored_tables(1).items()
    if table.startswith("summary")
    for declared in [
        ", ".join(f"{name} {columns[name].type} NOT NULL" for name in list(columns)[1:])
    ]
)


def assert_refused(path, reason):
    with pytest.raises(TraceError, match=rf"is damaged \(.*({reason})"):
        judged(path)
    with pytest.raises(TraceError, match=rf"is damaged \(.*({reason})"), open_index(path):
        pass


@pytest.mark.parametrize("earlier", ["", AS_FORMAT_1], ids=["current", "format 1"])
@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_trace_is_refused(originals, tmp_path, name, earlier):
    reason, sql = HOSTILE[name]

    assert_refused(altered(originals[0], tmp_path, earlier + sql), reason)


@pytest.mark.parametrize(
    "name",
    [pytest.param(one, marks=[pytest.mark.slow] * (MANY in FORGED[one][1])) for one in FORGED],
)
def test_a_forged_trace_is_refused(originals, tmp_path, name):
    reason, sql = FORGED[name]

    assert_refused(altered(originals[0], tmp_path, sql, recounted=True), reason)


@pytest.mark.parametrize(
    ("kind", "data", "reason"),
    [
        ("access", "replace(data, 'write', 'read')", "do not conflict"),
        ("conflict", "json_set(data, '$[0]', 0)", "do not conflict"),
        ("conflict", "json_set(data, '$[1]', 999999)", "events has no row"),
        ("conflict", "json_set(data, '$[2]', NULL)", "value in results"),
        ("conflict", "json_set(data, '$[6]', -1)", "value in results"),
        ("access", "json_set(data, '$[3]', 0.5)", "value in results"),
        ("access", "json_set(data, '$[4]', 'dance')", "value in results"),
        ("access", "json_set(data, '$[6]', hex(zeroblob(10000)))", "value in results"),
        ("totals", r"""'[1, 1, 1, "\ud800"]'""", "value in results"),
        ("pending", "'[1]'", "value in results"),
        ("wait", "'5'", "value in results"),
        ("queue", "replace(hex(zeroblob(100000)), '0', '[')", "value in results"),
    ],
)
def test_stored_results_that_make_no_sense_are_refused(originals, tmp_path, kind, data, reason):
    sql = f"UPDATE results SET data = {data} WHERE kind = '{kind}'"

    assert_refused(altered(originals[1], tmp_path, sql), reason)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("UPDATE accesses SET mode = 'read'", "do not conflict"),
        ("UPDATE summary_conflicts SET count = x'00'", "value in summary_conflicts"),
        ("UPDATE summary_queues SET graphs = -1", "value in results"),
        ("UPDATE summary SET last_event = 5", "not of all its events"),
    ],
)
def test_so_are_those_of_format_1(tmp_path, sql, reason):
    assert_refused(altered(unpack_trace("trimmed", tmp_path), tmp_path, sql), reason)


def test_a_stored_conflict_on_a_queue_that_had_no_work_has_a_lane(originals, tmp_path):
    sql = """INSERT INTO queues VALUES (99, 1, 'idle', '', '', 'backend', 0, '');
        UPDATE row_counts SET count = count + 1 WHERE name = 'queues';
        UPDATE results SET data = json_set(data, '$[2]', 99) WHERE kind = 'conflict'"""

    with open_index(altered(originals[1], tmp_path, sql)) as index:
        lane = index.example(index.analysis.conflicts[0]).earlier_lane
        assert index.queues[lane - 1].name == "idle"


@pytest.mark.parametrize(
    "fault", [TypeError, KeyError, IndexError, ValueError, OverflowError, sqlite3.ProgrammingError]
)
def test_a_fault_of_ours_is_not_blamed_on_the_trace(originals, monkeypatch, fault):
    def fail(*arguments):
        raise fault("ours")

    monkeypatch.setattr(Detector, "feed", fail)

    with pytest.raises(fault, match="ours"):
        judged(originals[0])
    for opener in (open_index, follow):
        with pytest.raises(fault, match="ours"), opener(originals[0]):
            pass


@pytest.mark.parametrize("missing", [1, 100, PAGE - 1, PAGE])
def test_a_trace_that_lacks_its_last_bytes(originals, tmp_path, missing):
    (tmp_path / "cut.db").write_bytes(originals[0].read_bytes()[:-missing])

    with pytest.raises(TraceError, match="is damaged"):
        judged(tmp_path / "cut.db")


def test_pages_that_lead_to_the_same_rows_twice(originals, tmp_path):
    path = shutil.copy(originals[1], tmp_path / "hostile.db")
    ((root,),) = query(path, "SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    data, start = bytearray(path.read_bytes()), (root - 1) * PAGE
    first_cell = start + int.from_bytes(data[start + 12 : start + 14])
    assert data[start] == 5, "an inner page"
    for child in (data[start + 8 : start + 12], root.to_bytes(4)):
        data[first_cell : first_cell + 4] = child
        path.write_bytes(data)
        with pytest.raises(TraceError, match="is damaged"):
            judged(path)


def test_every_command_refuses_in_one_line_and_little_memory(originals, tmp_path):
    path = altered(originals[0], tmp_path, HOSTILE["a view for a table"][1])

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

    for command, *rest in (["check"], ["report"], ["view"], ["explain", "mask"]):
        result = tool(command, path, *rest, preexec_fn=limit_memory, timeout=60)
        assert_one_line_error(result, "hostile.db is damaged")


def test_reading_needs_no_right_to_write_and_leaves_no_file(originals, tmp_path):
    """A copy of a trace that was still being written asks for a write-ahead log."""
    path = altered(originals[0], tmp_path, "PRAGMA journal_mode = WAL")
    before = path.read_bytes()
    path.chmod(0o400)
    tmp_path.chmod(0o500)
    try:
        with open_index(path) as index:
            assert os.listdir(tmp_path) == [path.name]
            assert len(index.analysis.conflicts) == len(judged(path).analysis.conflicts) > 0
    finally:
        tmp_path.chmod(0o700)
    assert path.read_bytes() == before


VALUES = [
    "NULL",
    0,
    1,
    2,
    3,
    7,
    -1,
    2**31,
    2**62,
    2**63 - 1,
    1.5,
    "''",
    "'free'",
    "'[[1]]'",
    "x'00'",
]


def mutate(original, folder, chance):
    """Returns a damaged copy, and the statement that made it, if one did."""
    if chance.random() < 0.25:
        data = bytearray(original.read_bytes())
        for _ in range(chance.randint(1, 8)):
            page = chance.randrange(len(data) // PAGE) * PAGE
            place = chance.choice([chance.randrange(20), PAGE - 1 - chance.randrange(300)])
            data[page + place] = chance.randrange(256)
        (folder / "hostile.db").write_bytes(data[: chance.choice([None, None, None, page])])
        return folder / "hostile.db", ""
    statements = []
    for _ in range(chance.randint(1, 2)):
        table = chance.choice([*TABLES, "events", "events", "events", "accesses", "accesses"])
        column, value = chance.choice(list(TABLES[table])[1:]), chance.choice(VALUES)
        where = f"WHERE id % {chance.choice([1, 2, 5])} = {chance.randrange(2)}"
        change = f"UPDATE OR IGNORE {table} SET [{column}] = {value}"
        statements.append(f"{change if chance.random() < 0.8 else f'DELETE FROM {table}'} {where};")
    return altered(original, folder, "".join(statements)), "".join(statements)


def contents(path):
    return [query(path, f"SELECT * FROM {table}") for table in TABLES]


def outcome_of(path, command, *rest):
    """The output, or None if the command refuses the trace. Any other error is raised."""
    try:
        result = CliRunner().invoke(cli, [command, str(path), *rest], catch_exceptions=False)
    except HazardTraceError:
        return None
    assert result.exit_code == 0 and result.stdout, result.output
    return result.stdout


def test_any_damage_gives_a_report_or_one_line(originals, tmp_path):
    """A copy that has lost rows is refused, and one that is unchanged reads as the original."""
    seen = set()
    finding = judged(originals[0]).findings[0].id
    formats = [
        ["report", "--format", one] for one in ("text", "json", "markdown", "sarif", "junit")
    ]
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 80))):
        chance, original = random.Random(seed), originals[seed % 4 == 0]
        path, sql = mutate(original, tmp_path, chance)
        for command in (chance.choice(formats), ["explain", chance.choice([finding, "mask"])]):
            print(f"seed {seed}: {command} after {sql or 'a change of bytes'}")
            outcome = outcome_of(path, *command)
            if not sql:
                continue
            before, after = contents(original), contents(path)
            if after == before:
                seen.add("unchanged")
                assert outcome == outcome_of(original, *command) is not None
            elif sum(map(len, after)) < sum(map(len, before)):
                seen.add("shorter")
                assert outcome is None
            else:
                seen.add("refused" if outcome is None else "read")

    assert seen == {"unchanged", "shorter", "refused", "read"}
