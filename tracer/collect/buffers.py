"""The buffers of one process, from the recorder's numbers to rows of the trace."""

import hashlib
from functools import partial

from ..hot_loops import LazyMap
from ..spool.layout import SpooledBuffer
from ..spool.records import DamagedSegmentError
from ..trace.events import EventId, Memory
from ..trace.schema import LARGEST_INTEGER
from ..trace.writer import Store, stored_name

ORDINARY_MEMORY = SpooledBuffer(
    0, 0, 0, 0, Memory.HOST, True, False, "any", "ordinary memory", "", ""
)
_LARGEST_NUMBER = 2**32 - 1


def _lasting_number(variable: SpooledBuffer) -> int:
    """The same whether the program or a kernel names it first. The recorder has none below 0."""
    identity = f"{variable.device} {variable.variable}".encode()
    return ~int.from_bytes(hashlib.blake2b(identity, digest_size=7).digest())


class BufferNumbers:
    def __init__(self, store: Store, process: int) -> None:
        self._store, self._process = store, process
        self._find = partial(store.working_id, "working_buffers", process)
        self.ids = LazyMap(self._known)
        """By number. One that is not defined raises LookupError."""
        self._variables: dict[int, int] = {}
        """The numbers that kernels' accesses use for variables, by their lasting ones."""

    def begin_segment(self, last_event: EventId) -> None:
        """A buffer that the new segment does not define again is gone."""
        self._store.query(
            "UPDATE working_buffers SET last_event = ? WHERE last_event IS NULL AND process_id = ?",
            (last_event, self._process),
        )
        self.ids.reset()
        self._define(ORDINARY_MEMORY)

    def add(self, buffer: SpooledBuffer) -> None:
        if buffer.variable:
            lasting = _lasting_number(buffer)
            self._define(buffer._replace(id=lasting, allocation=lasting))
            self.ids[buffer.id] = self.ids[lasting]
        else:
            self._define(buffer)

    def number_of_variable(self, variable: SpooledBuffer) -> int:
        """For one that a kernel uses. The recorder's numbers rise from 1, so these fall."""
        lasting = _lasting_number(variable)
        number = self._variables.setdefault(lasting, _LARGEST_NUMBER - len(self._variables))
        if number not in self.ids:
            if not self._find(lasting):
                self._define(variable._replace(id=lasting, allocation=lasting))
            self.ids[number] = self.ids[lasting]
        return number

    def _known(self, number: int) -> int:
        if not (buffer := self._find(number)):
            raise LookupError(number)
        return self._keep(number, buffer)

    def _keep(self, number: int, buffer: int) -> int:
        """Spares it from trimming while this segment lasts. Returns its id."""
        sql = "REPLACE INTO working_buffers VALUES (?, ?, ?, NULL)"
        self._store.query(sql, (self._process, number, buffer))
        self.ids[number] = buffer
        return buffer

    def _define(self, buffer: SpooledBuffer) -> None:
        """The recorder defines a buffer again when it has learnt more of it."""
        store = self._store
        if max(buffer.size, buffer.allocation_offset) > LARGEST_INTEGER:
            raise DamagedSegmentError
        # A segment may define a buffer ahead of the allocation that holds it.
        if buffer.allocation != buffer.id and not self._find(buffer.allocation):
            self._define(buffer._replace(id=buffer.allocation, allocation_offset=0))
        known = self._find(buffer.id)
        row = (
            self._keep(buffer.id, known or store.next_id("buffers")),
            self._process,
            *map(stored_name, (buffer.name, buffer.backend, buffer.device)),
            str(buffer.memory),
            buffer.usage,
            buffer.size or None,
            buffer.plain,
            buffer.pooled,
            self.ids[buffer.allocation],
            buffer.allocation_offset,
        )
        if known and row == store.query("SELECT * FROM buffers WHERE id = ?", (known,)).fetchone():
            return
        store.insert("buffers", [row])
        if known:
            store.query("INSERT INTO working_changes VALUES (NULL, ?)", (known,))
