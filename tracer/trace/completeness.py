"""Checks that a trace has lost no rows. Without the ones that race, it would look clean."""

import sqlite3

from ..errors import DamagedTraceError
from .events import GapKind
from .migrations import format_of, stored_tables
from .schema import COUNTED_TABLES, FOLLOWS_A_HOLE, LAST_EVENT, is_unfinished

_TRIMMABLE = {"accesses", "buffers", "holes", "steps"}
_WITH_EVENT_IDS = {"events", "folds", "variations"}
_IS_TRIMMED = "EXISTS (SELECT 1 FROM summary)"
_STATES_A_LOSS = f"EXISTS (SELECT 1 FROM gaps WHERE kind = '{GapKind.LOST}')"
_LAST_FOOTPRINT = "(SELECT max(footprint_id) FROM accesses)"
_BEFORE_FIRST_KEPT = "(SELECT first_kept - 1 FROM summary)"
_HAS_STALE_RESULTS = f"(SELECT last_event FROM summary) != {LAST_EVENT}"

# Each is true of no trace as it was written.
_SIGNS_OF_LOSS = [
    (
        "events",
        f"""coalesce((SELECT dropped FROM summary), 0) + (SELECT count(*) FROM events)
        + (SELECT coalesce(sum(size - 1), 0) FROM folds) != {LAST_EVENT}""",
    ),
    # A footprint is stored with the first event that has it, unless that event was lost.
    (
        "events",
        f"""NOT {_IS_TRIMMED} AND NOT {_STATES_A_LOSS} AND {_LAST_FOOTPRINT} NOT NULL
        AND (SELECT id FROM events WHERE footprint_id = {_LAST_FOOTPRINT} ORDER BY id DESC) IS NULL
        AND (SELECT 1 FROM variations WHERE footprint_id = {_LAST_FOOTPRINT}) IS NULL
        """,
    ),
    ("gaps", f"EXISTS (SELECT 1 FROM holes WHERE process_id NOT NULL) AND NOT {_STATES_A_LOSS}"),
    ("stacks or frames", "(SELECT max(frame_id) FROM stacks) IS NOT (SELECT max(id) FROM frames)"),
    (
        "holes",
        f"""(SELECT count(*) FROM holes WHERE process_id IS NULL) < (
            SELECT count(*) FROM events WHERE id BETWEEN 2 AND {_BEFORE_FIRST_KEPT} + 1
            AND {FOLLOWS_A_HOLE})""",
    ),
]
_SIGNS_IN_FORMAT_1 = [
    (
        "summary_queues",
        """(SELECT queued_operations FROM main.summary)
        AND NOT EXISTS (SELECT 1 FROM summary_queues)""",
    ),
    (
        "summary_ends",
        "(SELECT events FROM main.summary) AND NOT EXISTS (SELECT 1 FROM summary_ends)",
    ),
    # With no conflict, trimming spares only queued work, waits and each process's last event.
    (
        "summary_conflicts",
        f"""NOT EXISTS (SELECT 1 FROM summary_conflicts) AND (SELECT count(*) FROM processes) < (
            SELECT count(*) FROM events WHERE id <= {_BEFORE_FIRST_KEPT} AND queue_id IS NULL
            AND operation_id NOT IN (SELECT id FROM operations WHERE name LIKE '%synchronize'))""",
    ),
]


def check_completeness(connection: sqlite3.Connection) -> None:
    """Raises DamagedTraceError. Where no counts are stated, some losses of last rows go unseen."""
    version, is_finished = format_of(connection), not is_unfinished(connection)
    if version > 1 and is_finished:
        _compare_counts(connection)
    else:
        _check_ids(connection)
        for table, sign in _SIGNS_OF_LOSS + _SIGNS_IN_FORMAT_1 * (version == 1):
            if _one(connection, f"SELECT {sign}"):
                raise DamagedTraceError(f"rows of {table} are missing")
    if is_finished and _one(connection, f"SELECT {_HAS_STALE_RESULTS}"):
        raise DamagedTraceError("its summary is not of all its events")


def _compare_counts(connection: sqlite3.Connection) -> None:
    stated = dict(connection.execute("SELECT name, count FROM row_counts"))
    for table in COUNTED_TABLES:
        if table not in stated:
            raise DamagedTraceError("rows of row_counts are missing")
        if (found := _one(connection, f"SELECT count(*) FROM {table}")) != stated[table]:
            raise DamagedTraceError(f"{table} has {found:,} rows, and had {stated[table]:,}")


def _check_ids(connection: sqlite3.Connection) -> None:
    """Ids are given out from 1, and only trimming leaves some unused."""
    exempt = _TRIMMABLE if _one(connection, f"SELECT {_IS_TRIMMED}") else set()
    exempt = exempt | _WITH_EVENT_IDS
    for table in stored_tables(format_of(connection)):
        skips_ids = (
            f"SELECT (SELECT count(*) FROM main.{table}) < (SELECT max(id) FROM main.{table})"
        )
        if table not in exempt and _one(connection, skips_ids):
            raise DamagedTraceError(f"rows of {table} are missing")


def _one(connection: sqlite3.Connection, sql: str) -> int:
    return int(connection.execute(sql).fetchone()[0] or 0)
