"""Finds the table in a CSV file: its separator, its header and its rows."""

import csv
import difflib
import io
import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tfx_bridge.data.text_file import read_text
from tfx_bridge.errors import BridgeError

MAX_COLUMNS = 500
MAX_ROWS = 250_000

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED_FOR_HEADER = 100
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Table(NamedTuple):
    """`cells` holds text, and its index is each row's line in the file."""

    source: str
    cells: pd.DataFrame
    label: str
    separator: str = ","


class _Row(NamedTuple):
    """`width` is the number of cells up to the last one that is filled."""

    line: int
    last_line: int
    cells: list[str]
    width: int


def read_table(path: Path, label: str, encoding: str | None = None) -> tuple[Table, list[str]]:
    """Returns the table whose header has the column `label`, and notes on what was left out."""
    text, notes = read_text(path, encoding)
    separator, header = _find_header(path, text, label)
    _check_names(path, header)
    rows: list[_Row] = []
    repeats: list[_Row] = []
    for row in _rows(path, text, separator, header.line):
        # Joining exports repeats the header.
        (repeats if row.cells == header.cells else rows).append(row)
        if len(rows) > MAX_ROWS:
            raise BridgeError(f"{path} has more rows than the limit of {MAX_ROWS:,}. Use a sample.")
    lines, label = text.split("\n"), _matches(label, header.cells)[0]
    notes += _check_joined_lines(path, lines, separator, label, header, rows)
    if any(line.strip(f" \t{separator}") for line in lines[: header.line - 1]):
        notes.append(f"The header is on line {header.line}, and what is above it is left out.")
    if len(repeats) > 1:
        notes.append(
            f"Repeats of the header are left out: {len(repeats) - 1:,}, "
            f"the first on line {repeats[1].line}."
        )
    while rows and _is_footer(rows[-1], rows):
        notes.append(f"Line {rows.pop().line} is a total or a footer, and is left out.")
    if not rows:
        raise BridgeError(f"{path} has a header but no rows: the table is empty.")
    for row in rows:
        if len(row.cells) < header.width or row.width > len(header.cells):
            raise BridgeError(
                f"{path}, line {row.line}: the row has {len(row.cells)} cells, but the header on "
                f"line {header.line} has {header.width}. Give each row a cell for each column, and "
                f"put quotes around a cell that holds {separator!r}."
            )
    cells = pd.DataFrame([row.cells for row in rows], [row.line for row in rows], dtype=object)
    named = {index: name for index, name in enumerate(header.cells) if name}
    for index, unnamed in cells.drop(columns=list(named)).items():
        if any(unnamed):
            notes.append(f"Column {index + 1} has no name, and is left out.")
    cells = cells[list(named)].rename(columns=named)
    return Table(str(path), cells, label, separator), notes


def _rows(path: Path, text: str, separator: str, strict_from: int = 0) -> Iterator[_Row]:
    """Yields the rows that are not blank, from the line `strict_from` on if one is given."""
    line = first = strict_from or 1
    lines = (
        each.rstrip(" \n") + "\n" for each in itertools.islice(io.StringIO(text), first - 1, None)
    )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=bool(strict_from))
    try:
        for cells in reader:
            cells = [" ".join(cell.split()) for cell in cells]
            if any(cells):
                width = max(at for at, cell in enumerate(cells, 1) if cell)
                yield _Row(line, first + reader.line_num - 1, cells, width)
            line = first + reader.line_num
    except csv.Error as error:
        raise BridgeError(
            f"{path}, line {line}: a quote is misplaced or never closed, or a cell is longer than "
            f'the limit ({error}). Inside a quoted cell, write a quote as "".'
        ) from None


def _check_joined_lines(
    path: Path, lines: Sequence[str], separator: str, label: str, header: _Row, rows: Sequence[_Row]
) -> list[str]:
    """Refuses a quoted cell that has swallowed rows, and gives a note on one that may have.

    Two stray quotes are valid CSV. But a real row has its label on one line only, while each
    swallowed line has a cell for every column, and a label or a ditto mark among them.
    """
    at = header.cells.index(label)
    labels = {label, *(row.cells[at] for row in rows if at < len(row.cells))} - {""}
    doubtful = []
    for row in (row for row in (header, *rows) if row.last_line > row.line):
        readings = [
            [cells for cells in _splits(line, separator) if _fits(cells, header)]
            for line in lines[row.line - 1 : row.last_line]
        ]
        with_label = sum(
            any('"' in cells or cells[at].strip('" ') in labels for cells in ways)
            for ways in readings
        )
        if with_label > 1:
            raise BridgeError(
                f"{path}, line {row.line}: a quote opens a cell that ends on line {row.last_line}, "
                "and so swallows lines that are rows of their own. Write out what a ditto mark "
                'stands for. Put quotes around a cell that holds a quote, and write that as "". '
                "If it really is one cell, take out its line breaks."
            )
        if sum(map(bool, readings)) > 1:
            doubtful.append(row)
    return [
        f"Lines {row.line} to {row.last_line} are read as one row, because a quoted cell spans "
        f"them, though they look like several. Such rows: {len(doubtful):,}."
        for row in doubtful[:1]
    ]


def _splits(line: str, separator: str) -> Iterator[list[str]]:
    """A line's cells if every quote is only a character, and if only the unpaired ones are."""
    mark = re.escape(separator)
    quoted = rf'(?<![^{mark}]) *"(?:[^"]|"")*" *(?![^{mark}])'
    for text in (line, re.sub(quoted, lambda cell: cell[0].replace(separator, " "), line)):
        yield [" ".join(cell.split()) for cell in text.split(separator)]


def _fits(cells: Sequence[str], header: _Row) -> bool:
    return len(cells) >= header.width and not any(cells[len(header.cells) :])


def _find_header(path: Path, text: str, label: str) -> tuple[str, _Row]:
    """Not `csv.Sniffer`, which a title or a decimal comma misleads."""
    heads, failure = {}, None
    for separator in _SEPARATORS:
        try:
            head = list(itertools.islice(_rows(path, text, separator), _ROWS_SEARCHED_FOR_HEADER))
        except BridgeError as error:
            failure = failure or error
            continue
        if rows := [row for row in head if sum(map(bool, row.cells)) > 1]:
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
    names = list(filter(None, _first_full_row(heads[ranked[0]], heads[ranked[0]]).cells))
    close = difflib.get_close_matches(label, names, n=1)
    raise BridgeError(
        f"{path} has no column {label!r}. Set --label to one of its columns: "
        + ", ".join(repr(name[:60]) for name in names[:40])
        + (f" and {len(names) - 40} more." if len(names) > 40 else ".")
        + (f" Did you mean {close[0]!r}?" if close else "")
    )


def _regularity(rows: Sequence[_Row]) -> tuple[int, int]:
    lengths = [len(row.cells) for row in rows]
    return lengths.count(usual := statistics.mode(lengths)), usual


def _first_full_row(candidates: Sequence[_Row], rows: Sequence[_Row]) -> _Row:
    """Titles and export details are narrower than the table below them."""
    usual_width = statistics.mode(row.width for row in rows)
    return next((row for row in candidates if row.width >= usual_width), candidates[0])


def _matches(label: str, names: Sequence[str]) -> list[str]:
    """The names that are `label`: as typed if there is one, else in any letter case."""
    if not label:
        return list(filter(None, names))
    wanted = " ".join(unicodedata.normalize("NFC", label).split())
    exact = [name for name in names if name and name == wanted]
    return exact or [name for name in names if name and name.casefold() == wanted.casefold()]


def _check_names(path: Path, header: _Row) -> None:
    if header.width > MAX_COLUMNS:
        raise BridgeError(
            f"{path} has {header.width:,} columns, and the limit is {MAX_COLUMNS}. Remove some."
        )
    name = statistics.mode(filter(None, header.cells))
    if (count := header.cells.count(name)) > 1:
        raise BridgeError(
            f"{path}, line {header.line}: {count} columns are named {name!r}. "
            "Give each duplicate a name of its own."
        )


def _is_footer(row: _Row, rows: Sequence[_Row]) -> bool:
    first = next(filter(None, row.cells))
    # "Total" may also be an ordinary value of its column.
    is_total = _TOTAL.fullmatch(first) and sum(first in other.cells for other in rows) == 1
    return bool(is_total) or len(row.cells) == 1
