"""The traced program's processes: which there are, what they map and where they listen."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_UNREADABLE = (psutil.Error, OSError)
"""What psutil raises for a process that has ended, is a zombie or is someone else's."""
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
# A row of /proc/net/unix for a socket that listens, and has a path.
_UNIX_LISTENER = re.compile(r"^\S+ \S+ \S+ 00010000 \S+ \S+ +(\d+) ([^@].*)$", re.MULTILINE)

_Address = tuple[str, int | None]


class Listener(NamedTuple):
    pid: int
    host: str
    """An address on this machine, or a Unix socket's path."""
    port: int | None


def _read(path: str) -> str:
    """The text of a file in /proc. Empty if its process has ended, or is hidden from us."""
    with suppress(OSError):
        return os.fsdecode(Path(path).read_bytes())
    return ""


def descendants(root: int) -> list[int]:
    """`root` and the processes below it, parents first."""
    # psutil's `children` fails if one process of the machine is unreadable, as under hidepid=1.
    children = defaultdict(list)
    for pid in psutil.pids():
        with suppress(*_UNREADABLE):
            children[psutil.Process(pid).ppid()].append(pid)
    tree = [root]
    for pid in tree:
        tree += children.pop(pid, [])
    return tree


def is_alive(pid: int) -> bool:
    with suppress(*_UNREADABLE):
        return pid > 0 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def send_signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def arguments_of(pid: int) -> list[str]:
    with suppress(*_UNREADABLE):
        return psutil.Process(pid).cmdline()
    return []


def environment_of(pid: int) -> dict[str, str]:
    with suppress(*_UNREADABLE):
        return psutil.Process(pid).environ()
    return {}


def mapped_files(pid: int) -> list[str]:
    """The paths that a process maps. psutil would read smaps, which walks all its page tables."""
    return re.findall(r"^[^/\n]*(/.*)$", _read(f"/proc/{pid}/maps"), re.MULTILINE)


def pending_signals(pid: int) -> set[int]:
    field = re.search(r"^ShdPnd:(.*)", _read(f"/proc/{pid}/status"), re.MULTILINE)
    mask = int(field[1], 16) if field else 0
    return {number + 1 for number in range(mask.bit_length()) if mask >> number & 1}


def find_listeners(root: int) -> list[Listener]:
    """The sockets that the tree listens on in our network namespace, those of parents first."""
    first_owners: dict[_Address, Listener] = {}
    for pid in descendants(root):
        with suppress(*_UNREADABLE):
            for _, address in sorted([*_tcp_listeners(pid), *_unix_listeners(pid)]):
                first_owners.setdefault(address, Listener(pid, *address))
    return list(first_owners.values())


def is_shared(listener: Listener, root: int) -> bool:
    """Whether a process outside the tree listens there too, and may get a connection."""
    owners = [
        one.pid
        for one in psutil.net_connections("tcp")
        if one.status == psutil.CONN_LISTEN and _address(*one.laddr) == listener[1:]
    ]
    return len(owners) > 1 and not set(owners) <= set(descendants(root))


def _address(host: str, port: int) -> _Address:
    return _LOOPBACK.get(host, host), port


def _tcp_listeners(pid: int) -> Iterator[tuple[int, _Address]]:
    for one in psutil.Process(pid).net_connections("tcp"):
        if one.status == psutil.CONN_LISTEN:
            yield one.fd, _address(*one.laddr)


def _unix_listeners(pid: int) -> Iterator[tuple[int, _Address]]:
    """Descriptors and paths. psutil does not say which listen, and trips over odd paths."""
    rows = _UNIX_LISTENER.findall(_read("/proc/net/unix"))
    paths = {f"socket:[{inode}]": path for inode, path in rows}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):  # A descriptor may have been closed meanwhile.
            if path := paths.get(os.readlink(link)):
                yield int(link.name), (path, None)
