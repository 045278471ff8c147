"""Writes a trace's stacks: function names at once, and source lines at the end."""

import json
import sqlite3
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from ..progress import Progress
from ..spool.manifest import write_privately
from ..spool.records import Address, DamagedSegmentError, PythonLine, SpooledFrame
from ..symbols.resolver import Module, module_name, open_module, python_frame
from ..trace.events import Frame
from ..trace.schema import DEEPEST_STACK, LONGEST_NAME

_PATHS_FILE = "modules.json"
_C_LIBRARY = ("libc.so", "libc-2", "libpthread", "ld-linux")
"""It ends every stack. Its lines help no one, and would take longer than all others."""


class ModulePaths:
    """Numbers the modules. Their paths stay in the spool: a trace must never have held them."""

    def __init__(self, spool: Path | None = None, saves: bool = False) -> None:
        self._file = spool / _PATHS_FILE if spool and saves else None
        self.paths: list[str] = []
        if spool and (spool / _PATHS_FILE).is_file():
            with suppress(OSError, ValueError, TypeError, RecursionError):
                self.paths = list(map(str, json.loads((spool / _PATHS_FILE).read_bytes())))
        self._saved = len(self.paths)

    def number(self, path: str) -> int:
        if path not in self.paths:
            self.paths.append(path)
        return self.paths.index(path)

    def save(self) -> None:
        if self._file and self._saved < len(self.paths):
            write_privately(self._file, json.dumps(self.paths))
            self._saved = len(self.paths)


class StackWriter:
    def __init__(self, connection: sqlite3.Connection, paths: ModulePaths, root: Path | None):
        self._connection = connection
        self._paths = paths
        self._root = root
        self._modules: dict[str, Module | None] = {}
        self._frames: dict[SpooledFrame, int] = {}
        self._stacks: dict[tuple[SpooledFrame, ...], int] = {}
        self._last_stack: int = connection.execute(
            "SELECT coalesce(max(stack_id), 0) FROM stacks"
        ).fetchone()[0]

    @property
    def unreadable(self) -> list[str]:
        return [module_name(path) for path, module in self._modules.items() if path and not module]

    def stack_id(self, addresses: tuple[SpooledFrame, ...]) -> int:
        """0 for an empty stack."""
        if addresses and addresses not in self._stacks:
            if len(addresses) > DEEPEST_STACK:
                raise DamagedSegmentError
            stack = self._stacks[addresses] = self._last_stack = self._last_stack + 1
            rows = [(stack, depth, self._frame_id(one)) for depth, one in enumerate(addresses)]
            self._connection.executemany("INSERT INTO stacks VALUES (NULL, ?, ?, ?)", rows)
        return self._stacks.get(addresses, 0)

    def add_source_lines(self, progress: Progress) -> None:
        frames: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for module, frame, offset in self._connection.execute(
            "SELECT w.module, id, offset FROM working_frames w JOIN frames USING (id)"
        ):
            frames[module].append((frame, offset))
        for done, (number, wanted) in enumerate(frames.items()):
            progress.advance("Finding source lines", done, len(frames))
            try:
                path = self._paths.paths[number]
                module = None if module_name(path).startswith(_C_LIBRARY) else self._module(path)
                lines = module.source_lines(offset for _, offset in wanted) if module else {}
            except Exception:  # Odd debug information costs its lines, not the trace.
                continue
            self._connection.executemany(
                "UPDATE frames SET file = nullif(?, ''), line = nullif(?, 0) WHERE id = ?",
                [
                    (lines[offset].file[:LONGEST_NAME], lines[offset].line, frame)
                    for frame, offset in wanted
                    if offset in lines
                ],
            )

    def _frame_id(self, spooled: SpooledFrame) -> int:
        if spooled not in self._frames:
            if isinstance(spooled, PythonLine):
                self._frames[spooled] = self._insert(python_frame(spooled))
            else:
                self._frames[spooled] = self._insert(self._frame(spooled))
                origin = self._frames[spooled], self._paths.number(spooled.module)
                self._connection.execute("INSERT INTO working_frames VALUES (?, ?)", origin)
        return self._frames[spooled]

    def _insert(self, frame: Frame) -> int:
        module, offset, function, *rest = frame
        row = module[:LONGEST_NAME], offset, function and function[:LONGEST_NAME], *rest
        sql = "INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
        return self._connection.execute(sql, row).lastrowid or 0

    def _frame(self, address: Address) -> Frame:
        if module := self._module(address.module):
            with suppress(ValueError):
                return module.frame(address.offset)
        return Frame(module_name(address.module), address.offset)

    def _module(self, path: str) -> Module | None:
        if path not in self._modules:
            try:
                self._modules[path] = open_module(path, self._root)
            except Exception:  # A file that is gone or odd costs its names, not the trace.
                self._modules[path] = None
        return self._modules[path]
