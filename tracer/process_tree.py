"""The traced program's processes: which there are, what they map and where they listen."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
# A row of /proc/net/unix for a socket that listens, and has a path.
_UNIX_LISTENER = re.compile(r"^\S+ \S+ \S+ 00010000 \S+ \S+ +(\d+) ([^@].*)$", re.MULTILINE)


class Listener(NamedTuple):
    pid: int
    host: str
    """An address on this machine, or a Unix socket's path."""
    port: int | None


def _read(path: str) -> str:
    """A process can end at any moment, and then it has no files."""
    with suppress(OSError):
        return os.fsdecode(Path(path).read_bytes())
    return ""


def descendants(root: int) -> list[int]:
    """`root` and the processes below it, parents first."""
    with suppress(psutil.Error):
        return [root, *(child.pid for child in psutil.Process(root).children(recursive=True))]
    return [root]


def is_alive(pid: int) -> bool:
    with suppress(psutil.Error):
        return pid > 0 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def send_signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def environment_of(pid: int) -> dict[str, str]:
    with suppress(psutil.Error):
        return psutil.Process(pid).environ()
    return {}


def mapped_files(pid: int) -> list[str]:
    """psutil would read smaps, which walks the page tables of a whole model."""
    return re.findall(r"^[^/\n]*(/.*)$", _read(f"/proc/{pid}/maps"), re.MULTILINE)


def pending_signals(pid: int) -> set[int]:
    field = re.search(r"^ShdPnd:(.*)", _read(f"/proc/{pid}/status"), re.MULTILINE)
    mask = int(field[1], 16) if field else 0
    return {number + 1 for number in range(mask.bit_length()) if mask >> number & 1}


def find_listeners(root: int) -> list[Listener]:
    """The sockets that the tree listens on in our network namespace, those of parents first."""
    # psutil does not say which Unix sockets listen, and drops a path that holds a space.
    paths = dict(_UNIX_LISTENER.findall(_read("/proc/net/unix")))
    listeners = []
    for pid in descendants(root):
        with suppress(psutil.Error, OSError):
            for one in sorted(psutil.Process(pid).net_connections("all"), key=lambda one: one.fd):
                if one.status == psutil.CONN_LISTEN:
                    listeners.append(Listener(pid, *_address(*one.laddr)))
                elif path := paths.get(_inode(pid, one.fd)):
                    listeners.append(Listener(pid, path, None))
    return listeners


def is_shared(listener: Listener, root: int) -> bool:
    """Whether a process outside the tree listens there too, and may get a connection."""
    owners = [
        one.pid
        for one in psutil.net_connections("tcp")
        if one.status == psutil.CONN_LISTEN and _address(*one.laddr) == listener[1:]
    ]
    return len(owners) > 1 and not set(owners) <= set(descendants(root))


def _address(host: str, port: int) -> tuple[str, int]:
    return _LOOPBACK.get(host, host), port


def _inode(pid: int, descriptor: int) -> str:
    with suppress(OSError):  # A connection may have been closed meanwhile.
        return str(os.stat(f"/proc/{pid}/fd/{descriptor}").st_ino)
    return ""
