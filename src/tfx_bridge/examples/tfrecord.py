"""Reads a TFRecord file whole, or refuses it.

TensorFlow's readers end without an error on some cut gzip files, and allocate a record of any
length before the caller can see it.
"""

import functools
import struct
from collections.abc import Callable, Iterator
from typing import Any

import google_crc32c
import numpy as np
from isal import isal_zlib

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError

MAX_RECORD_BYTES = 256 << 20
# A record is its length, that length's checksum, its content, and the content's checksum.
_HEADER, _CHECKSUM_BYTES = struct.Struct("<QI"), 4
_PIECE_BYTES = 1 << 20
_GZIP_START = b"\x1f\x8b"
_GZIP_OR_ZLIB = 32 + isal_zlib.MAX_WBITS
_InflateError: Any = isal_zlib.error  # Its stub calls the class an instance.


def compression(path: str) -> str:
    """Returns "GZIP", "ZLIB" or "", as TensorFlow names them."""
    return _compression_of(storage.read(path, _HEADER.size), path)


def _compression_of(start: bytes, path: str) -> str:
    """A plain file starts with a length and its checksum. It may start as a gzip file does, too."""
    if not start and path.endswith(".gz"):
        raise _damaged(path)
    if not start or (len(start) == _HEADER.size and _length_in(start) is not None):
        return ""
    return "GZIP" if start.startswith(_GZIP_START) else "ZLIB"


def read_records(
    path: str, open_file: Callable[[str], Any] = storage.open_bytes
) -> Iterator[list[bytes]]:
    """Yields the records of about a megabyte at a time."""
    with open_file(path) as file:
        is_compressed = _compression_of(file.read(_HEADER.size), path)
        file.seek(0)
        pieces: Iterator[bytes] = iter(functools.partial(file.read, _PIECE_BYTES), b"")
        held, size, needed = list[bytes](), 0, _HEADER.size
        for piece in _inflated(pieces, path) if is_compressed else pieces:
            held.append(piece)
            if (size := size + len(piece)) >= needed:
                records, rest, needed = _whole_records(b"".join(held), path)
                held, size = [rest], len(rest)
                if records:
                    yield records
        if size:
            raise _damaged(path)


def _inflated(pieces: Iterator[bytes], path: str) -> Iterator[bytes]:
    """ISA-L is three times as fast as zlib. A gzip file may be several, one after another."""
    inflater = isal_zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        for piece in pieces:
            while piece:
                inflater = isal_zlib.decompressobj(_GZIP_OR_ZLIB) if inflater.eof else inflater
                yield inflater.decompress(piece, _PIECE_BYTES)
                piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        if not inflater.eof:
            yield inflater.flush()
    except _InflateError as error:
        raise _damaged(path) from error
    if not inflater.eof:
        raise _damaged(path)


def _whole_records(content: bytes, path: str) -> tuple[list[bytes], bytes, int]:
    """Returns the records, the bytes after them, and how long those must be to read on."""
    records = []
    start, header_size, size = 0, _HEADER.size, len(content)
    while (end := (first := start + header_size)) <= size:
        length = _length_in(content[start:first])
        if length is None or length > MAX_RECORD_BYTES:
            raise _damaged(path) if length is None else _too_long(path, length)
        if (end := first + length + _CHECKSUM_BYTES) > size:
            break
        records.append(content[first : first + length])
        start = end
    found = np.fromiter(map(google_crc32c.value, records), np.uint64, len(records))
    ends = np.cumsum(np.fromiter(map(len, records), int) + header_size + _CHECKSUM_BYTES)
    stored = np.frombuffer(content, np.uint8)[ends[:, None] + np.arange(-_CHECKSUM_BYTES, 0)]
    if (_masked(found) != stored.view("<u4")[:, 0]).any():
        raise _damaged(path)
    return records, content[start:], end - start


@functools.lru_cache(maxsize=4096)
def _length_in(header: bytes) -> int | None:
    """Returns None if the header fails its checksum. Most files have few distinct ones."""
    length, checksum = _HEADER.unpack(header)
    return length if checksum == _masked(google_crc32c.value(header[:8])) else None


def _masked(crc: Any) -> Any:
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _too_long(path: str, length: int) -> BridgeError:
    return BridgeError(
        f"{path} has a record of {length:,} bytes, and the limit is {MAX_RECORD_BYTES >> 20} MiB. "
        "Divide that example into smaller ones."
    )


def _damaged(path: str) -> BridgeError:
    return BridgeError(
        f"{path} is damaged or cut short, or is not a file of examples. Write it again: in a "
        "pipeline, run its producer with the cache off."
    )
