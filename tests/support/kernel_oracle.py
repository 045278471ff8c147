"""Compares the bytes that a trace gives a kernel with those that the kernel touches on the host.

A source that uses tests/programs/kernel_shapes/rig/rig.h is built twice. nvcc's build is recorded
on the stand-in. The host's build runs every thread and logs its accesses, on several kinds of data.
"""

import json
import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, reduce
from pathlib import Path

from support.builds import PROGRAMS, compile_program
from support.gpu_toolkits import nvcc, toolkit
from support.tool import query, tool

SHAPES = PROGRAMS / "kernel_shapes"
LEVELS = ("-O3", "-G")
FILLINGS = ("zero", "random", "lowest", "highest")
READ, WRITE = "read", "write"
MODES = (READ, WRITE)

_INSTRUMENTED = (
    "-O0",
    "-fsanitize=thread,signed-integer-overflow,shift,integer-divide-by-zero",
    "-fsanitize-undefined-trap-on-error",
)
_RANGES_SHOWN = 6


@dataclass(frozen=True)
class ByteSet:
    """Offsets in one allocation, as the bits of a number."""

    bits: int = 0

    @classmethod
    def of(cls, ranges):
        return cls(reduce(int.__or__, ((1 << end) - (1 << start) for start, end in ranges), 0))

    def __or__(self, other):
        return ByteSet(self.bits | other.bits)

    def __and__(self, other):
        return ByteSet(self.bits & other.bits)

    def __sub__(self, other):
        return ByteSet(self.bits & ~other.bits)

    def __bool__(self):
        return self.bits != 0

    def __str__(self):
        ranges = [match.span() for match in re.finditer("1+", f"{self.bits:b}"[::-1])]
        words = [f"[{start}, {end})" for start, end in ranges]
        if len(words) > _RANGES_SHOWN:
            words[_RANGES_SHOWN - 1 : -1] = [f"... ({len(ranges)} ranges)"]
        return " ".join(words) or "none"


@dataclass
class AccessedBytes:
    """Bytes by (allocation or variable, mode)."""

    sets: dict[tuple[str, str], ByteSet] = field(default_factory=dict)

    @property
    def allocations(self):
        return {allocation for (allocation, _), accessed in self.sets.items() if accessed}

    def add(self, allocation, mode, accessed):
        self.sets[allocation, mode] = self.only(allocation, mode) | accessed

    def only(self, allocation, mode):
        return self.sets.get((allocation, mode), ByteSet())

    def covered(self, allocation, mode):
        """The bytes of a mode, where a write stands for a read too."""
        return self.only(allocation, mode) | self.only(allocation, WRITE)


@dataclass
class Observed:
    """What a case did on the host, by filling. A fault ends a run early."""

    runs: dict[str, AccessedBytes] = field(default_factory=dict)
    faults: set[str] = field(default_factory=set)

    @property
    def allocations(self):
        return {allocation for run in self.runs.values() for allocation in run.allocations}

    def always(self, allocation, mode):
        return reduce(ByteSet.__and__, self._covered(allocation, mode))

    def ever(self, allocation, mode):
        return reduce(ByteSet.__or__, self._covered(allocation, mode))

    def strongest(self, allocation, mode):
        """The bytes whose strongest access in any run is of this mode."""
        written = self.ever(allocation, WRITE)
        return written if mode == WRITE else self.ever(allocation, READ) - written

    def has(self, allocation, mode):
        return any(run.only(allocation, mode) for run in self.runs.values())

    def _covered(self, allocation, mode):
        return [run.covered(allocation, mode) for run in self.runs.values()]


@dataclass
class Claimed:
    """What the trace says of a case: its exact rows, and all of its rows."""

    sure: AccessedBytes = field(default_factory=AccessedBytes)
    bound: AccessedBytes = field(default_factory=AccessedBytes)


class Precision(Enum):
    """How well a case's bytes must be known. Each class asks for all that the later ones do."""

    # The sure bytes, the bound and the host's bytes are the same.
    EXACT = "exact"
    # Where all runs share bytes, some are sure. An untouched allocation has no row.
    ENDS = "ends"
    # A touched allocation has rows only of modes that the host saw.
    DIRECTION = "direction"
    # Soundness alone.
    FALLBACK = "fallback"


@dataclass(frozen=True)
class Comparison:
    """The two accounts of one case. Each check yields a line for each thing that is wrong."""

    case: str
    observed: Observed
    claimed: Claimed

    def unsound(self):
        return [*self.wrongly_sure(), *self.outside_bound()]

    def imprecise(self, precision):
        checks = {
            Precision.EXACT: [self.wrong_direction, self.inexact],
            Precision.ENDS: [self.wrong_direction, self.needless, self.never_sure],
            Precision.DIRECTION: [self.wrong_direction],
            Precision.FALLBACK: [],
        }
        return [problem for check in checks[precision] for problem in check()]

    def wrongly_sure(self):
        for place in self._places():
            for filling, run in self.observed.runs.items():
                if extra := self.claimed.sure.only(*place) - run.covered(*place):
                    yield self._line(place, f"sure, but untouched with {filling} data", extra)
                    break

    def outside_bound(self):
        for place in self._places():
            if missed := self.observed.strongest(*place) - self.claimed.bound.covered(*place):
                yield self._line(place, "touched, but outside the bound", missed)

    def wrong_direction(self):
        touched = self.observed.allocations
        for allocation, mode in self._places():
            bound = self.claimed.bound.only(allocation, mode)
            if bound and allocation in touched and not self.observed.has(allocation, mode):
                yield self._line((allocation, mode), "in the bound, in an unused mode", bound)

    def needless(self):
        touched = self.observed.allocations
        for allocation, mode in self._places():
            if allocation not in touched and (bound := self.claimed.bound.only(allocation, mode)):
                yield self._line((allocation, mode), "in the bound, but all is untouched", bound)

    def never_sure(self):
        for place in self._places():
            always = self.observed.always(*place)
            if always and not self.claimed.sure.covered(*place):
                yield self._line(place, "nothing is sure, though every run touches", always)

    def inexact(self):
        for place in self._places():
            if unsure := self.observed.strongest(*place) - self.claimed.sure.covered(*place):
                yield self._line(place, "touched, but not sure", unsure)
            if extra := self.claimed.bound.only(*place) - self.observed.ever(*place):
                yield self._line(place, "in the bound, but untouched", extra)

    def _places(self):
        allocations = self.observed.allocations | self.claimed.bound.allocations
        return [(allocation, mode) for allocation in sorted(allocations) for mode in MODES]

    def _line(self, place, problem, differing):
        allocation, mode = place
        return f"{self.case}: {mode} of {allocation}: {problem}: bytes {differing}"


class Oracle:
    """Builds and runs sources in a folder, and compiles the rig's two backends once for all."""

    def __init__(self, folder: Path):
        self.folder = folder

    def observe(self, source: Path) -> dict[str, Observed]:
        program = self._build_for_host(source)
        cases = defaultdict(Observed)
        for filling in FILLINGS:
            for line in subprocess.check_output([program, filling], text=True).splitlines():
                log = json.loads(line)
                observed = cases[log["case"]]
                assert filling not in observed.runs, f"two cases are named {log['case']}"
                observed.runs[filling] = _logged_bytes(log["regions"])
                if log["fault"]:
                    observed.faults.add(log["fault"])
        return dict(cases)

    def record(self, source: Path, level: str) -> dict[str, Claimed]:
        program = self.folder / f"{source.stem}{level}"
        trace = program.with_suffix(".db")
        nvcc(source, program, level, "-w", "--extended-lambda", f"-I{SHAPES}", self._device_backend)
        trace.unlink(missing_ok=True)
        result = tool("run", "-o", trace, "--simulate", "cuda", "--", program)
        assert result.returncode == 0, result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return _read_claims(trace, [line.split() for line in result.stdout.splitlines()])

    def _build_for_host(self, source):
        program = self.folder / f"{source.stem}-host"
        kernels = program.with_suffix(".o")
        compiler = [os.environ.get("CXX", "c++"), "-std=c++17", f"-I{SHAPES}", *_INSTRUMENTED]
        subprocess.run([*compiler, "-w", "-c", "-x", "c++", source, "-o", kernels], check=True)
        # Linked apart, so that the compiler does not add ThreadSanitizer's runtime.
        return compile_program(kernels, program, self._host_backend)

    @cached_property
    def _host_backend(self):
        return compile_program(SHAPES / "rig/on_host.cpp", self.folder / "on_host.o", "-c", "-O1")

    @cached_property
    def _device_backend(self):
        headers = "-isystem", toolkit("cuda13").headers
        output = self.folder / "on_device.o"
        return compile_program(SHAPES / "rig/on_device.cpp", output, "-c", *headers)


def _logged_bytes(regions):
    return AccessedBytes(
        {(name, mode): ByteSet.of(log[mode]) for name, log in regions.items() for mode in MODES}
    )


def _read_claims(trace, listing):
    """`listing` has a line for each launch: its case, then the names of its allocations."""
    launches = query(
        trace, "SELECT event FROM event_log WHERE operation = 'kernel_launch' ORDER BY event"
    )
    owners = _owners_of_allocations(trace, listing)
    rows = _rows_by_launch(trace)
    claims = {}
    for (event,), (case, *_) in zip(launches, listing, strict=True):
        claimed = claims[case] = Claimed()
        for row in rows[event]:
            owner, name = owners.get(row.allocation, (case, row.buffer))
            name = name if owner == case else f"{name} of the case {owner}"
            assert 0 <= row.offset <= row.end <= row.allocation_size, f"{case}: {name}: {row}"
            claimed.bound.add(name, row.mode, row.accessed)
            if row.exact:
                claimed.sure.add(name, row.mode, row.accessed)
    return claims


def _owners_of_allocations(trace, listing):
    """The case and the name of each buffer that cudaMalloc made, by its id."""
    allocated = query(
        trace,
        """SELECT e.buffer_id FROM all_events e JOIN calls c ON c.id = e.call_id
           WHERE c.name = 'cudaMalloc' ORDER BY e.id""",
    )
    owners = [(case, name) for case, *names in listing for name in names]
    return {buffer: owner for (buffer,), owner in zip(allocated, owners, strict=True)}


@dataclass(frozen=True)
class AccessRow:
    """A row of `access_log`."""

    allocation: int
    allocation_size: int
    buffer: str
    mode: str
    exact: int
    offset: int
    end: int
    width: int | None
    stride: int | None

    @cached_property
    def accessed(self):
        if not self.stride:
            return ByteSet.of([(self.offset, self.end)])
        starts = range(self.offset, self.end, self.stride)
        return ByteSet.of((start, min(start + self.width, self.end)) for start in starts)


def _rows_by_launch(trace):
    sql = """SELECT event, allocation, size, buffer, mode, exact, offset, offset + length, width,
                    stride
             FROM access_log JOIN buffers ON buffers.id = allocation
             WHERE operation = 'kernel_launch'"""
    rows = defaultdict(list)
    for event, *columns in query(trace, sql):
        rows[event].append(AccessRow(*columns))
    return rows
