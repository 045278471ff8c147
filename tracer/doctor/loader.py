"""Finds a program's libraries where glibc's loader would, without running anything.

It does not follow $LIB, $PLATFORM or the glibc-hwcaps folders.
"""

import os
import re
import sysconfig
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .binary import Binary, read_binary

_CACHE = Path("/etc/ld.so.cache")
_MULTIARCH = sysconfig.get_config_var("MULTIARCH") or ""
_DEFAULT_PATH = f"/lib/{_MULTIARCH}:/usr/lib/{_MULTIARCH}:/lib64:/usr/lib64:/lib:/usr/lib"

# A file, the one that brought it in, and so on back to the program.
_Chain = tuple[Binary, ...]


class Loader:
    """The files that one process would hold."""

    def __init__(self, program: Binary) -> None:
        self.program = program
        self.files = [program]
        self._chains: dict[Binary, _Chain] = {program: (program,)}
        self._by_name: dict[str, Binary] = {}
        self._needs: dict[Binary, dict[str, Binary | None]] = {}
        preloaded = re.findall(r"[^\s:]+", os.environ.get("LD_PRELOAD", ""))
        self._follow(program, *filter(None, (self._find(name, program) for name in preloaded)))

    def open(self, plugin: Binary, caller: Binary) -> Binary:
        """As dlopen does. Returns the copy that is already there, if one is."""
        plugin = self._add(plugin, caller)
        self._follow(plugin)
        return plugin

    def dependencies(self, file: Binary) -> list[Binary]:
        """Each comes after those that it needs, and `file` last."""
        return list(self._after_needs(file, set()))

    def missing(self, file: Binary) -> list[str]:
        """The libraries whose absence keeps `file` from loading."""
        needs = (need for one in self.dependencies(file) for need in self._needs[one].items())
        return sorted({name for name, found in needs if found is None})

    def _after_needs(self, file: Binary, seen: set[Binary]) -> Iterator[Binary]:
        seen.add(file)
        for library in self._needs[file].values():
            if library is not None and library not in seen:
                yield from self._after_needs(library, seen)
        yield file

    def _follow(self, *files: Binary) -> None:
        waiting = deque(files)
        while waiting:
            file = waiting.popleft()
            if file not in self._needs:
                self._needs[file] = {name: self._find(name, file) for name in file.needed}
                waiting += filter(None, self._needs[file].values())

    def _find(self, name: str, user: Binary) -> Binary | None:
        if name in self._by_name:
            return self._by_name[name]
        for path in _candidates(name, self._chains[user]):
            found = read_binary(os.path.join(os.getcwd(), path))
            if found is not None and found.machine == self.program.machine:
                return self._by_name.setdefault(name, self._add(found, user))
        return None

    def _add(self, file: Binary, user: Binary) -> Binary:
        for known in self.files:
            if os.path.samefile(known.path, file.path):
                return known
        self.files.append(file)
        self._chains[file] = (file, *self._chains[user])
        if file.soname:
            self._by_name.setdefault(file.soname, file)
        return file


def _candidates(name: str, chain: _Chain) -> Iterator[str]:
    user, program = chain[0], chain[-1]
    if "/" in name:
        yield _expand(name, user)
        return
    folders = []
    # RPATH is inherited and RUNPATH is not. A file's RUNPATH switches RPATH off.
    if user.runpath is None:
        folders += [x for one in chain if one.runpath is None for x in _folders(one.rpath, one)]
    folders += _folders(os.environ.get("LD_LIBRARY_PATH", "").replace(";", ":"), program)
    folders += _folders(user.runpath, user)
    yield from (os.path.join(folder, name) for folder in folders)
    yield from (path for path in _cached_paths() if path.endswith(f"/{name}"))
    yield from (os.path.join(folder, name) for folder in _DEFAULT_PATH.split(":"))


def _folders(search_path: str | None, owner: Binary) -> list[str]:
    return _expand(search_path, owner).split(":") if search_path else []


def _expand(text: str, owner: Binary) -> str:
    return re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: os.path.dirname(owner.path), text)


@cache
def _cached_paths() -> list[str]:
    """Every format of the cache ends in a table of plain strings."""
    content = _CACHE.read_bytes() if os.access(_CACHE, os.R_OK) else b""
    return [os.fsdecode(path) for path in re.findall(rb"/[ -~]+(?=\0)", content)]
