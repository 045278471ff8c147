"""Reads the PTX that the recorder has copied into a spool."""

import struct
from pathlib import Path

from . import layout
from .layout import Compression, RecordType
from .records import payload_of
from .segments import read_regular_file

LARGEST_PTX = 128 << 20

_HEADER = layout.struct_of(layout.PtxHeader)
_COMPRESSIONS = layout.members_of(Compression)


def read_ptx_file(spool: Path, name: str) -> tuple[str, bool]:
    """The text, and whether its image has newer code. The text is empty if it cannot be had."""
    # Most programs need neither, and every command would wait for them.
    import lz4.block  # type: ignore[import-untyped]
    import zstandard

    try:
        record = read_regular_file(spool / Path(name).name, 0, LARGEST_PTX)
        data = payload_of(record, RecordType.PTX)
        compression, size, has_newer_code = _HEADER.unpack_from(data)
        text, size = data[_HEADER.size :], min(size, LARGEST_PTX)
        if _COMPRESSIONS[compression] is Compression.LZ4:
            text = lz4.block.decompress(text, size)
        elif _COMPRESSIONS[compression] is Compression.ZSTD:
            text = zstandard.ZstdDecompressor().stream_reader(text).read(size)
    except (
        OSError, ValueError, LookupError, struct.error, lz4.block.LZ4BlockError, zstandard.ZstdError
    ):  # fmt: skip
        return "", False
    return text.decode("ascii", errors="replace"), has_newer_code
