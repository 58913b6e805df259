"""Finds the table in a CSV file: its separator, its header and its rows."""

import collections
import csv
import difflib
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.readers.text import read_text

MAX_COLUMNS = 500
MAX_ROWS = 250_000

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED_FOR_HEADER = 100
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Cells as text, by column. `lines` holds each row's line in the file, for messages."""

    source: str
    columns: dict[str, list[str]]
    lines: list[int]
    label: str
    separator: str = ","
    notes: tuple[str, ...] = ()


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max(index for index, cell in enumerate(self.cells, start=1) if cell)

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def read_table(path: Path, label: str) -> Table:
    """Reads the table whose header has the column `label`. What stands above it is a title.

    Raises:
        BridgeError: if there is no such header, or a row does not fit it.
    """
    text = read_text(path)
    separator, header = _find_header(path, text, label)
    names = header.cells[: header.width]
    _check_names(path, header)
    body = (
        row
        for row in _rows(path, text, separator, strict_from=header.line)
        # Joining exports repeats the header.
        if row.line > header.line and row.cells != header.cells
    )
    rows = list(itertools.islice(body, MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise BridgeError(f"{path} has more rows than the limit of {MAX_ROWS:,}. Use a sample.")
    notes = []
    while rows and _is_footer(rows[-1], rows):
        notes.append(f"Line {rows.pop().line} is a total or a footer, and is left out.")
    if not rows:
        raise BridgeError(f"{path} has a header but no rows: the table is empty.")
    for row in rows:
        if len(row.cells) < len(names) or any(row.cells[len(header.cells) :]):
            raise BridgeError(
                f"{path}, line {row.line}: the row has {len(row.cells)} cells, but the header on "
                f"line {header.line} has {len(names)}. Give each row a cell for each column, and "
                f"put quotes around a cell that holds {separator!r}."
            )
    for index, name in enumerate(header.cells):
        if not name and any(any(row.cells[index : index + 1]) for row in rows):
            notes.append(f"Column {index + 1} has no name, and is left out.")
    columns = {name: [row.cells[index] for row in rows] for index, name in enumerate(names) if name}
    lines = [row.line for row in rows]
    return Table(str(path), columns, lines, _matches(label, names)[0], separator, tuple(notes))


def _rows(path: Path, text: str, separator: str, strict_from: int | None = None) -> Iterator[_Row]:
    """Yields the rows that are not blank, from the line `strict_from` on if one is given."""
    skipped = (strict_from or 1) - 1
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(
        itertools.islice(lines, skipped, None),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict_from is not None,
    )
    line = skipped + 1
    try:
        for cells in reader:
            cells = [" ".join(cell.split()) for cell in cells]
            if any(cells):
                yield _Row(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise BridgeError(
            f"{path}, line {line}: a quote is misplaced or never closed, or a cell is longer than "
            f'the limit ({error}). Inside a quoted cell, write a quote as "".'
        ) from None


def _find_header(path: Path, text: str, label: str) -> tuple[str, _Row]:
    heads, failure = {}, None
    for separator in _SEPARATORS:
        try:
            head = list(itertools.islice(_rows(path, text, separator), _ROWS_SEARCHED_FOR_HEADER))
        except BridgeError as error:
            failure = failure or error
            continue
        if rows := [row for row in head if len(row.filled) > 1]:
            heads[separator] = rows
    # Decimal commas split rows too, but only the real separator splits them all alike.
    ranked = sorted(heads, key=lambda separator: _regularity(heads[separator]), reverse=True)
    for separator in ranked:
        if named := [row for row in heads[separator] if _matches(label, row.cells)]:
            return separator, _first_full_row(named, heads[separator])
    if failure:
        raise failure
    if not ranked:
        raise BridgeError(
            f"{path} has only one column. A table needs the label {label!r} and at least one "
            "feature, separated by commas, semicolons, tabs or bars."
        )
    names = _first_full_row(heads[ranked[0]], heads[ranked[0]]).filled
    close = difflib.get_close_matches(label, names, n=1)
    raise BridgeError(
        f"{path} has no column {label!r}. Set --label to one of its columns: "
        + ", ".join(repr(name[:60]) for name in names[:40])
        + (f" and {len(names) - 40} more." if len(names) > 40 else ".")
        + (f" Did you mean {close[0]!r}?" if close else "")
    )


def _regularity(rows: Sequence[_Row]) -> tuple[int, int]:
    length, count = collections.Counter(len(row.cells) for row in rows).most_common(1)[0]
    return count, length


def _first_full_row(candidates: Sequence[_Row], rows: Sequence[_Row]) -> _Row:
    """Titles and export details are narrower than the table below them."""
    usual_width = collections.Counter(row.width for row in rows).most_common(1)[0][0]
    return next((row for row in candidates if row.width >= usual_width), candidates[0])


def _matches(label: str, names: Sequence[str]) -> list[str]:
    """The names that are `label`: as typed if there is one, else in any letter case."""
    wanted = " ".join(unicodedata.normalize("NFC", label).split())
    exact = [name for name in names if name and name == wanted]
    return exact or [name for name in names if name and name.casefold() == wanted.casefold()]


def _check_names(path: Path, header: _Row) -> None:
    if header.width > MAX_COLUMNS:
        raise BridgeError(
            f"{path} has {header.width:,} columns, and the limit is {MAX_COLUMNS}. Remove some."
        )
    name, count = collections.Counter(header.filled).most_common(1)[0]
    if count > 1:
        raise BridgeError(
            f"{path}, line {header.line}: {count} columns are named {name!r}. "
            "Give each duplicate a name of its own."
        )


def _is_footer(row: _Row, rows: Sequence[_Row]) -> bool:
    if len(row.cells) == 1:
        return True
    first = row.filled[0]
    # "Total" may also be an ordinary value of its column.
    return bool(_TOTAL.fullmatch(first)) and sum(first in other.cells for other in rows) == 1
