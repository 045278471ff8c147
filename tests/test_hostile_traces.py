"""A trace from a stranger is read, or refused in one line."""

import os
import random
import resource
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from click.testing import CliRunner

from hazard_trace.sanitizer.index.cache import open_index
from hazard_trace.tracer.errors import HazardTraceError, TraceError
from hazard_trace.tracer.schema import TABLES
from hazard_trace.viewer.cli import cli
from support.spools import Spooler, collected, judged, make_spool
from support.story import DEVICE, GPU, read
from support.tool import assert_one_line_error, query, tool
from support.written import serving, with_more_findings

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


def altered(original, folder, sql):
    path = shutil.copy(original, folder / "hostile.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)
    return path


def redefined(table, old, new):
    return f"""PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, '{old}', '{new}') WHERE name = '{table}'"""


HOSTILE = {
    "a view for a table": f"DROP TABLE gaps; CREATE VIEW gaps (id) AS {ENDLESS}",
    "a view that claims to be a table": f"""DROP TABLE gaps; CREATE VIEW gaps (id) AS {ENDLESS};
        PRAGMA writable_schema = ON; UPDATE sqlite_master SET type = 'table' WHERE name = 'gaps'""",
    "a view for a working table": f"CREATE VIEW Working_Changes AS {ENDLESS}",
    "a virtual table": "DROP TABLE tensors; CREATE VIRTUAL TABLE tensors USING fts5(id, name)",
    "a trigger": "CREATE TRIGGER t AFTER INSERT ON gaps BEGIN DELETE FROM events; END",
    "a computed column": """DROP TABLE tensors;
        CREATE TABLE tensors (id INTEGER PRIMARY KEY, name TEXT AS (zeroblob(1000000000)))""",
    "no key": redefined("events", "PRIMARY KEY", ""),
    "no index": "DROP INDEX accesses_by_footprint_id",
    "a partial index": redefined("stacks_by_stack_id", ")", ") WHERE 0"),
    "no run": "DELETE FROM run",
    "a huge name": "UPDATE tensors SET name = hex(zeroblob(10000))",
    "a huge value": "UPDATE events SET rows = hex(zeroblob(4000000)) WHERE id = 2",
    "a huge footprint": f"""INSERT INTO accesses SELECT NULL, footprint_id, buffer_id, offset,
        length, mode, exact, NULL, NULL, NULL, 0, 0, 0 FROM accesses a, {MANY} WHERE a.id = 1""",
    "a huge stack": f"INSERT INTO stacks SELECT NULL, stack_id, n.id, 1 FROM ({ENDLESS} LIMIT 2000)"
    " n, (SELECT DISTINCT stack_id FROM stacks)",
    "too many gaps": f"INSERT INTO gaps SELECT NULL, 'lost', id FROM ({ENDLESS} LIMIT 2000)",
    "a negative length": "UPDATE accesses SET length = -5",
    "text for a time": "UPDATE events SET time_ns = 'noon' WHERE id = 1",
    "a fraction for an id": "UPDATE events SET gpu_event = 0.5 WHERE id = 1",
    "a blob for a stack": "UPDATE events SET stack_id = x'00' WHERE id = 1",
    "bytes that are not text": "UPDATE queues SET name = CAST(x'ff' AS TEXT)",
    "an event that is related to itself": "UPDATE events SET related_id = id WHERE id = 3",
    "a buffer that is not there": "UPDATE events SET buffer_id = 0",
    "an event of no process": "UPDATE events SET process_id = 7",
    "an unknown operation": "UPDATE operations SET name = 'dance' || id",
    "a huge id": "UPDATE events SET id = 9223372036854775807 WHERE id = 1",
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(one, marks=[pytest.mark.slow] * (MANY in sql)) for one, sql in HOSTILE.items()],
)
def test_a_hostile_trace_is_refused(originals, tmp_path, name):
    path = altered(originals[0], tmp_path, HOSTILE[name])

    with pytest.raises(TraceError, match="is damaged"):
        judged(path)
    with pytest.raises(TraceError, match="is damaged"), open_index(path):
        pass


@pytest.mark.slow
def test_footprints_that_overlap_in_billions_of_ways(originals, tmp_path):
    copies = f"""INSERT INTO accesses SELECT NULL, footprint_id, buffer_id, offset, length, mode,
        exact, NULL, NULL, NULL, 0, 0, 0 FROM accesses a, ({ENDLESS} LIMIT 50000) WHERE a.id < 3"""
    path = altered(originals[0], tmp_path, copies)

    assert_one_line_error(tool("check", path, timeout=120), "overlap in more ways")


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
    path = altered(originals[0], tmp_path, HOSTILE["a view for a table"])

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
            assert len(index.analysis.sites) == len(judged(path).analysis.sites) > 0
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
    if chance.random() < 0.25:
        data = bytearray(original.read_bytes())
        for _ in range(chance.randint(1, 8)):
            page = chance.randrange(len(data) // PAGE) * PAGE
            place = chance.choice([chance.randrange(20), PAGE - 1 - chance.randrange(300)])
            data[page + place] = chance.randrange(256)
        (folder / "hostile.db").write_bytes(data[: chance.choice([None, None, None, page])])
        return folder / "hostile.db"
    statements = []
    for _ in range(chance.randint(1, 2)):
        table = chance.choice([*TABLES, "events", "events", "events", "accesses", "accesses"])
        column, value = chance.choice(list(TABLES[table])[1:]), chance.choice(VALUES)
        where = f"WHERE id % {chance.choice([1, 2, 5])} = {chance.randrange(2)}"
        change = f"UPDATE OR IGNORE {table} SET [{column}] = {value}"
        statements.append(f"{change if chance.random() < 0.9 else f'DELETE FROM {table}'} {where};")
    return altered(original, folder, "".join(statements))


def test_any_damage_gives_a_report_or_one_line(originals, tmp_path):
    outcomes = Counter()
    finding = judged(originals[0]).findings[0].id
    formats = [
        ["report", "--format", one] for one in ("text", "json", "markdown", "sarif", "junit")
    ]
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 80))):
        chance = random.Random(seed)
        path = mutate(originals[seed % 4 == 0], tmp_path, chance)
        for command, *rest in (
            chance.choice(formats),
            ["explain", chance.choice([finding, "mask"])],
        ):
            error = CliRunner().invoke(cli, [command, str(path), *rest]).exception
            if error and not isinstance(error, HazardTraceError):
                raise AssertionError(f"seed {seed}: {command} {rest}") from error
            outcomes[error is None] += 1

    assert min(outcomes[True], outcomes[False]) > 20
