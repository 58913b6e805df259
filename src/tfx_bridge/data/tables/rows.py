"""Splits lines into cells: the plain ones in bulk with pyarrow, and the others with `csv`."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfx_bridge.errors import BridgeError

_LINE_END = pa.scalar(b"\n", pa.large_binary())


class Row(NamedTuple):
    """Lines count from 1. `width` is the number of cells up to the last one that is filled."""

    line: int
    last_line: int
    cells: list[str]
    width: int


def read_rows(
    path: Path, lines: Sequence[str], separator: str, starts: Iterable[int], *, strict: bool
) -> Iterator[Row]:
    """Yields the rows that start on the lines `starts` and are not blank."""
    last_line = 0
    for line in starts:
        if line <= last_line or not lines[line - 1]:
            continue
        rest = (lines[at].rstrip(" ") + "\n" for at in range(line - 1, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise BridgeError(
                f"{path}, line {line}: a quote is misplaced or never closed, or a cell is longer "
                f'than the limit ({error}). Inside a quoted cell, write a quote as "".'
            ) from None
        last_line = line + reader.line_num - 1
        if any(cells):
            yield Row(line, last_line, cells, max(at for at, cell in enumerate(cells, 1) if cell))


def are_plain(lines: pa.Array, separator: str, length: int) -> np.ndarray:
    """Which lines are `length` whole cells, and so mean the same to pyarrow as to `csv`."""
    mark = re.escape(separator)
    row = mark.join([f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'] * length)
    sizes = np.asarray(pc.binary_length(lines))
    is_whole = np.asarray(pc.match_substring_regex(lines, f"^{row}$"))
    return is_whole & (sizes > 0) & (sizes <= csv.field_size_limit())


def split_plain(lines: pa.Array, separator: str, schema: pa.Schema) -> pa.Table:
    if not len(lines):
        return schema.empty_table()
    text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _LINE_END)[0]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(text.as_buffer()),
        pyarrow.csv.ReadOptions(column_names=schema.names),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
    )
    return pa.table([pc.utf8_trim_whitespace(column) for column in cells.columns], schema=schema)
