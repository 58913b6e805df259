"""From a file's bytes to clean text: one encoding, one line end, one way to write an accent."""

import codecs
import re
import unicodedata
from pathlib import Path

from tfx_bridge.errors import BridgeError

MAX_FILE_BYTES = 32 * 2**20
MAX_LINE_CHARACTERS = 1_000_000

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}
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
_SAVE_AS_UTF8 = "Save it as UTF-8 text."


def read_text(path: Path) -> str:
    """Returns the file's text in NFC, with `\\n` line ends and no control characters.

    Raises:
        BridgeError: if the file is missing, empty, not text, or past a limit.
    """
    text = _COLOUR_CODE.sub("", _decode(path, _read_bytes(path)))
    text, controls = _CONTROL.subn("", text)
    if controls > 2 + len(text) // 100:
        raise BridgeError(f"{path} holds binary data, not text. {_SAVE_AS_UTF8}")
    text = re.sub(r"\r\n?", "\n", _INVISIBLE.sub("", text))
    if not text.strip():
        raise BridgeError(f"{path} is empty: it has no text.")
    for number, line in enumerate(text.split("\n"), start=1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise BridgeError(
                f"{path}, line {number}: the line has {len(line):,} characters, and the limit on "
                f"line length is {MAX_LINE_CHARACTERS:,}. Break it into shorter lines."
            )
    return unicodedata.normalize("NFC", text)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise BridgeError(f"{path} does not exist: no such file. Check the path.") from None
    except IsADirectoryError:
        raise BridgeError(f"{path} is a folder. Name one file.") from None
    except OSError as error:
        raise BridgeError(f"{path} cannot be read: {error.strerror}.") from None
    for signature, description in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise BridgeError(f"{path} is {description}, not plain text. {_SAVE_AS_UTF8}")
    if len(content) > MAX_FILE_BYTES:
        raise BridgeError(
            f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB. Use a part of it."
        )
    return content


def _decode(path: Path, content: bytes) -> str:
    encoding = _evident_encoding(content)
    try:
        return content.decode(encoding or "UTF-8")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding or "UTF-8", "replace").count("\n") + 1
    if encoding is None and (text := _as_windows_1252(content)) is not None:
        return text
    expected = encoding or "UTF-8, UTF-16 or Windows-1252"
    raise BridgeError(
        f"{path}, line {line}: this is not {expected} text. The file is binary, is cut short, "
        f"mixes encodings or has another encoding. {_SAVE_AS_UTF8}"
    )


def _evident_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    # In UTF-16 every space and digit has a zero byte, always on the same side.
    head = content[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 40, 10 * min(even, odd)):
        return "UTF-16-BE" if even > odd else "UTF-16-LE"
    return None


def _as_windows_1252(content: bytes) -> str | None:
    """Nearly any bytes decode as Windows-1252, so this also asks whether the result is likely."""
    try:
        text = content.decode("cp1252")
    except UnicodeDecodeError:
        return None
    high_bytes = len(re.findall(rb"[\x80-\xff]", content))
    valid_as_utf8 = len(re.findall(rb"[\x80-\xff]", content.decode("UTF-8", "ignore").encode()))
    # Western text has an accent here and there. Cyrillic, Greek or Japanese has runs of them.
    in_long_runs = sum(map(len, re.findall(rb"[\x80-\xff]{4,}", content)))
    return text if max(valid_as_utf8, in_long_runs) <= high_bytes / 4 else None
