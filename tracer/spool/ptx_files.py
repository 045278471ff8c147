"""Reads the PTX that the recorder has copied into a spool."""

import ctypes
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
    try:
        record = read_regular_file(spool / Path(name).name, 0, LARGEST_PTX)
        data = payload_of(record, RecordType.PTX)
        compression, size, has_newer_code = _HEADER.unpack_from(data)
        text = unpacked(data[_HEADER.size :], _COMPRESSIONS[compression], min(size, LARGEST_PTX))
    except (OSError, ValueError, LookupError, struct.error):
        return "", False
    return text.decode("ascii", errors="replace"), has_newer_code


def unpacked(data: bytes, compression: Compression, room: int) -> bytes:
    """By the system's libraries, as in the recorder. Raises OSError or ValueError."""
    if compression is Compression.NONE:
        return data
    result = ctypes.create_string_buffer(room)
    if compression is Compression.LZ4:
        size = ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe(data, result, len(data), room)
    else:
        decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
        decompress.restype = ctypes.c_ssize_t
        size = decompress(result, ctypes.c_size_t(room), data, ctypes.c_size_t(len(data)))
    if size < 0:
        raise ValueError("it is damaged")
    return ctypes.string_at(result, size)
