"""A user's file as text."""

import codecs
import io
import os
import unicodedata
from pathlib import Path

import chardet

from tfx_bridge.errors import BridgeError

MAX_FILE_BYTES = 32 * 2**20
MAX_LINES = 10_000_000
MAX_LINE_CHARACTERS = 1_000_000

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF file",
    b"{\\rtf": "an RTF file",
    b"PAR1\x15": "a Parquet file",
}
# Padding, DOS's end mark, soft hyphens, zero-width spaces, and the mark that joining files leaves.
_INVISIBLE = "\x00\x1a\xad\u200b\ufeff"
_NAME_IT = "name its encoding with --encoding (encoding= in Python)"


def decode(
    path: Path, encoding: str | None = None, max_bytes: int = MAX_FILE_BYTES
) -> tuple[str, list[str]]:
    """Returns the file's text with `\\n` line ends, and a note if it was not read as UTF-8."""
    content, fix = _read_bytes(path, max_bytes), f"Save it as UTF-8 text, or {_NAME_IT}."
    name = encoding or chardet.detect(content, max_bytes=max_bytes)["encoding"]
    if not name:
        raise BridgeError(f"{path} holds binary data, not text. {fix}")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), name).read().removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise BridgeError(f"{path} cannot be read as {name}: {error}. {fix}") from None
    name = codecs.lookup(name).name
    advice = "" if encoding else f" If its letters look wrong, {_NAME_IT}."
    is_utf_8 = name.startswith(("utf-8", "ascii"))
    return text, [] if is_utf_8 else [f"{path} was read as {name}.{advice}"]


def read_lines(
    path: Path, encoding: str | None = None, max_bytes: int = MAX_FILE_BYTES
) -> tuple[list[str], list[str]]:
    """Like `decode`, but gives lines in NFC, without invisible characters, and not all blank."""
    text, notes = decode(path, encoding, max_bytes)
    for character in _INVISIBLE:
        text = text.replace(character, "")
    if not text or text.isspace():
        raise BridgeError(f"{path} is empty: it has no text.")
    lines = unicodedata.normalize("NFC", text).split("\n", MAX_LINES)
    if any(lines[MAX_LINES:]):
        raise BridgeError(f"{path} has more lines than the limit of {MAX_LINES:,}. Use a part.")
    if len(longest := max(lines, key=len)) > MAX_LINE_CHARACTERS:
        raise BridgeError(
            f"{path}, line {lines.index(longest) + 1}: the line has {len(longest):,} characters, "
            f"and the limit on line length is {MAX_LINE_CHARACTERS:,}. Break it into shorter lines."
        )
    return lines, notes


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        size = os.path.getsize(path)
        with open(path, "rb") as file:
            # The start of a file that is too large still shows its format. A pipe has no size.
            content = file.read(16 if size > max_bytes else max_bytes + 1)
    except OSError as error:
        problem = {FileNotFoundError: "does not exist", IsADirectoryError: "is a folder"}
        reason = problem.get(type(error), f"cannot be read: {error.strerror}")
        raise BridgeError(f"{path} {reason}. Check the path.") from None
    for signature, description in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise BridgeError(f"{path} is {description}, not plain text. Save it as UTF-8 text.")
    if max(size, len(content)) > max_bytes:
        raise BridgeError(
            f"{path} is larger than the limit of {max_bytes // 2**20:,} MiB. Use a part of it."
        )
    return content
