"""Reads a trace."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

from .errors import TraceError
from .events import (
    Access,
    Buffer,
    Call,
    Event,
    EventId,
    Footprint,
    Frame,
    Gap,
    Layer,
    Memory,
    Mode,
    Operation,
    Process,
    Queue,
    QueueKind,
    Run,
    Simulation,
    Stack,
    StackId,
)
from .schema import APPLICATION_ID, FORMAT_VERSION, NULLABLE, TABLES

_CACHED_FOOTPRINTS = 16384
_LAST_ID = 2**63 - 1


class Trace:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._query = connection.execute
        self._stacks: dict[StackId | None, Stack] = {None: ()}
        self._footprint = lru_cache(_CACHED_FOOTPRINTS)(self._load_footprint)

    @cached_property
    def run(self) -> Run:
        row = self._query("SELECT device, devices, schedule, seed FROM simulation").fetchone()
        version, started, command, environment, *outcome = self._query(
            """SELECT version, started, command, environment, workload, exit_status, told_to_stop,
                      workload_failure, invalid_indices FROM run"""
        ).fetchone()
        return Run(version, started, command, environment, row and Simulation(*row), *outcome)

    @cached_property
    def gaps(self) -> list[Gap]:
        return [Gap(*row) for row in self._query("SELECT kind, detail FROM gaps ORDER BY id")]

    @cached_property
    def processes(self) -> dict[int, Process]:
        rows = self._query("SELECT id, pid, program, finished FROM processes ORDER BY id")
        return {row[0]: Process(*row) for row in rows}

    @cached_property
    def event_count(self) -> int:
        return int(self._query("SELECT count(*) FROM events").fetchone()[0])

    def events(self, first: EventId = 0, last: EventId = _LAST_ID) -> Iterator[tuple[int, Event]]:
        """Each event with its process's id. A process's events are together and in order."""
        operations, calls = self._operations, self._calls
        queues, buffers, footprint_of = self._queues, self._buffers, self._footprint
        rows = self._query(
            """SELECT process_id, id, operation_id, queue_id, footprint_id, source_queue_id,
                      buffer_id, gpu_event, related_id, stack_id, call_id, rows
               FROM events WHERE id BETWEEN ? AND ? ORDER BY id""",
            (first, last),
        )
        for process, number, operation, queue, footprint, source, buffer, *references in rows:
            gpu_event, related, stack, call, picked = references
            event = Event(
                number,
                operations[operation],
                queues[queue] if queue else None,
                footprint_of(footprint) if footprint else None,
                queues[source] if source else None,
                buffers[buffer] if buffer else None,
                gpu_event,
                related,
                stack,
                calls[call] if call else None,
                picked,
            )
            yield process, event

    def stack(self, stack: StackId | None) -> Stack:
        """Innermost frame first."""
        if stack not in self._stacks:
            rows = self._query(
                """SELECT module, offset, function, exported, file, line FROM stacks
                   JOIN frames ON frames.id = frame_id WHERE stack_id = ? ORDER BY depth""",
                (stack,),
            )
            self._stacks[stack] = tuple(Frame(*row) for row in rows)
        return self._stacks[stack]

    @cached_property
    def _operations(self) -> dict[int, Operation]:
        rows = self._query("SELECT id, name FROM operations")
        return {number: Operation(name) for number, name in rows}

    @cached_property
    def _calls(self) -> dict[int, Call]:
        rows = self._query("SELECT id, name, layer, operation_id FROM calls")
        return {row[0]: Call(row[1], Layer(row[2]), self._operations[row[3]]) for row in rows}

    @cached_property
    def _queues(self) -> dict[int, Queue]:
        rows = self._query("SELECT id, name, backend, device, kind FROM queues")
        return {
            number: Queue(number, name, backend, device, QueueKind(kind))
            for number, name, backend, device, kind in rows
        }

    @cached_property
    def _buffers(self) -> dict[int, Buffer]:
        rows = self._query(
            "SELECT id, name, backend, device, memory, usage, size, plain, pooled FROM buffers"
        )
        return {
            number: Buffer(number, name, backend, device, Memory(memory), *rest)
            for number, name, backend, device, memory, *rest in rows
        }

    def _load_footprint(self, footprint: int) -> Footprint:
        rows = self._query(
            """SELECT buffer_id, offset, length, mode, exact, coalesce(name, ''),
                      coalesce(consumer, ''), operand, width, stride, row_list
               FROM accesses LEFT JOIN tensors ON tensors.id = tensor_id
               WHERE footprint_id = ? ORDER BY accesses.id""",
            (footprint,),
        )
        return Footprint(
            tuple(
                Access(self._buffers[buffer], offset, length, Mode(mode), bool(exact), *names)
                for buffer, offset, length, mode, exact, *names in rows
            )
        )


@contextmanager
def open_trace(path: Path) -> Iterator[Trace]:
    """Opens read-only. Damage that shows while the trace is in use becomes a TraceError too."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise TraceError(f"{path} {problem}; name a trace that `hazard-trace run` wrote")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            _check_format(connection, path)
            _check_types(connection)
            yield Trace(connection)
    except (sqlite3.Error, LookupError, ValueError, TypeError) as error:
        raise TraceError(_explain(path, error)) from error


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID:
        raise TraceError(_not_a_trace(path))
    if version != FORMAT_VERSION:
        raise TraceError(
            f"{path} has trace format {version} and this release reads format {FORMAT_VERSION}; "
            "upgrade hazard-trace"
        )


def _check_types(connection: sqlite3.Connection) -> None:
    """SQLite lets any column hold anything. The events are left to fail as they are read."""
    for table in TABLES.keys() - {"events"}:
        wrong = " OR ".join(
            f"typeof([{column}]) NOT IN ('{'text' if kind is str else 'integer'}'"
            + (", 'null')" if column in NULLABLE.get(table, ()) else ")")
            for column, kind in TABLES[table].items()
        )
        if connection.execute(f"SELECT 1 FROM {table} WHERE {wrong} LIMIT 1").fetchone():
            raise ValueError(f"a value in {table} has the wrong type")


def _not_a_trace(path: Path) -> str:
    return f"{path} is not a trace; name a file that `hazard-trace run` wrote"


def _explain(path: Path, error: Exception) -> str:
    code = getattr(error, "sqlite_errorcode", None)
    if code == sqlite3.SQLITE_NOTADB:
        return _not_a_trace(path)
    if code == sqlite3.SQLITE_CANTOPEN:
        return f"{path} cannot be opened; check its permissions"
    return f"{path} is damaged ({type(error).__name__}: {error}); copy or record it again"
