"""The racy and fixed pairs of each program, and the finding that is due in the racy one."""

from typing import NamedTuple


class Pair(NamedTuple):
    name: str
    kind: str
    earlier: str
    """The finding's earlier operation. The fixed program must be seen to make it too."""
    checks_result: bool = False


def _checked(name: str, kind: str, earlier: str) -> Pair:
    return Pair(name, kind, earlier, checks_result=True)


# Of programs/pairs.cpp.
STAGING = _checked("staging", "write-after-read", "memcpy_async")
KERNEL_READS_PINNED = _checked("kernel_reads_pinned", "write-after-read", "kernel_launch")
EARLY_READ = _checked("early_read", "read-after-write", "memcpy_async")
_WITH_KERNELS = [
    STAGING,
    _checked("two_streams", "read-after-write", "kernel_launch"),
    KERNEL_READS_PINNED,
    _checked("graph_replay", "write-after-read", "kernel_launch"),
    _checked("batch_copy", "use-after-free", "memcpy_batch_async"),
    _checked("symbol_copy", "read-after-write", "memcpy_async"),
    _checked("graph_freed", "use-after-free", "kernel_launch"),
    _checked("blas_product", "read-after-write", "memcpy_async"),
]

# Those of tests/programs that need only one GPU, cannot fault it, and make calls that ours do not.
_RULES = [
    Pair("legacy_stream", "write-after-write", "memset_async"),
    Pair("per_thread_stream", "write-after-write", "memset_async"),
    Pair("default_handle", "write-after-write", "memset_async"),
    Pair("event_query", "write-after-read", "memcpy_async"),
    Pair("copy_on_device", "write-after-write", "memcpy"),
    Pair("rows", "write-after-write", "memcpy_async"),
    Pair("volumes", "write-after-write", "memcpy_async"),
    Pair("registered", "write-after-read", "memcpy_async"),
    Pair("fork_join", "write-after-write", "memset_async"),
    Pair("round_trip", "write-after-read", "memcpy_async"),
]
_ARGUMENTS = [
    Pair("inside_a_struct", "write-after-write", "kernel_launch"),
    Pair("inner_pointer", "write-after-write", "kernel_launch"),
]

PAIRS_OF = {
    "driver": _WITH_KERNELS,
    "shared": _WITH_KERNELS,
    "static": _WITH_KERNELS,
    "rules": _RULES,
    "arguments": _ARGUMENTS,
}
