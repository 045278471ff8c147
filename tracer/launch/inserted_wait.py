"""The launcher's side of `run --wait-after`: it tells the recorder which calls to wait after."""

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
from ..trace.events import Frame, Gap, GapKind, Operation
from .setting import Setting

Selector = Callable[[Operation, Iterator[Frame]], str | None]
"""Names the call site if the wait belongs after it. The frames come innermost first."""

_LONGEST_QUESTION = 1 << 18
_OPERATIONS = dict(enumerate(Operation, start=1))


@contextmanager
def inserting_waits(finding: str, select: Selector, setting: Setting) -> Iterator[None]:
    """Programs that are recorded with `setting` meanwhile get the waits."""
    unmatched = Gap(
        GapKind.EXPERIMENT,
        f"--wait-after {finding} matched no call, so no wait was inserted; check the id, and use "
        "the workload that showed the finding; a fingerprint can change with the build",
    )
    setting.gaps.append(unmatched)

    def should_wait(question: bytes) -> bool:
        operation, addresses = read_stack(question)
        if site := select(_OPERATIONS[operation], map(_frame_at, addresses)):
            detail = f"--wait-after {finding} changed the program: it waited after each {site}"
            setting.gaps[:] = [gap for gap in setting.gaps if gap != unmatched]
            setting.gaps.append(Gap(GapKind.INSERTED, detail))
        return bool(site)

    with (
        tempfile.TemporaryDirectory(prefix="hazard-trace-") as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        path = setting.environment["HAZARD_TRACE_WAIT_AFTER"] = str(Path(folder, "wait"))
        try:
            listener.bind(path)
        except OSError as error:
            raise LaunchError(f"cannot listen in {folder}: {error}; set TMPDIR") from error
        listener.listen()
        thread = threading.Thread(target=_serve, args=[listener, should_wait], daemon=True)
        thread.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def _serve(listener: socket.socket, answer: Callable[[bytes], bool]) -> None:
    with suppress(OSError):  # The listener has been shut down.
        while True:
            with listener.accept()[0] as connection, suppress(OSError, LookupError, struct.error):
                connection.send(bytes([answer(connection.recv(_LONGEST_QUESTION))]))


@cache
def _frame_at(address: SpooledFrame) -> Frame:
    if isinstance(address, PythonLine):
        return python_frame(address)
    try:
        return open_module(address.module).frame(address.offset)
    except Exception:  # As in a trace, a module that cannot be read has frames without names.
        return Frame(module_name(address.module), address.offset)
