"""The cells of the table in a CSV file, without the titles, repeats and totals around them."""

import functools
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfx_bridge.data.tables.header import find_header, matches, single_spaced
from tfx_bridge.data.tables.rows import Row, are_plain, read_rows, split_plain
from tfx_bridge.data.text_file import read_lines
from tfx_bridge.errors import BridgeError

_MAX_FOOTERS = 100
_TOTAL = re.compile(r"(grand\s+)?totals?:?|sum:?", re.IGNORECASE)


class Limits(NamedTuple):
    file_bytes: int
    rows: int
    columns: int


class Table(NamedTuple):
    """`cells` holds text, and its index is each row's line in the file."""

    source: str
    cells: pd.DataFrame
    label: str
    separator: str = ","

    def error(self, name: str, line: int, problem: str) -> BridgeError:
        cell = self.cells[name].loc[line][:60]
        return BridgeError(f"{self.source}, line {line}, column {name!r}: {cell!r} {problem}")


def read_cells(
    path: Path, label: str | None, encoding: str | None, limits: Limits
) -> tuple[Table, list[str]]:
    """Returns the table whose header has the column `label`, and notes on what was left out."""
    lines, notes = read_lines(path, encoding, limits.file_bytes)
    separator, header = find_header(path, lines, label)
    names = _names(path, header, limits.columns)
    label_at = header.cells.index(matches(label, header.cells)[0]) if label else None
    cells, rows = _body(path, lines, separator, header, limits.rows)
    labels = {} if label_at is None else {label_at: set(cells[label_at].unique()) - {""}}
    notes += _check_joined_lines(path, lines, separator, labels, header, rows)
    if any(line.strip(f" \t{separator}") for line in lines[: header.line - 1]):
        notes.append(f"The header is on line {header.line}, and what is above it is left out.")
    cells = _without_footers(_without_repeats(cells, header, notes), header, rows, notes)
    if cells.empty:
        raise BridgeError(f"{path} has a header but no rows: the table is empty.")
    unnamed = {at for at in cells if at not in names and (cells[at] != "").any()}
    for row in rows:
        if row.line <= cells.index[-1]:
            _check_length(path, separator, header, row)
            unnamed.update(at for at in range(header.width, row.width) if row.cells[at])
    notes += [f"Column {at + 1} has no name, and is left out." for at in sorted(unnamed)]
    cells = cells[list(names)].rename(columns=names)
    return Table(str(path), cells, "" if label_at is None else names[label_at], separator), notes


def _names(path: Path, header: Row, max_columns: int) -> dict[int, str]:
    if header.width > max_columns:
        raise BridgeError(
            f"{path} has {header.width:,} columns, and the limit is {max_columns:,}. Remove some."
        )
    names = {at: single_spaced(cell) for at, cell in enumerate(header.cells) if cell}
    name = statistics.mode(names.values())
    if (count := list(names.values()).count(name)) > 1:
        raise BridgeError(
            f"{path}, line {header.line}: {count} columns are named {name!r}. "
            "Give each duplicate a name of its own."
        )
    return names


def _body(
    path: Path, lines: Sequence[str], separator: str, header: Row, max_rows: int
) -> tuple[pd.DataFrame, list[Row]]:
    """The cells from the header on, cut or padded to one length, and the rows that `csv` split."""
    data = pa.array(lines, pa.large_binary())
    # A spreadsheet may pad every line with thousands of empty cells.
    length = min(len(header.cells), header.width + 20)
    plain = are_plain(data, separator, length)
    plain[: header.line] = False
    starts = map(int, np.flatnonzero(~plain)[header.line - 1 :] + 1)
    rows = []
    for row in itertools.islice(
        read_rows(path, lines, separator, starts, strict=True), max_rows + 2
    ):
        rows.append(row)
        plain[row.line : row.last_line] = False  # These are inside a quoted cell.
        if len(rows) > _MAX_FOOTERS:
            _check_length(path, separator, header, rows[-_MAX_FOOTERS - 1])
    schema = pa.schema((str(at), pa.string()) for at in range(length))
    columns = itertools.zip_longest(*(row.cells for row in rows), fillvalue="")
    careful = pa.table(list(itertools.islice(columns, length)), schema=schema)
    both = pa.concat_tables([careful, split_plain(pc.filter(data, plain), separator, schema)])
    cells = both.combine_chunks().to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    cells.columns = range(length)
    cells.index = np.concatenate([[row.line for row in rows], np.flatnonzero(plain) + 1])
    is_blank = _rows_equal(cells, [""] * length)
    is_blank[: len(rows)] = False
    cells = (cells[~is_blank] if is_blank.any() else cells).sort_index(kind="stable")
    if len(cells) - 1 > max_rows:
        raise BridgeError(f"{path} has more rows than the limit of {max_rows:,}. Use a sample.")
    return cells, rows


def _check_length(path: Path, separator: str, header: Row, row: Row) -> None:
    if not _fits(row.cells, header):
        raise BridgeError(
            f"{path}, line {row.line}: the row has {len(row.cells)} cells, but the header on "
            f"line {header.line} has {header.width}. Give each row a cell for each column, and "
            f"put quotes around a cell that holds {separator!r}."
        )


def _rows_equal(cells: pd.DataFrame, row: Sequence[str]) -> np.ndarray:
    equal = (pc.equal(pa.array(column), row[at]) for at, column in cells.items())
    return np.array(functools.reduce(pc.and_, equal))


def _without_repeats(cells: pd.DataFrame, header: Row, notes: list[str]) -> pd.DataFrame:
    """Leaves out the header, and the repeats of it that joining exports makes."""
    cells = cells.iloc[1:]
    repeats = cells.index[_rows_equal(cells, header.cells)]
    if repeats.empty:
        return cells
    notes.append(
        f"Repeats of the header are left out: {len(repeats):,}, the first on line {repeats[0]}."
    )
    return cells.drop(repeats)


def _without_footers(
    cells: pd.DataFrame, header: Row, rows: Sequence[Row], notes: list[str]
) -> pd.DataFrame:
    as_written = {row.line: row.cells for row in rows}
    for line in cells.index[::-1][:_MAX_FOOTERS]:
        last, above = as_written.get(line) or list(cells.iloc[-1]), cells.iloc[:-1]
        first = next(filter(None, last))
        # "Total" may also be an ordinary value of its column.
        is_total = _TOTAL.fullmatch(first) and not (above == first).any(axis=None)
        if header.width == 1 or not (is_total or len(last) == 1):
            break
        notes.append(f"Line {line} is a total or a footer, and is left out.")
        cells = above
    return cells


def _check_joined_lines(
    path: Path,
    lines: Sequence[str],
    separator: str,
    labels: dict[int, set[str]],
    header: Row,
    rows: Sequence[Row],
) -> list[str]:
    """Refuses a quoted cell that has swallowed rows, and gives a note on one that may have.

    Two stray quotes are valid CSV. But a real row has its label on one line only, while each
    swallowed line has a cell for every column, and a label or a ditto mark among them.
    """

    def is_row(cells: Sequence[str]) -> bool:
        return '"' in cells or any(cells[at].strip('" ') in labels[at] for at in labels)

    doubtful = []
    for row in (row for row in rows if row.last_line > row.line):
        readings = [
            [cells for cells in _splits(line, separator) if _fits(cells, header)]
            for line in lines[row.line - 1 : row.last_line]
        ]
        if sum(any(map(is_row, ways)) for ways in readings) > 1:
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
        yield [cell.strip() for cell in text.split(separator)]


def _fits(cells: Sequence[str], header: Row) -> bool:
    return len(cells) >= header.width and not any(cells[len(header.cells) :])
