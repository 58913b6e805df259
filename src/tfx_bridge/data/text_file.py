"""A user's file as text."""

import codecs
import io
import re
import unicodedata
from pathlib import Path

import chardet

from tfx_bridge.errors import BridgeError

MAX_FILE_BYTES = 32 * 2**20
MAX_LINE_CHARACTERS = 1_000_000

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF file",
    b"{\\rtf": "an RTF file",
    b"PAR1\x15": "a Parquet file",
}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1f\x7f]")
# NUL padding, soft hyphens, zero-width spaces, and the marks that joining files leaves inside.
_INVISIBLE = re.compile(r"[\x00\xad\u200b\ufeff]")
# chardet would take padding, colour codes and DOS's end mark for signs of binary data.
_NOT_TEXT = re.compile(rb"\x00{4}|\x1b(?:\[|\x00{3}|\x00)|\x1a$")
_FIX = "Save it as UTF-8 text, or name the encoding of --text or --csv with --encoding."


def decode(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Returns the file's text with `\\n` line ends, and a note if it was not read as UTF-8."""
    content = _read_bytes(path)
    name = encoding or chardet.detect(
        _NOT_TEXT.sub(b"", content), max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS
    ).get("encoding")
    if not name:
        raise BridgeError(f"{path} is binary, or not UTF-8, UTF-16 or Windows-1252. {_FIX}")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), name).read().removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise BridgeError(f"{path} cannot be read as {name}: {error}. {_FIX}") from None
    name = codecs.lookup(name).name
    advice = "" if encoding else " If its letters look wrong, set --encoding."
    is_utf_8 = name.startswith(("utf-8", "ascii"))
    return text, [] if is_utf_8 else [f"{path} was read as {name}.{advice}"]


def read_text(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Like `decode`, but the text is in NFC, not empty, and without control characters."""
    text, notes = decode(path, encoding)
    text, controls = _CONTROL.subn("", _INVISIBLE.sub("", _COLOUR_CODE.sub("", text)))
    if controls > 2 + len(text) // 100:
        raise BridgeError(f"{path} holds binary data, not text. {_FIX}")
    if not text.strip():
        raise BridgeError(f"{path} is empty: it has no text.")
    for number, line in enumerate(text.split("\n"), start=1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise BridgeError(
                f"{path}, line {number}: the line has {len(line):,} characters, and the limit on "
                f"line length is {MAX_LINE_CHARACTERS:,}. Break it into shorter lines."
            )
    return unicodedata.normalize("NFC", text), notes


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        problem = {FileNotFoundError: "does not exist", IsADirectoryError: "is a folder"}
        reason = problem.get(type(error), f"cannot be read: {error.strerror}")
        raise BridgeError(f"{path} {reason}. Check the path.") from None
    for signature, description in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise BridgeError(f"{path} is {description}, not plain text. Save it as UTF-8 text.")
    if len(content) > MAX_FILE_BYTES:
        raise BridgeError(
            f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB. Use a part of it."
        )
    return content
