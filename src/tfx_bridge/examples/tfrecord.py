"""Reads a TFRecord file whole, or refuses it.

TensorFlow's readers end without an error on some cut gzip files, and allocate a record of any
length before the caller can see it.
"""

import functools
import gzip
import io
import struct
from collections.abc import Callable, Iterator
from typing import Any

import google_crc32c
from isal import igzip, isal_zlib

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError

MAX_RECORD_BYTES = 256 << 20

_LENGTH, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_InflateError: Any = isal_zlib.error  # Its stub calls the class an instance.


def is_compressed(path: str) -> bool:
    return _starts_compressed(storage.read(path, _LENGTH.size), path)


def _starts_compressed(header: bytes, path: str) -> bool:
    """A plain file starts with a length and its checksum. It may start as a gzip file does, too."""
    if not header and path.endswith(".gz"):
        raise _damaged(path)
    return header != b"" and header[8:] != _CHECKSUM.pack(_checksum(header[:8]))


def read_records(
    path: str, open_file: Callable[[str], Any] = storage.open_bytes
) -> Iterator[bytes]:
    with open_file(path) as file:
        is_gzip = _starts_compressed(file.read(_LENGTH.size), path)
        file.seek(0)
        # ISA-L inflates three times as fast as zlib.
        stream: Any = igzip.GzipFile(fileobj=_Readable(file), mode="rb") if is_gzip else None
        read = io.BufferedReader(stream, 1 << 16).read if stream else file.read
        try:
            while header := read(_LENGTH.size):
                if (length := _length_in(header)) is None:
                    raise _damaged(path)
                if length > MAX_RECORD_BYTES:
                    raise BridgeError(
                        f"{path} has a record of {length:,} bytes, and the limit is "
                        f"{MAX_RECORD_BYTES >> 20} MiB. Divide that example into smaller ones."
                    )
                record = read(length)
                if _CHECKSUM.unpack(read(_CHECKSUM.size))[0] != _checksum(record):
                    raise _damaged(path)
                yield record
        except (struct.error, EOFError, gzip.BadGzipFile, _InflateError) as error:
            raise _damaged(path) from error


class _Readable(io.RawIOBase):
    """ISA-L calls `readinto`, which a file in a bucket lacks."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readinto(self, buffer: Any) -> int:
        content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


@functools.lru_cache(maxsize=4096)
def _length_in(header: bytes) -> int | None:
    """Returns None if the header fails its checksum. Most files have few distinct ones."""
    length, checksum = _LENGTH.unpack(header)
    return length if checksum == _checksum(header[:8]) else None


def _checksum(content: bytes) -> int:
    crc: int = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _damaged(path: str) -> BridgeError:
    return BridgeError(
        f"{path} is damaged or cut short, or is not a file of examples. Write it again: in a "
        "pipeline, run its producer with the cache off."
    )
