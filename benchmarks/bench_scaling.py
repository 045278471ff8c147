"""How the analysis grows with ten times the events, the tensors or the pending operations."""

import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from harness import Result, paired
from hazard_trace.tracer.trace.events import Buffer, Memory, Mode, Operation, Run
from hazard_trace.tracer.trace.rows import RowGroups, template_of_rows
from hazard_trace.tracer.trace.writer import OPERATION_IDS, Store

HOST, GPU = 0, 1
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
        self.store = store = Store(connection)
        store.add("processes", 1, "program", True, 0, False)
        store.add("queues", 1, "GPU0", "CUDA", "GPU0", "backend", False, "")
        nature = BUFFER.name, BUFFER.backend, BUFFER.device, "pinned", "any", BUFFER.size
        store.add("buffers", 1, *nature, True, False, 1, 0)
        self.events: list[tuple[object, ...]] = []

    def footprint(self, mode: Mode, slots: range, named: bool = False) -> int:
        names = {slot: self.store.tensor_ids[f"t{slot}" if named else "x"] for slot in slots}
        return self.store.add_footprint(
            [(1, 64 * slot, 64, str(mode), 1, name, "", 0, 0, 0, 0) for slot, name in names.items()]
        )

    def add(
        self, operation: Operation, queue: int, footprint: int = 0, related: int = 0, rows: str = ""
    ) -> int:
        buffer = BUFFER.id if operation is Operation.TENSOR_SET else None
        details = OPERATION_IDS[operation], queue or None, footprint or None, None, buffer
        number = self.store.next_id("events")
        self.events.append(
            (number, *details, None, None, None, 1, 0, None, 0, related or None, rows or None)
        )
        return number

    def launch(self, footprint: int, rows: str = "") -> None:
        self.add(Operation.GRAPH_LAUNCH, GPU, footprint, rows=rows)

    def write(self, footprint: int) -> None:
        self.add(Operation.TENSOR_SET, HOST, footprint)

    def wait(self) -> None:
        self.add(Operation.WAIT_END, HOST, related=self.add(Operation.SYNCHRONIZE, GPU))

    def finish(self) -> None:
        self.store.add_events([list(zip(*self.events, strict=True))])
        self.store.set_run(Run("", "", "program", "", exit_status=0))
        self.store.finish()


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
    table = 1, 0, 128 * size, "write", 0, program.store.tensor_ids["x"], "", 0, 64, 64, 1
    graph = program.store.add_footprint([table])
    for row in range(0, 2 * size, 2):
        rows = template_of_rows(1) % RowGroups(1, row, 1)
        program.launch(graph, rows)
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
            program.finish()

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
