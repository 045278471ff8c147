"""The trace's tables and views. docs/trace-format.md describes them."""

import sqlite3
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"HZTR")
FORMAT_VERSION = 2
"""A change to the tables, or to what their values mean, raises it and adds to migrations.py."""

LONGEST_NAME = 4096
LONGEST_ROWS = 1 << 20
DEEPEST_STACK = 1024
LARGEST_FOOTPRINT = 1 << 18
MOST_GAPS = 1000

Columns = dict[str, type]

TABLES: dict[str, Columns] = {
    "run": {
        "id": int,
        "version": str,
        "started": str,
        "command": str,
        "environment": str,
        "workload": str,
        "exit_status": int,
        "told_to_stop": int,
        "workload_failure": str,
        "invalid_indices": int,
    },
    "simulation": {"id": int, "device": str, "devices": int, "schedule": str, "seed": int},
    "gaps": {"id": int, "kind": str, "detail": str},
    "processes": {
        "id": int,
        "pid": int,
        "program": str,
        "finished": int,
        "seen_ns": int,
        "replaced": int,
    },
    "queues": {
        "id": int,
        "process_id": int,
        "name": str,
        "backend": str,
        "device": str,
        "kind": str,
        "integrated": int,
        "version": str,
    },
    "buffers": {
        "id": int,
        "process_id": int,
        "name": str,
        "backend": str,
        "device": str,
        "memory": str,
        "usage": str,
        "size": int,
        "plain": int,
        "pooled": int,
        "allocation_id": int,
        "allocation_offset": int,
    },
    "tensors": {"id": int, "name": str},
    "accesses": {
        "id": int,
        "footprint_id": int,
        "buffer_id": int,
        "offset": int,
        "length": int,
        "mode": str,
        "exact": int,
        "tensor_id": int,
        "consumer": str,
        "operand": int,
        "width": int,
        "stride": int,
        "row_list": int,
    },
    "frames": {
        "id": int,
        "module": str,
        "offset": int,
        "function": str,
        "exported": int,
        "file": str,
        "line": int,
        "place": str,
    },
    "stacks": {"id": int, "stack_id": int, "depth": int, "frame_id": int},
    "operations": {"id": int, "name": str},
    "calls": {"id": int, "name": str, "layer": str, "operation_id": int},
    "events": {
        "id": int,
        "process_id": int,
        "thread": int,
        "time_ns": int,
        "operation_id": int,
        "form": str,
        "queue_id": int,
        "source_queue_id": int,
        "buffer_id": int,
        "gpu_event": int,
        "footprint_id": int,
        "stack_id": int,
        "related_id": int,
        "call_id": int,
        "rows": str,
    },
    "holes": {"id": int, "process_id": int, "next_event": int},
    "summary": {
        "id": int,
        "last_event": int,
        "first_kept": int,
        "dropped": int,
        "events": int,
        "graph_launches": int,
        "queued_operations": int,
        "layers": str,
    },
    "summary_conflicts": {
        "id": int,
        "earlier_id": int,
        "later_id": int,
        "queue_id": int,
        "later_queue_id": int,
        "footprint_id": int,
        "newest_ordered": int,
        "count": int,
    },
    "summary_queues": {"id": int, "queue_id": int, "graphs": int, "deepest_event": int},
    "summary_pending": {"id": int, "event_id": int, "queue_id": int, "host_waiting": int},
    "summary_ends": {"id": int, "process_id": int, "event_id": int},
    "summary_waits": {"id": int, "event_id": int, "queue_id": int},
    "row_counts": {"id": int, "name": str, "count": int},
}
COUNTED_TABLES = [table for table in TABLES if table != "row_counts"]

NULLABLE = {
    "run": {"workload", "exit_status", "workload_failure"},
    "buffers": {"size"},
    "accesses": {"tensor_id", "consumer", "operand"},
    "frames": {"function", "file", "line", "place"},
    "events": set(TABLES["events"]) - {"id", "process_id", "thread", "time_ns", "operation_id"},
    "holes": {"process_id"},
    "summary_conflicts": {"later_queue_id"},
    "summary_waits": {"queue_id"},
}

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
    "later_queue_id": "queues",
    "call_id": "calls",
    "event_id": "events",
    "earlier_id": "events",
    "later_id": "events",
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


def create_table(database: "Database", table: str) -> None:
    columns = TABLES[table]
    keys = [(column, REFERENCES[column], "id") for column in columns if column in REFERENCES]
    required = set(columns) - {"id", *NULLABLE.get(table, ())}
    database.create_table(table, columns, pk="id", foreign_keys=keys, not_null=required)
    if table in INDEXES:
        database.table(table).create_index([INDEXES[table]], index_name(table))


def create_schema(database: "Database") -> None:
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for table in TABLES:
        create_table(database, table)
    for view, query in VIEWS.items():
        database.create_view(view, query)
    for table, definition in WORKING_TABLES.items():
        database.execute(f"CREATE TABLE {table} {definition}")
    for table, indexed in _WORKING_INDEXES.items():
        database.execute(f"CREATE INDEX {table}_by_age ON {table} ({indexed})")
