"""A CSV file as a data frame with a type for each column."""

import logging
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfx_bridge.data.tables.csv_file import Limits, read_cells
from tfx_bridge.data.tables.number_columns import (
    MARKS,
    Numbers,
    contains,
    numeric_columns,
    without_missing,
)
from tfx_bridge.data.text_file import MAX_LINES
from tfx_bridge.errors import BridgeError

LIMITS = Limits(file_bytes=2**30, rows=MAX_LINES, columns=2_000)

_LIKE_A_NUMBER = r"(?i)^\W*(?:\d|inf|∞)"
_logger = logging.getLogger(__name__)


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Reads a CSV file as people save it, whatever its separator, titles and spelling of numbers.

    Args:
        label: A column that the header has, in any letter case. The frame spells it as given.
        encoding: The file's encoding. By default chardet detects it.
        decimal: "point" or "comma", for a table whose numbers do not show their decimal mark.

    Returns:
        Columns of integers, float64, bool or text. `attrs["notes"]` lists what was left out or
        reinterpreted, and each note is also logged as a warning.
    """
    if decimal not in (None, *MARKS):
        raise BridgeError(f'decimal must be "point" or "comma", not {decimal!r}.')
    if label is not None and not isinstance(label, str):
        raise BridgeError(f"label must be the name of a column, not {label!r}.")
    table, notes = read_cells(Path(path).expanduser(), label, encoding, LIMITS)
    if _starts_with_units(table.cells):
        notes.append(f"Line {table.cells.index[0]} is a row of units, and is left out.")
        table = table._replace(cells=table.cells.iloc[1:])
    numbers = numeric_columns(table, decimal, notes, refuse_words=False)
    columns = {}
    for name, cells in table.cells.items():
        values = _numbers(cells, numbers[name], notes) if name in numbers else _booleans(cells)
        column = _text(cells) if values is None else _with_missing(values, cells, notes)
        columns[label if name == table.label else name] = column
    frame = pd.DataFrame(columns, copy=False)
    frame.index = pd.RangeIndex(len(frame))
    frame.attrs["notes"] = notes
    for note in notes:
        _logger.warning(note)
    return frame


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """Whether the first row has no number, and has text only where numbers follow."""
    for _, column in cells.iloc[:100].items():
        if first := column.iloc[0]:
            below = without_missing(column.iloc[1:])
            if (
                re.match(_LIKE_A_NUMBER, first)
                or below.empty
                or not contains(below, _LIKE_A_NUMBER).all()
            ):
                return False
    return any(cells.iloc[0]) and len(cells.columns) > 1


def _numbers(cells: pd.Series, numbers: Numbers, notes: list[str]) -> pd.Series | None:
    """Integers if no cell is written with a fraction, and None for codes that only text holds."""
    values, mark, unit = numbers
    cells = cells if len(cells) == len(values) else cells.loc[values.index]
    if unit:
        example = f"{cells.iloc[0]!r} is read as {values.iloc[0]:.15g}"
        notes.append(f"Column {cells.name!r} holds numbers in {unit!r}: {example}.")
    if not (np.isfinite(values) & (values == np.rint(values))).all():
        return values
    text = pa.array(cells)
    has_zero = pc.and_(pc.starts_with(text, "0"), pc.not_equal(text, "0"))
    unusual = cells[~np.asarray(pc.and_not(pc.ascii_is_decimal(text), has_zero))]
    if contains(unusual, rf"[{MARKS[mark][0]}%]|\d[eE][-+]?\d").any():
        return values
    if contains(unusual, r"^0\d").any():
        return None
    if values.abs().max() < 2**53:
        return values.astype("int64")
    exact = (int(re.sub(r"\D", "", cell)) for cell in cells.to_numpy())
    try:
        signed = [-each if value < 0 else each for each, value in zip(exact, values, strict=True)]
        return pd.Series(np.array(signed, "int64"), values.index)
    except OverflowError:
        notes.append(f"Column {cells.name!r} is read as text: its numbers do not fit in 64 bits.")
        return None


def _booleans(cells: pd.Series) -> pd.Series | None:
    present = without_missing(cells)
    for part in (present.iloc[:100], present):
        if part.empty or not contains(part, "^(?i:true|false)$").all():
            return None
    return pd.Series(contains(present, "^[tT]"), present.index)


def _text(cells: pd.Series) -> pd.Series:
    is_empty = (cells == "").to_numpy(bool)
    if is_empty.all():
        return pd.Series(np.nan, cells.index)
    # Equal cells share one string, which only costs time in a column of ids.
    text = pa.array(cells).to_pandas(deduplicate_objects=not cells.iloc[:1000].is_unique)
    return pd.Series(np.where(is_empty, None, text), cells.index, object)


def _with_missing(values: pd.Series, cells: pd.Series, notes: list[str]) -> pd.Series:
    if len(values) == len(cells):
        return values
    marked = cells[~cells.index.isin(values.index) & (cells != "")]
    if len(marked):
        notes.append(
            f"In column {cells.name!r}, cells like {marked.iloc[0]!r} are read as missing: "
            f"{len(marked):,}, the first on line {marked.index[0]}."
        )
    nullable = {"i": "Int64", "b": "boolean", "f": "float64"}[values.dtype.kind]
    return values.astype(nullable).reindex(cells.index)
