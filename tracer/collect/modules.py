"""Writes what the program's files tell: the names and lines of its stacks, and its imports."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from ..coverage.runtime_imports import has_managed_variables, hooked, unmodelled, unmodelled_imports
from ..harmless_calls import is_harmless
from ..hot_loops import LazyMap
from ..progress import Progress
from ..spool.records import Address, DamagedSegmentError, PythonLine, SpooledFrame
from ..symbols.resolver import Module, module_file, module_name, open_module, python_frame
from ..trace.drafts import replacing
from ..trace.events import Frame, Gap, GapKind, StackId
from ..trace.schema import DEEPEST_STACK, LONGEST_NAME
from ..trace.writer import Store

_PATHS_FILE = "modules.json"
_NAMED_IMPORTS = 8
_C_LIBRARY = ("libc.so", "libc-2", "libpthread", "ld-linux")
"""It ends every stack. Its lines help no one, and would take longer than all others."""


class ModuleWriter:
    """Function names are written at once, and source lines at the end."""

    def __init__(self, store: Store, spool: Path, root: Path | None = None) -> None:
        self._store = store
        self._root = root
        self._paths_file = spool / _PATHS_FILE
        self._paths: list[str] = []
        """The trace must never have held them, so it numbers them and the spool has the list."""
        if self._paths_file.is_file():
            with suppress(OSError, ValueError, TypeError, RecursionError):
                self._paths = list(map(str, json.loads(self._paths_file.read_bytes())))
        self._saved_paths = len(self._paths)
        self._checked: set[str] = set()
        self._modules = LazyMap(self._open)
        self._frames = LazyMap(self._add_frame)
        self._stacks = LazyMap[tuple[SpooledFrame, ...], StackId](self._add_stack, {(): 0})

    def stack_id(self, frames: tuple[SpooledFrame, ...]) -> StackId:
        """0 for an empty stack."""
        return self._stacks[frames]

    def save_paths(self) -> None:
        """Lets a later `collect` find the source lines of the frames written so far."""
        if self._saved_paths < len(self._paths):
            with replacing(self._paths_file) as draft:
                draft.write_text(json.dumps(self._paths))
            self._saved_paths = len(self._paths)

    def check_imports(self, module: str) -> None:
        if module in self._checked:
            return
        self._checked.add(module)
        path = module_file(module, self._root)
        if os.path.isfile(path) and (names := unmodelled_imports(path)):
            detail = f"{module_name(module)} can call functions that are not recorded: "
            if unnamed := len(names[_NAMED_IMPORTS:]):
                names[_NAMED_IMPORTS:] = [f"and {unnamed} more, which `doctor` lists"]
            self._store.add_gap(Gap(GapKind.INTERFACE, detail + ", ".join(names)))
        if has_managed_variables(path):
            detail = f"{module_name(module)} has __managed__ variables, which are not watched"
            self._store.add_gap(Gap(GapKind.UNWATCHED, detail))

    def note_unhooked_call(self, function: str) -> None:
        """It may have a hook now, if an earlier release's recorder wrote the spool."""
        if unmodelled([function]) or (function in hooked() and not is_harmless(function)):
            detail = f"{function} was called, and is not recorded"
            self._store.add_gap(Gap(GapKind.UNRECORDED, detail))

    def add_source_lines(self, progress: Progress) -> None:
        frames: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for module, frame, offset in self._store.query(
            "SELECT w.module, id, offset FROM working_frames w JOIN frames USING (id)"
        ):
            frames[module].append((frame, offset))
        for done, (number, wanted) in enumerate(frames.items()):
            progress.advance("Finding source lines", done, len(frames))
            try:
                path = self._paths[number]
                module = None if module_name(path).startswith(_C_LIBRARY) else self._modules[path]
                lines = module.source_lines(offset for _, offset in wanted) if module else {}
            except Exception:  # Odd debug information costs its lines, not the trace.
                continue
            self._store.connection.executemany(
                "UPDATE frames SET file = nullif(?, ''), line = nullif(?, 0) WHERE id = ?",
                [
                    (lines[offset].file[:LONGEST_NAME], lines[offset].line, frame)
                    for frame, offset in wanted
                    if offset in lines
                ],
            )

    def _add_stack(self, frames: tuple[SpooledFrame, ...]) -> StackId:
        if len(frames) > DEEPEST_STACK:
            raise DamagedSegmentError
        stack = self._store.next_id("stacks")
        rows = [(None, stack, depth, self._frames[one]) for depth, one in enumerate(frames)]
        self._store.insert("stacks", rows)
        return stack

    def _add_frame(self, spooled: SpooledFrame) -> int:
        frame = python_frame(spooled) if isinstance(spooled, PythonLine) else self._named(spooled)
        module, offset, function, *rest = frame
        function = function and function[:LONGEST_NAME]
        number = self._store.add("frames", module[:LONGEST_NAME], offset, function, *rest)
        if isinstance(spooled, Address):
            if spooled.module not in self._paths:
                self._paths.append(spooled.module)
            origin = number, self._paths.index(spooled.module)
            self._store.query("INSERT INTO working_frames VALUES (?, ?)", origin)
        return number

    def _named(self, address: Address) -> Frame:
        if module := self._modules[address.module]:
            with suppress(ValueError):
                return module.frame(address.offset)
        return Frame(module_name(address.module), address.offset)

    def _open(self, path: str) -> Module | None:
        with suppress(Exception):  # A file that is gone or odd costs its names, not the trace.
            return open_module(path, self._root)
        if path:
            detail = f"{module_name(path)} could not be read, so its frames have no names"
            self._store.add_gap(Gap(GapKind.SYMBOLS, detail))
        return None
