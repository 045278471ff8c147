"""Answers the recorder's questions about call sites, whose functions only the launcher can name."""

import socket
import struct
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ..errors import LaunchError
from ..spool.records import PythonLine, SpooledFrame, read_stack
from ..symbols.resolver import module_name, open_module, python_frame
from ..trace.events import Frame, Operation
from .setting import Setting

Picker = Callable[[Operation, Iterator[Frame]], bool]
"""Is asked once about each stack of each operation. The frames come innermost first."""

_LONGEST_QUESTION = 1 << 18
_OPERATIONS = dict(enumerate(Operation, start=1))


@contextmanager
def answering(variable: str, picks: Picker, setting: Setting) -> Iterator[None]:
    """Programs that are recorded with `setting` meanwhile find the socket in that variable."""
    with (
        tempfile.TemporaryDirectory(prefix="hazard-trace-") as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        path = setting.environment[variable] = str(Path(folder, "wait"))
        try:
            listener.bind(path)
        except OSError as error:
            raise LaunchError(f"cannot listen in {folder}: {error}; set TMPDIR") from error
        listener.listen()
        thread = threading.Thread(target=_serve, args=[listener, picks], daemon=True)
        thread.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def _serve(listener: socket.socket, picks: Picker) -> None:
    with suppress(OSError):  # The listener has been shut down.
        while True:
            with listener.accept()[0] as connection, suppress(OSError, LookupError, struct.error):
                operation, addresses = read_stack(connection.recv(_LONGEST_QUESTION))
                is_picked = picks(_OPERATIONS[operation], map(_frame_at, addresses))
                connection.send(bytes([is_picked]))


@cache
def _frame_at(address: SpooledFrame) -> Frame:
    if isinstance(address, PythonLine):
        return python_frame(address)
    try:
        return open_module(address.module).frame(address.offset)
    except Exception:  # As in a trace, a module that cannot be read has frames without names.
        return Frame(module_name(address.module), address.offset)
