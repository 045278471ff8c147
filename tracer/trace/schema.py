"""The trace's tables and views. docs/trace-format.md describes them."""

import sqlite3
from typing import NamedTuple

APPLICATION_ID = int.from_bytes(b"HZTR")
FORMAT_VERSION = 3
"""A change to the tables, or to what their values mean, raises it and adds to migrations.py."""

LARGEST_INTEGER = 2**63 - 1
LONGEST_NAME = 4096
LONGEST_ROWS = 1 << 20
DEEPEST_STACK = 1024
LARGEST_FOOTPRINT = 1 << 18
MOST_GAPS = 1000
LONGEST_STEP = 8192
LARGEST_FOLD = 240
"""In events. Four rows of `folds` then fill a page."""

DETAILS = (
    "operation_id", "queue_id", "footprint_id", "source_queue_id", "buffer_id", "gpu_event",
    "stack_id", "call_id", "process_id", "thread", "form",
)  # fmt: skip
"""The columns that `events` and `steps` share."""
FOOTPRINT_DETAIL = DETAILS.index("footprint_id")
EVENT_COLUMNS = ("id", *DETAILS, "time_ns", "related_id", "rows")
"""In the order of `EventColumns`."""


class Column(NamedTuple):
    type: str
    may_be_null: bool


Columns = dict[str, Column]


def columns(declarations: str) -> Columns:
    """The key, and then the declared columns. Only those that are marked NULL may be so."""
    words = map(str.split, f"id INTEGER, {declarations}".split(","))
    return {name: Column(kind, bool(null)) for name, kind, *null in words}


_DECLARATIONS = {
    "run": """version TEXT, started TEXT, command TEXT, environment TEXT, workload TEXT NULL,
        exit_status INTEGER NULL, told_to_stop INTEGER, workload_failure TEXT NULL,
        invalid_indices INTEGER""",
    "simulation": "device TEXT, devices INTEGER, schedule TEXT, seed INTEGER",
    "gaps": "kind TEXT, detail TEXT",
    "processes": "pid INTEGER, program TEXT, finished INTEGER, seen_ns INTEGER, replaced INTEGER",
    "queues": """process_id INTEGER, name TEXT, backend TEXT, device TEXT, kind TEXT,
        integrated INTEGER, version TEXT""",
    "buffers": """process_id INTEGER, name TEXT, backend TEXT, device TEXT, memory TEXT, usage TEXT,
        size INTEGER NULL, plain INTEGER, pooled INTEGER, allocation_id INTEGER,
        allocation_offset INTEGER""",
    "tensors": "name TEXT",
    "accesses": """footprint_id INTEGER, buffer_id INTEGER, offset INTEGER, length INTEGER,
        mode TEXT, exact INTEGER, tensor_id INTEGER NULL, consumer TEXT NULL, operand INTEGER NULL,
        width INTEGER, stride INTEGER, row_list INTEGER""",
    "frames": """module TEXT, offset INTEGER, function TEXT NULL, exported INTEGER, file TEXT NULL,
        line INTEGER NULL, place TEXT NULL""",
    "stacks": "stack_id INTEGER, depth INTEGER, frame_id INTEGER",
    "operations": "name TEXT",
    "calls": "name TEXT, layer TEXT, operation_id INTEGER",
    "events": """process_id INTEGER, thread INTEGER, time_ns INTEGER, operation_id INTEGER,
        form TEXT NULL, queue_id INTEGER NULL, source_queue_id INTEGER NULL, buffer_id INTEGER NULL,
        gpu_event INTEGER NULL, footprint_id INTEGER NULL, stack_id INTEGER NULL,
        related_id INTEGER NULL, call_id INTEGER NULL, rows TEXT NULL""",
    "steps": """operation_id INTEGER, queue_id INTEGER NULL, footprint_id INTEGER NULL,
        source_queue_id INTEGER NULL, buffer_id INTEGER NULL, gpu_event INTEGER NULL,
        stack_id INTEGER NULL, call_id INTEGER NULL, process_id INTEGER, thread INTEGER,
        form TEXT NULL, distance INTEGER NULL""",
    "folds": """size INTEGER, step_id INTEGER, period INTEGER, phase INTEGER, base_ns INTEGER,
        times BLOB""",
    "variations": "footprint_id INTEGER NULL, rows TEXT NULL",
    "places": "start INTEGER",
    "holes": "process_id INTEGER NULL, next_event INTEGER",
    "summary": "last_event INTEGER, first_kept INTEGER, dropped INTEGER",
    "results": "kind TEXT, data TEXT",
    "conclusion": "analyzer TEXT, changes INTEGER",
    "row_counts": "name TEXT, count INTEGER",
}
TABLES = {table: columns(declarations) for table, declarations in _DECLARATIONS.items()}
COUNTED_TABLES = [table for table in TABLES if table != "row_counts"]

INDEXES = {"accesses": "footprint_id", "stacks": "stack_id"}

REFERENCES = {
    "process_id": "processes",
    "allocation_id": "buffers",
    "buffer_id": "buffers",
    "tensor_id": "tensors",
    "frame_id": "frames",
    "operation_id": "operations",
    "queue_id": "queues",
    "source_queue_id": "queues",
    "call_id": "calls",
}

EVENT_ENDS = """(SELECT e.id AS first, e.id + coalesce(size, 1) - 1 AS last
    FROM events e LEFT JOIN folds f ON f.id = e.id)"""
"""The first and the last event that each row of `events` stands for."""
FOLLOWS_A_HOLE = (
    f"id - 1 IS NOT (SELECT last FROM {EVENT_ENDS} WHERE first < id ORDER BY first DESC)"
)
"""Of a row of `events`: whether the event before it is missing."""
LAST_EVENT = f"coalesce((SELECT last FROM {EVENT_ENDS} ORDER BY first DESC LIMIT 1), 0)"

VIEWS = {
    "all_events": "SELECT * FROM events",
    "event_log": """
        SELECT e.id AS event, p.pid, e.thread, e.time_ns, o.name AS operation, e.form,
               q.name AS queue, s.name AS source_queue, b.name AS buffer, e.gpu_event,
               e.related_id AS related_event, c.name AS call
        FROM all_events e
        JOIN processes p ON p.id = e.process_id
        JOIN operations o ON o.id = e.operation_id
        LEFT JOIN queues q ON q.id = e.queue_id
        LEFT JOIN calls c ON c.id = e.call_id
        LEFT JOIN queues s ON s.id = e.source_queue_id
        LEFT JOIN buffers b ON b.id = e.buffer_id""",
    "access_log": """
        SELECT e.id AS event, o.name AS operation, q.name AS queue, a.mode, t.name AS tensor,
               b.name AS buffer, b.memory, b.id AS allocation, a.offset, a.length, a.exact,
               a.consumer, a.operand, a.width, a.stride, a.row_list, e.rows
        FROM all_events e
        JOIN operations o ON o.id = e.operation_id
        JOIN accesses a ON a.footprint_id = e.footprint_id
        JOIN buffers b ON b.id = a.buffer_id
        LEFT JOIN tensors t ON t.id = a.tensor_id
        LEFT JOIN queues q ON q.id = e.queue_id""",
    "stack_log": """
        SELECT e.id AS event, s.depth, f.function, f.exported, f.module, f.offset, f.file, f.line
        FROM all_events e
        JOIN stacks s ON s.stack_id = e.stack_id
        JOIN frames f ON f.id = s.frame_id""",
}


# What a collector needs to go on from where another stopped. A finished trace has none of it.
# `number` is what the recorder calls a thing, and `id` what the trace does.
WORKING_TABLES = {
    "working_processes": """(id INTEGER PRIMARY KEY, wall_time INT, start_time INT, pid INT,
        birth INT, flags INT, sequence INT, position INT, number INT)""",
    "working_stretches": """(process_id INT, number INT, id INT, size INT,
        PRIMARY KEY (process_id, number)) WITHOUT ROWID""",
    "working_queues": """(process_id INT, number INT, id INT,
        PRIMARY KEY (process_id, number)) WITHOUT ROWID""",
    "working_buffers": """(process_id INT, number INT, id INT, last_event INT,
        PRIMARY KEY (process_id, number)) WITHOUT ROWID""",
    "working_footprints": "(id INTEGER PRIMARY KEY, last_event INT)",
    "working_frames": "(id INTEGER PRIMARY KEY, module INT)",
    "working_changes": "(id INTEGER PRIMARY KEY, buffer_id INT)",
}
_WORKING_INDEXES = {
    "working_buffers": "last_event, process_id",
    "working_footprints": "last_event",
}


def _unfolding_view() -> str:
    """Gives the rows that `events` would have with no folds, to any SQL client.

    A folded event's id is in no index. The LIMIT keeps the ids a subquery of their own, which
    SQLite then indexes by itself for a join.
    """
    every_byte = bytes(range(256)).hex()
    time = " + ".join(
        f"(instr(x'{every_byte}', substr(f.times, i.start + {byte}, 1)) - 1) * {256**byte}"
        for byte in range(4)
    )
    folded = {name: f"s.{name}" for name in DETAILS} | {
        "time_ns": f"f.base_ns + {time}",
        "related_id": "i.id - s.distance",
        "footprint_id": "coalesce(v.footprint_id, s.footprint_id)",
        "rows": "v.rows",
    }
    values = ", ".join(
        f"CASE WHEN i.start IS NULL THEN e.{name} ELSE {folded[name]} END AS {name}"
        for name in list(TABLES["events"])[1:]
    )
    return f"""SELECT i.id, {values} FROM (
            SELECT CAST(e.id + coalesce(p.id - 1, 0) AS INTEGER) AS id, e.id AS head, p.start
            FROM events e LEFT JOIN folds f ON f.id = e.id LEFT JOIN places p ON p.id <= f.size
            LIMIT -1) i
        LEFT JOIN events e ON e.id = i.head
        LEFT JOIN folds f ON f.id = i.head
        LEFT JOIN steps s ON s.id = f.step_id + (f.phase + i.id - i.head) % f.period
        LEFT JOIN variations v ON v.id = i.id"""


def prepare_for_folds(connection: sqlite3.Connection) -> None:
    """Until a trace has a fold, its views can look an event up by its key."""
    places = ((place + 1, 4 * place + 1) for place in range(LARGEST_FOLD))
    connection.executemany("REPLACE INTO places VALUES (?, ?)", places)
    connection.execute("DROP VIEW all_events")
    connection.execute(f"CREATE VIEW all_events AS {_unfolding_view()}")


def index_name(table: str) -> str:
    return f"{table}_by_{INDEXES[table]}"


def is_unfinished(connection: sqlite3.Connection) -> bool:
    sql = "SELECT 1 FROM sqlite_master WHERE name = 'working_changes'"
    return connection.execute(sql).fetchone() is not None


def create_table(connection: sqlite3.Connection, table: str) -> None:
    definitions = ["id INTEGER PRIMARY KEY"]
    for name, column in list(TABLES[table].items())[1:]:
        required = "" if column.may_be_null else " NOT NULL"
        reference = f" REFERENCES {REFERENCES[name]} (id)" if name in REFERENCES else ""
        definitions.append(f'"{name}" {column.type}{required}{reference}')
    connection.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
    if table in INDEXES:
        connection.execute(f"CREATE INDEX {index_name(table)} ON {table} ({INDEXES[table]})")


def create_schema(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for table in TABLES:
        create_table(connection, table)
    for view, query in VIEWS.items():
        connection.execute(f"CREATE VIEW {view} AS {query}")
    for table, definition in WORKING_TABLES.items():
        connection.execute(f"CREATE TABLE {table} {definition}")
    for table, indexed in _WORKING_INDEXES.items():
        connection.execute(f"CREATE INDEX {table}_by_age ON {table} ({indexed})")
