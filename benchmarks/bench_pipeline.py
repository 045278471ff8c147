"""From spool to verdict, on what the real CUDA llama-bench records while it decodes."""

import os
import sqlite3
import subprocess
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from harness import Result, cpu_seconds, paired
from hazard_trace.sanitizer import api
from hazard_trace.tracer.launch.environment import recorder_variables
from hazard_trace.tracer.launch.service import prepare_spool
from hazard_trace.tracer.launch.simulation import simulator_libraries
from hazard_trace.tracer.libraries import native_library
from hazard_trace.tracer.spool.manifest import NO_LIMITS
from hazard_trace.tracer.trace.events import Simulation
from hazard_trace.tracer.trace.schema import TABLES
from hazard_trace.viewer.workflows.pipeline import collect
from programs import cuda_bench

TOKENS_PER_ROUND, ROUNDS = 512, 20
TOKENS = TOKENS_PER_ROUND * ROUNDS


def spool_of_decoding(folder: Path, variables: Mapping[str, str]) -> Path:
    simulation = Simulation("cuda")
    spool = prepare_spool(folder, simulation)
    libraries = simulator_libraries(simulation)
    environment = {
        **os.environ,
        **recorder_variables(spool, NO_LIMITS, simulation),
        "LD_PRELOAD": ":".join(map(str, [native_library("recorder"), *libraries.preload])),
        "LD_AUDIT": ":".join(map(str, libraries.audit)),
        **variables,
    }
    command = cuda_bench("-p", 0, "-n", TOKENS_PER_ROUND, "-r", ROUNDS)
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return spool


def rows_of(trace: Path) -> list[tuple[int, ...]]:
    """As many as the trace has in all its tables. Plain numbers, which SQLite takes fastest."""
    with closing(sqlite3.connect(trace)) as connection:
        count = sum(connection.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in TABLES)
        columns = ", ".join(f"CAST(coalesce([{name}], 0) AS INT)" for name in TABLES["events"])
        events = connection.execute(f"SELECT {columns} FROM events").fetchall()
    return [(number + 1, *events[number % len(events)][1:]) for number in range(count)]


def insert(rows: list[tuple[int, ...]], path: Path) -> None:
    path.unlink(missing_ok=True)
    others = [f"c{number}" for number in range(1, len(rows[0]))]
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute(f"CREATE TABLE bare (id INTEGER PRIMARY KEY, {', '.join(others)})")
        connection.executemany(f"INSERT INTO bare VALUES (?{', ?' * len(others)})", rows)
        connection.commit()


def scan(trace: Path) -> None:
    with closing(sqlite3.connect(trace)) as connection:
        for table in ("events", "accesses"):
            deque(connection.execute(f"SELECT * FROM {table}"), maxlen=0)


def measure_one(folder: Path, case: str, variables: Mapping[str, str]) -> Iterator[Result]:
    spool, trace = spool_of_decoding(folder / "spool", variables), folder / "trace.db"
    collect(spool, trace)
    report = api.check(trace)
    if report.verdict != "clean" or report.graph_launches < TOKENS:
        raise RuntimeError(f"this is not a clean trace of {TOKENS} tokens: {report}")
    note = f"{report.events / TOKENS:.0f} events a token, loading the model included"
    size = [trace.stat().st_size / TOKENS]
    yield Result(f"Trace per decoded token{case}", size, at_most=3000, unit="bytes", note=note)

    rows = rows_of(trace)
    rates = paired(
        lambda: len(rows) / cpu_seconds(lambda: insert(rows, folder / "bare.db")),
        lambda: len(rows) / cpu_seconds(lambda: collect(spool, trace)),
    )
    note = f"{rates.measured:,.0f} rows/s, and {rates.baseline:,.0f} in a bare executemany"
    yield Result(f"Spool to SQLite{case}", rates.ratios, at_least=0.5, note=note)

    rates = paired(
        lambda: report.events / cpu_seconds(lambda: scan(trace)),
        lambda: report.events / cpu_seconds(lambda: api.check(trace)),
    )
    note = f"{rates.measured:,.0f} events/s, and {rates.baseline:,.0f} in a bare scan"
    yield Result(f"Analysis of a decode trace{case}", rates.ratios, at_least=0.25, note=note)


def measure(folder: Path) -> Iterator[Result]:
    yield from measure_one(folder / "on", "", {})
    yield from measure_one(folder / "off", ", CUDA graphs off", {"GGML_CUDA_DISABLE_GRAPHS": "1"})
