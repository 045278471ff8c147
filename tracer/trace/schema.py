"""The trace's tables and views. docs/trace-format.md describes them."""

import sqlite3
from typing import NamedTuple

APPLICATION_ID = int.from_bytes(b"HZTR")
FORMAT_VERSION = 2
"""A change to the tables, or to what their values mean, raises it and adds to migrations.py."""

LONGEST_NAME = 4096
LONGEST_ROWS = 1 << 20
DEEPEST_STACK = 1024
LARGEST_FOOTPRINT = 1 << 18
MOST_GAPS = 1000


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
    "holes": "process_id INTEGER NULL, next_event INTEGER",
    "summary": "last_event INTEGER, first_kept INTEGER, dropped INTEGER",
    "results": "kind TEXT, data TEXT",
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

VIEWS = {
    "event_log": """
        SELECT e.id AS event, p.pid, e.thread, e.time_ns, o.name AS operation, e.form,
               q.name AS queue, s.name AS source_queue, b.name AS buffer, e.gpu_event,
               e.related_id AS related_event, c.name AS call
        FROM events e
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
        FROM events e
        JOIN operations o ON o.id = e.operation_id
        JOIN accesses a ON a.footprint_id = e.footprint_id
        JOIN buffers b ON b.id = a.buffer_id
        LEFT JOIN tensors t ON t.id = a.tensor_id
        LEFT JOIN queues q ON q.id = e.queue_id""",
    "stack_log": """
        SELECT e.id AS event, s.depth, f.function, f.exported, f.module, f.offset, f.file, f.line
        FROM events e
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
