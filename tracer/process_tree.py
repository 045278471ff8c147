"""What /proc says about the traced program and its descendants."""

import contextlib
import ipaddress
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_TCP_LISTEN = "0A"
_UNIX_ACCEPTS = "00010000"


class Listener(NamedTuple):
    pid: int
    host: str
    """An address on this machine, or a Unix socket's path."""
    port: int | None
    shared: bool = False
    """Whether a process outside the tree listens there too, and may get a connection."""


class _Socket(NamedTuple):
    inode: str
    host: str
    port: int | None


def _read(path: str) -> str:
    """A process can end at any moment, and then it has no files."""
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""


def descendants(root: int) -> list[int]:
    """`root` and the live processes below it, parents first."""
    children = defaultdict(list)
    for name in os.listdir("/proc"):
        if name.isdecimal() and (status := _read(f"/proc/{name}/stat")):
            state, parent = status.rpartition(")")[2].split()[:2]
            if state != "Z":
                children[int(parent)].append(int(name))
    tree = [root]
    for pid in tree:
        tree.extend(sorted(children[pid]))
    return tree


def is_alive(pid: int) -> bool:
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split()[:1] not in ([], ["Z"])


def still_recording(spool: Path) -> list[int]:
    """The live processes that write to a spool. A segment's name begins with its process id."""
    pids = {int(path.name.partition("-")[0]) for path in spool.glob("*.segment")}
    return sorted(pid for pid in pids if f"{spool.resolve()}/" in _read(f"/proc/{pid}/maps"))


def send_signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def arguments_of(pid: int) -> list[str]:
    return _read(f"/proc/{pid}/cmdline").split("\0")[:-1]


def environment_of(pid: int) -> dict[str, str]:
    entries = (entry.partition("=") for entry in _read(f"/proc/{pid}/environ").split("\0"))
    return {name: value for name, _, value in entries if name}


def mapped_files(pid: int) -> set[str]:
    mappings = (line.split(maxsplit=5) for line in _read(f"/proc/{pid}/maps").splitlines())
    return {fields[5] for fields in mappings if len(fields) > 5 and fields[5].startswith("/")}


def path_seen_by(pid: int, name: str) -> Path:
    """Where we find the file that a process knows by this name."""
    return Path(f"/proc/{pid}/{'root' if os.path.isabs(name) else 'cwd'}/{name}")


def pending_signals(pid: int) -> set[int]:
    fields = dict(line.split(":", 1) for line in _read(f"/proc/{pid}/status").splitlines())
    mask = int(fields.get("ShdPnd", "0"), 16)
    return {number + 1 for number in range(mask.bit_length()) if mask >> number & 1}


def find_listeners(root: int) -> list[Listener]:
    """The sockets that the tree listens on, those of parents first."""
    owners: dict[str, int] = {}
    for pid in descendants(root):
        for inode in _socket_inodes(pid):
            owners.setdefault(inode, pid)
    sockets = [*_tcp_listeners(), *_unix_listeners()]
    foreign = {(one.host, one.port) for one in sockets if one.inode not in owners}
    return [
        Listener(pid, one.host, one.port, (one.host, one.port) in foreign)
        for inode, pid in owners.items()
        for one in sockets
        if one.inode == inode
    ]


def _socket_inodes(pid: int) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                target = os.readlink(f"/proc/{pid}/fd/{descriptor}")
                if target.startswith("socket:["):
                    yield target.removeprefix("socket:[").removesuffix("]")


def _table(name: str) -> list[list[str]]:
    """Our own network namespace: a port in another would be someone else's here."""
    return [line.split(maxsplit=9) for line in _read(f"/proc/self/net/{name}").splitlines()[1:]]


def _tcp_listeners() -> Iterator[_Socket]:
    for _, local, _, state, *rest in _table("tcp") + _table("tcp6"):
        if state == _TCP_LISTEN:
            host, port = local.split(":")
            yield _Socket(rest[-1].split()[0], _connectable(host), int(port, 16))


def _connectable(hexadecimal: str) -> str:
    words = [int(hexadecimal[at : at + 8], 16) for at in range(0, len(hexadecimal), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "::1"
    return str(address)


def _unix_listeners() -> Iterator[_Socket]:
    for row in _table("unix"):
        if len(row) > 7 and row[3] == _UNIX_ACCEPTS and not row[7].startswith("@"):
            yield _Socket(row[6], " ".join(row[7:]), None)
