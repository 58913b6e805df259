"""Decides which columns of a table hold numbers, and whether their commas are decimal marks."""

import collections
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from tfx_bridge.errors import BridgeError
from tfx_bridge.pipelines.readers.table import Table

DECIMAL_MARKS = ("point", "comma")

_LARGEST_FLOAT32 = 3.4e38
# A column with this few values, such as 0, 1, 2 and "3+", is a list of categories.
_FEW_VALUES = 20
_MISSING = re.compile(r"|[-.?\u2013\u2014]|n/?a|nan|null|none|#[a-z/0]+[!?]?", re.IGNORECASE)
# A currency sign anywhere, or a short word after the number.
_UNIT = re.compile(r" ?([$€£¥]) ?|(?<=\d) ?((?:[^\W\d_]|[°/]){1,8})$")
_PLAIN_FORMS = {0x2212: "-", **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}}
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_INFINITY = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+"
    fraction = rf"[{decimal}]\d"
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:{fraction}*)?|{fraction}+)(?:[eE][+-]?\d+)?")


_WITH_POINT = _number_pattern(".", ",")
_WITH_COMMA = _number_pattern(",", ".")


class _Readings(NamedTuple):
    """A cell's value under each decimal mark, or None where it cannot be read so."""

    point: float | None
    comma: float | None


@dataclass(frozen=True)
class _Column:
    table: Table
    name: str
    readings: dict[str, _Readings]

    def cells_only_with(self, mark: str) -> list[str]:
        return [
            cell
            for cell, readings in self.readings.items()
            if None in readings and getattr(readings, mark) is not None
        ]

    def error(self, cell: str, problem: str) -> BridgeError:
        line = self.table.lines[self.table.columns[self.name].index(cell)]
        return BridgeError(
            f"{self.table.source}, line {line}, column {self.name!r}: {cell[:60]!r} {problem}"
        )


def is_missing(cell: str) -> bool:
    """Whether a cell among numbers stands for no value, as `n/a` and `#DIV/0!` do."""
    return bool(_MISSING.fullmatch(cell))


def numeric_columns(
    table: Table, decimal: str | None, notes: list[str]
) -> dict[str, list[float | None]]:
    """Returns the feature columns that hold numbers, with None for a missing value.

    Args:
        table: The cells, as text.
        decimal: "point" or "comma". By default the table's own numbers must show which it is.
        notes: Gets a line for each column that has numbers but is read as text.

    Raises:
        BridgeError: for a stray word among numbers, or a number that can be read in two ways.
    """
    names = [name for name in table.columns if name != table.label]
    columns = [column for name in names if (column := _as_numbers(table, name, notes))]
    shown = {mark for mark in DECIMAL_MARKS if any(c.cells_only_with(mark) for c in columns)}
    return {
        column.name: _values(column, decimal or _decimal_mark(column, shown)) for column in columns
    }


def _as_numbers(table: Table, name: str, notes: list[str]) -> _Column | None:
    cells = [cell for cell in table.columns[name] if not is_missing(cell)]
    bare = _without_common_unit(dict.fromkeys(cells))
    column = _Column(table, name, {cell: _read(text) for cell, text in bare.items()})
    words = [cell for cell in cells if column.readings[cell] == (None, None)]
    if not words:
        return column if cells else None
    if len(words) <= len(cells) / 10 and len(column.readings) > _FEW_VALUES:
        raise column.error(
            words[0], "is not a number, unlike the rest of its column. Correct or empty the cell."
        )
    if len(words) < len(cells) / 2:
        notes.append(f"Column {name!r} is read as text, because of cells like {words[0][:60]!r}.")
    return None


def _without_common_unit(cells: Collection[str]) -> dict[str, str]:
    """Maps "12 kg" to "12", if most cells have that unit. Another unit makes a cell a word."""
    units = {cell: match[1] or match[2] for cell in cells if (match := _UNIT.search(cell))}
    for unit, count in collections.Counter(units.values()).most_common(1):
        if count > len(cells) / 2:
            return {
                cell: _UNIT.sub("", cell, 1) if units.get(cell) == unit else cell for cell in cells
            }
    return {cell: cell for cell in cells}


def _read(cell: str) -> _Readings:
    cell = cell.translate(_PLAIN_FORMS)
    if _INFINITY.fullmatch(cell):
        return _Readings(float("inf"), float("inf"))
    divisor = 1
    if negative := _NEGATIVE.fullmatch(cell):
        cell, divisor = negative[1] or negative[2], -1
    if cell.endswith("%"):
        cell, divisor = cell[:-1].rstrip(), divisor * 100
    point = comma = None
    if _WITH_POINT.fullmatch(cell):
        point = float(re.sub("[, '\u2019]", "", cell)) / divisor
    if _WITH_COMMA.fullmatch(cell):
        comma = float(re.sub("[. '\u2019]", "", cell).replace(",", ".")) / divisor
    return _Readings(point, comma)


def _decimal_mark(column: _Column, shown_in_table: set[str]) -> str:
    """The mark that the column itself shows, else the one that the rest of the table shows."""
    if shown := [mark for mark in DECIMAL_MARKS if column.cells_only_with(mark)]:
        return max(shown, key=lambda mark: len(column.cells_only_with(mark)))
    if len(shown_in_table) == 1:
        return next(iter(shown_in_table))
    # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
    has_semicolons = column.table.separator == ";"
    if has_semicolons and all("," in cell for cell in column.readings):
        return "comma"
    for cell, (point, comma) in column.readings.items():
        if point != comma and ("," in cell or has_semicolons):
            raise column.error(
                cell,
                f"is ambiguous: it is {point:g} with a decimal point, and {comma:g} with a decimal "
                "comma. Add --decimal point or --decimal comma.",
            )
    return "point"


def _values(column: _Column, mark: str) -> list[float | None]:
    values = {cell: getattr(readings, mark) for cell, readings in column.readings.items()}
    for cell, value in values.items():
        if value is None:
            raise column.error(
                cell, f"does not fit the column's decimal {mark}. Write all its numbers one way."
            )
        if abs(value) > _LARGEST_FLOAT32:
            raise column.error(cell, "is infinite or too large. Correct or empty the cell.")
    return [values.get(cell) for cell in column.table.columns[column.name]]
