"""A user's file as text."""

import codecs
import io
import math
import re
import unicodedata
from pathlib import Path

import charset_normalizer

from tfx_bridge.errors import BridgeError

MAX_FILE_BYTES = 32 * 2**20
MAX_LINE_CHARACTERS = 1_000_000

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# On charset_normalizer's scale, Cyrillic read as Windows-1252 is past this, and French is not.
_MOST_CHAOS = 1.5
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
_FIX = "Save it as UTF-8 text, or name the encoding of --text or --csv with --encoding."


def decode(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Returns the file's text with `\\n` line ends, and a note if it was not read as UTF-8."""
    content = _read_bytes(path)
    advice = ""
    if encoding is None:
        found = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        # Its own first choice for some UTF-8 files is Windows-1252.
        utf_8 = [
            m for m in found if m.encoding == "utf_8" and b"\0" not in content.rstrip(b"\0\x1a")
        ]
        matches = utf_8 or [match for match in found if match.bom or match.chaos < _MOST_CHAOS]
        if not matches:
            raise BridgeError(f"{path} is binary, or not UTF-8, UTF-16 or Windows-1252. {_FIX}")
        encoding = matches[0].encoding
        advice = "" if matches[0].bom else " If its letters look wrong, set --encoding."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise BridgeError(f"{path} cannot be read as {encoding}: {error}. {_FIX}") from None
    name = codecs.lookup(encoding).name
    note = f"{path} was read as {name}.{advice}"
    return text, [] if name.startswith("utf-8") else [note]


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
