"""Finds a table's separator and header. A title or a decimal comma misleads `csv.Sniffer`."""

import difflib
import itertools
import re
import statistics
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tfx_bridge.data.tables.rows import Row, read_rows
from tfx_bridge.errors import BridgeError

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_SET_LABEL = "Set --label (label= in Python) to one of its columns"


def find_header(path: Path, lines: Sequence[str], label: str | None) -> tuple[str, Row]:
    """Returns the separator, and the first full row that has `label` if one is given."""
    heads, failure = _heads(path, lines)
    for separator, rows in heads.items():
        if named := [row for row in rows if label and matches(label, row.cells)]:
            return separator, _first_full_row(named, rows)
    if failure or not all(heads.values()):
        raise failure or BridgeError(f"{path} is empty: it has no text but separators.")
    separator, rows = next(iter(heads.items()))
    if label is None:
        return separator, _header_by_shape(path, rows)
    names = list(filter(None, _first_full_row(rows, rows).cells))
    if len(names) == 1:
        raise BridgeError(
            f"{path} has only one column, and it is not {label!r}. Separate the columns by commas, "
            "semicolons, tabs or bars."
        )
    close = difflib.get_close_matches(label, names, n=1)
    raise BridgeError(
        f"{path} has no column {label!r}. {_SET_LABEL}: "
        + ", ".join(repr(name[:60]) for name in names[:40])
        + (f" and {len(names) - 40} more." if len(names) > 40 else ".")
        + (f" Did you mean {close[0]!r}?" if close else "")
    )


def matches(label: str, cells: Sequence[str]) -> list[str]:
    """The cells that are `label`: as typed if there is one, else in any letter case."""
    wanted = single_spaced(unicodedata.normalize("NFC", label))
    alike = [cell for cell in cells if cell and single_spaced(cell).casefold() == wanted.casefold()]
    return [cell for cell in alike if single_spaced(cell) == wanted] or alike


def single_spaced(cell: str) -> str:
    return " ".join(cell.split())


def _heads(path: Path, lines: Sequence[str]) -> tuple[dict[str, list[Row]], BridgeError | None]:
    """The first rows under each separator that splits some, with the likeliest separator first."""
    heads, failure = {}, None
    for separator in _SEPARATORS:
        rows = read_rows(path, lines, separator, range(1, len(lines) + 1), strict=False)
        try:
            heads[separator] = list(itertools.islice(rows, _ROWS_SEARCHED))
        except BridgeError as error:
            failure = failure or error
    split = {mark: [row for row in rows if row.width > 1] for mark, rows in heads.items()}
    # Decimal commas split rows too, but only the real separator splits them all alike.
    ranked = sorted(filter(split.get, split), key=lambda m: _regularity(split[m]), reverse=True)
    # With no separator in sight, the table has one column.
    return {separator: split[separator] for separator in ranked} or heads, failure


def _regularity(rows: Sequence[Row]) -> tuple[int, int]:
    lengths = [len(row.cells) for row in rows]
    return lengths.count(usual := statistics.mode(lengths)), usual


def _first_full_row(candidates: Sequence[Row], rows: Sequence[Row]) -> Row:
    """Titles and export details are narrower than the table below them."""
    usual_width = statistics.mode(row.width for row in rows)
    return next((row for row in candidates if row.width >= usual_width), candidates[0])


def _header_by_shape(path: Path, rows: Sequence[Row]) -> Row:
    filled = [sum(map(bool, row.cells)) for row in rows]
    least = statistics.mode(filled) - 1  # An index column has no name.
    header = _first_full_row([r for r, n in zip(rows, filled, strict=True) if n >= least], rows)
    table = [row.cells for row in rows if row.line >= header.line]
    names_of_numbers = [
        name
        for name, *cells in itertools.zip_longest(*table, fillvalue="")
        if name and any(map(_NUMBER.fullmatch, cells))
    ]
    if names_of_numbers and all(map(_NUMBER.fullmatch, names_of_numbers)):
        raise BridgeError(
            f"{path} seems to have no header: line {header.line} has numbers, as the rows below it "
            f"do. Add a line that names each column. Is that line the header? {_SET_LABEL}."
        )
    return header
