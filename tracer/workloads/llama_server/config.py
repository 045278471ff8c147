"""Finds and reads llama.cpp's config.ini as llama.cpp does, in common/arg.cpp and preset.cpp."""

import mmap
import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...process_tree import mapped_files

Section = dict[str, str]

SYSTEM_FILE = "/etc/llama.cpp/config.ini"
READER_MARK = b"using config file: %s"
"""A message that only the builds which read the file hold. Earlier ones ignore it."""

_GLOBAL, _DEFAULT = "*", "default"
# Unlike in configparser, ; and # begin a comment anywhere, and a header keeps its trailing spaces.
_LINE = re.compile(
    r"""(?: \[ [ \t]*+ (?P<section> [^\]]+ ) \]
          | (?P<key> [A-Za-z_][A-Za-z0-9_.-]* ) [ \t]* = (?P<value> [^;#\r\n]* )
        )?
        [ \t]* (?: [;#] [^\r\n]* )? (?: \r\n | \n | \r | \Z )""",
    re.VERBOSE,
)


def config_of(pid: int, environment: Mapping[str, str]) -> list[Section]:
    """The sections that a process has applied, in order: a later one overrides an earlier one."""
    sections = []
    for name in _file_names(pid, environment):
        with suppress(OSError):
            sections += parse_config(read_as(pid, name))
    return sections if sections and _reads_config(pid) else []


def path_as(pid: int, name: str) -> Path:
    """The file that a process knows by this name, for as long as the process lives."""
    start = "root" if os.path.isabs(name) else "cwd"
    return Path(f"/proc/{pid}/{start}/{name}")


def read_as(pid: int, name: str) -> str:
    return os.fsdecode(path_as(pid, name).read_bytes())


def parse_config(text: str) -> list[Section]:
    """The sections that count, in order. None of a file that llama.cpp refuses to start with."""
    sections: dict[str, Section] = {_GLOBAL: {}, _DEFAULT: {}}
    current, position = _DEFAULT, 0
    while position < len(text):
        if not (line := _LINE.match(text, position)):
            return []
        position = line.end()
        if line["section"]:
            current = line["section"]
            sections[current] = {}
        elif line["key"]:
            sections[current][line["key"]] = line["value"].strip(" \t")
    return [sections[name] for name in (_GLOBAL, _DEFAULT) if sections[name]]


def _file_names(pid: int, environment: Mapping[str, str]) -> Iterator[str]:
    yield SYSTEM_FILE
    if folder := environment.get("XDG_CONFIG_HOME"):
        yield f"{folder}/llama.cpp/config.ini"
    elif home := environment.get("HOME") or _home_of(pid):
        yield f"{home}/.config/llama.cpp/config.ini"


def _home_of(pid: int) -> str:
    try:
        return pwd.getpwuid(os.stat(f"/proc/{pid}").st_uid).pw_dir
    except (OSError, KeyError):
        return ""


def _reads_config(pid: int) -> bool:
    libraries = [name for name in mapped_files(pid) if "llama" in os.path.basename(name)]
    return any(map(_has_mark, [Path(f"/proc/{pid}/exe"), *map(Path, libraries)]))


@cache
def _has_mark(binary: Path) -> bool:
    try:
        with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data.find(READER_MARK) >= 0
    except (OSError, ValueError):
        return False
