"""How the analysis grows with ten times the events, the tensors or the pending operations."""

import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from harness import Result, paired
from hazard_trace.tracer.progress import SILENT
from hazard_trace.tracer.trace.events import Access, Buffer, Memory, Mode, Operation, Run
from hazard_trace.tracer.trace.rows import RowGroups, encode_rows
from hazard_trace.tracer.trace.schema import TABLES
from hazard_trace.tracer.trace.writer import TraceWriter

BUFFER = Buffer(1, "pinned", "CUDA", "GPU0", Memory.PINNED, size=1 << 40)
# A process of its own for each analysis, so that no cache is warm and the peak is its own.
ANALYSE = """
import sys, time
from hazard_trace.sanitizer import api
start = time.process_time()
report = api.check(sys.argv[1])
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time() - start, peak.split()[1], sum(one.count for one in report.findings))
"""


class Program:
    """Writes a trace of one GPU and one buffer."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.writer = writer = TraceWriter(connection)
        writer.insert("processes", [(1, 1, "program", True, 0, False)])
        writer.insert("queues", [(1, 1, "GPU0", "CUDA", "GPU0", "backend", False, "")])
        nature = BUFFER.name, BUFFER.backend, BUFFER.device, "pinned", "any", BUFFER.size
        writer.insert("buffers", [(1, 1, *nature, True, False, 1, 0)])
        self._operations = {operation: number for number, operation in enumerate(Operation, 1)}

    def footprint(self, mode: Mode, slots: range, named: bool = False) -> int:
        return self.writer.add_footprint(
            (1, Access(BUFFER, 64 * slot, 64, mode, tensor=f"t{slot}" if named else "x"))
            for slot in slots
        )

    def add(self, operation: Operation, **columns: int | str) -> int:
        number = self.writer.next_id("event")
        row = {"id": number, "process_id": 1, "thread": 1, "time_ns": number, **columns}
        row["operation_id"] = self._operations[operation]
        self.writer.insert("events", [tuple(map(row.get, TABLES["events"]))])
        return number

    def launch(self, footprint: int) -> None:
        self.add(Operation.GRAPH_LAUNCH, queue_id=1, footprint_id=footprint)

    def write(self, footprint: int) -> None:
        self.add(Operation.TENSOR_SET, buffer_id=1, footprint_id=footprint)

    def wait(self) -> None:
        self.add(Operation.WAIT_END, related_id=self.add(Operation.SYNCHRONIZE, queue_id=1))


def many_events(program: Program, size: int) -> int:
    """Each of these returns how many conflicts it has."""
    graph, inputs = (
        program.footprint(Mode.READ, range(500)),
        program.footprint(Mode.WRITE, range(1)),
    )
    for _ in range(size // 4):
        program.launch(graph)
        program.write(inputs)
        program.wait()
    return size // 4


def many_tensors(program: Program, size: int) -> int:
    graph = program.footprint(Mode.READ, range(size), named=True)
    inputs = program.footprint(Mode.WRITE, range(0, size, 2), named=True)
    for _ in range(100):
        program.launch(graph)
        program.write(inputs)
        program.wait()
    return 100


def many_pending(program: Program, size: int) -> int:
    """All on different bytes of one buffer, with the host writing in between."""
    for slot in range(0, 2 * size, 2):
        program.launch(program.footprint(Mode.READ, range(slot, slot + 1)))
        program.write(program.footprint(Mode.WRITE, range(slot + 1, slot + 2)))
    program.write(program.footprint(Mode.WRITE, range(1)))
    return 1


def never_waiting(program: Program, size: int) -> int:
    """Each write races with every launch before it."""
    graph, inputs = (
        program.footprint(Mode.READ, range(500)),
        program.footprint(Mode.WRITE, range(1)),
    )
    for _ in range(size):
        program.launch(graph)
        program.write(inputs)
    return size * (size + 1) // 2


def picking_rows(program: Program, size: int) -> int:
    """Each graph writes another row of one table, and the host writes the rows in between."""
    table = Access(BUFFER, 0, 128 * size, Mode.WRITE, False, "x", width=64, stride=64, row_list=1)
    graph = program.writer.add_footprint([(1, table)])
    for row in range(0, 2 * size, 2):
        rows = encode_rows([RowGroups(1, row, 1)])
        program.add(Operation.GRAPH_LAUNCH, queue_id=1, footprint_id=graph, rows=rows)
        program.write(program.footprint(Mode.WRITE, range(row + 1, row + 2)))
    program.write(program.footprint(Mode.WRITE, range(1)))
    return 1


Maker = Callable[[Program, int], int]
CASES: dict[str, tuple[Maker, int]] = {
    "events": (many_events, 50_000),
    "tensors": (many_tensors, 10_000),
    "pending operations, all different": (many_pending, 10_000),
    "launches of a program that never waits": (never_waiting, 10_000),
    "pending graphs that pick rows by index": (picking_rows, 10_000),
}


class Case:
    def __init__(self, path: Path, make: Maker, size: int) -> None:
        self._path = path
        self.peak = 0.0
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as connection:
            program = Program(connection)
            self._conflicts = make(program, size)
            program.writer.finish(Run("", "", "program", "", exit_status=0), SILENT)

    def seconds(self) -> float:
        output = subprocess.check_output([sys.executable, "-c", ANALYSE, self._path])
        seconds, kibibytes, conflicts = output.split()
        if int(conflicts) != self._conflicts:
            raise RuntimeError(f"it found {int(conflicts)} conflicts of {self._conflicts}")
        self.peak = max(self.peak, int(kibibytes) * 1024 / 1e6)
        return float(seconds)


def measure(folder: Path) -> Iterator[Result]:
    for what, (make, size) in CASES.items():
        small, large = Case(folder / "1.db", make, size), Case(folder / "10.db", make, 10 * size)
        times = paired(small.seconds, large.seconds, rounds=3)
        note = f"{times.baseline:.2f} s for {size:,}, {times.measured:.2f} s for {10 * size:,}"
        yield Result(f"Time for ten times the {what}", times.ratios, at_most=12, note=note)
        yield Result("Peak memory for those", [large.peak], at_most=300, unit="MB")
