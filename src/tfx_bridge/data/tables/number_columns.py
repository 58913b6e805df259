"""Decides which columns of a table hold numbers, and whether their commas are decimal marks.

pandas converts them, but only once they match a pattern: by itself it would read 1,2,3 as 123.
"""

import re

import pandas as pd

from tfx_bridge.data.tables.csv_file import Table
from tfx_bridge.errors import BridgeError

# What stands for no value among numbers, as `n/a` and `#DIV/0!` do.
MISSING = re.compile(r"(?i)|[-.?\u2013\u2014]|n/?a|nan|null|none|#[a-z/0]+[!?]?")

_MARKS = {"point": (".", ","), "comma": (",", ".")}  # The decimal mark, then the thousands mark.
_LARGEST_FLOAT32 = 3.4e38
# A column with this few values, such as 0, 1, 2 and "3+", is a list of categories.
_FEW_VALUES = 20
_CURRENCIES = "$€£¥"
# A currency sign anywhere, or a short word after the number.
_UNIT = rf" ?([{_CURRENCIES}]) ?|(?<=\d) ?((?:[^\W\d_]|[°/]){{1,8}})$"
_PLAIN_FORMS = {0x2212: "-", **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}}


def numeric_columns(table: Table, decimal: str | None, notes: list[str]) -> dict[str, pd.Series]:
    """Returns the feature columns that hold numbers, with NaN for a missing value.

    Args:
        decimal: "point" or "comma". By default the table's own numbers must show which it is.
        notes: Gets a line for each column that has numbers but is read as text, and for each
            in which only some numbers have a currency or percent sign.
    """
    columns = {}
    for name, cells in table.cells.drop(columns=table.label).items():
        cells = cells[~cells.str.fullmatch(MISSING)]
        readings, unit = _readings(cells.drop_duplicates())
        words = cells[cells.isin(readings.index[readings.isna().all(axis=1)])]
        if words.empty and not cells.empty:
            columns[name] = readings
            notes += _note_on_signs(name, readings, unit)
        elif len(words) <= len(cells) / 10 and len(readings) > _FEW_VALUES:
            kind = f"a number in {unit!r}" if unit else "a number"
            kind = "a number without a unit" if not unit and _has_unit(words.iloc[0]) else kind
            problem = f"is not {kind}, unlike the rest of its column. Correct or empty the cell."
            raise _error(table, name, words.iloc[0], problem)
        elif len(words) < len(cells) / 2:
            notes.append(
                f"Column {name!r} is read as text, because of cells like {words.iloc[0][:60]!r}."
            )
    shown = {each.count().idxmax() for each in columns.values() if each.isna().any(axis=None)}
    return {
        name: _values(table, name, readings[decimal or _decimal_mark(table, name, readings, shown)])
        for name, readings in columns.items()
    }


def _readings(cells: pd.Series) -> tuple[pd.DataFrame, str]:
    """Each distinct cell's value under each decimal mark, or NaN, and the column's unit.

    The unit is what most cells have. A cell in any other unit, or in none, has no value: beside
    69k, 900 is neither 900 nor surely 0.9.
    """
    text = pd.Series(cells.to_numpy(), cells.to_numpy(), dtype=object)
    units = text.str.extract(_UNIT).fillna("").sum(axis=1)
    units = units.mask(text.str.translate(_PLAIN_FORMS).str.contains("%", regex=False), "%")
    unit = next(iter(units.value_counts().loc[lambda counts: counts > len(text) / 2].index), "")
    text = text.mask(units == unit, text.str.replace(_UNIT, "", n=1, regex=True))
    values = _numbers(text.str.translate(_PLAIN_FORMS))
    is_bare = units == ""
    if unit in ("", "%"):
        # 0.5 beside 45% is a share, but 50 may be a percentage that lacks its sign.
        is_mixed = (values[is_bare] > 1).all(axis=1).any() and (units == "%").any()
        is_odd = (units != unit) & is_mixed
    else:
        is_odd = (units != unit) & ~(is_bare & (unit in _CURRENCIES))
    # Zero is zero in every unit.
    return values.mask(is_odd & ~(is_bare & (values == 0).any(axis=1)), axis=0), unit


def _has_unit(cell: str) -> bool:
    return bool(re.search(rf"{_UNIT}|\d ?%$", cell))


def _note_on_signs(name: str, readings: pd.DataFrame, unit: str) -> list[str]:
    cells = readings.index[~(readings == 0).any(axis=1)]
    has_sign = cells.str.contains(unit if unit not in ("", "%") else "%", regex=False)
    if has_sign.all() or not has_sign.any():
        return []
    meaning = "in the same currency" if unit not in ("", "%") else "as a share of 1"
    return [f"In column {name!r}, {cells[~has_sign][0]!r} has no sign, and is read {meaning}."]


def _numbers(text: pd.Series) -> pd.DataFrame:
    plain = text.str.replace(r"^\((.+)\)$|^(.+)-$", r"\1\2", regex=True)
    divisor = (1 - 2 * (plain != text)) * (1 + 99 * plain.str.endswith("%"))
    plain, readings = plain.str.replace(r" *%$", "", regex=True), {}
    for mark, (decimal, thousands) in _MARKS.items():
        group, fraction = f"[{thousands} '\u2019]", rf"[{decimal}]\d"
        whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)"
        fits = plain.str.fullmatch(
            rf"[+-]?(?:{whole}(?:{fraction}*)?|{fraction}+)(?:[eE][+-]?\d+)?"
        )
        digits = plain.str.replace(group, "", regex=True).str.replace(",", ".", regex=False)
        readings[mark] = digits.where(fits).astype(float) / divisor
    is_infinite = text.str.fullmatch(r"(?i)[+-]?(?:inf|infinity|∞)")
    return pd.DataFrame(readings).mask(is_infinite, float("inf"), axis=0)


def _decimal_mark(table: Table, name: str, readings: pd.DataFrame, shown_in_table: set[str]) -> str:
    """The mark that the column itself shows, else the one that the rest of the table shows."""
    if readings.isna().any(axis=None):
        return str(readings.count().idxmax())
    if len(shown_in_table) == 1:
        return next(iter(shown_in_table))
    # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
    has_semicolons = table.separator == ";"
    if has_semicolons and all("," in cell for cell in readings.index):
        return "comma"
    for cell, point, comma in readings.itertuples():
        if point != comma and ("," in cell or has_semicolons):
            problem = f"is ambiguous: it is {point:g} with a decimal point, and {comma:g} with a "
            fix = "decimal comma. Add --decimal point or --decimal comma."
            raise _error(table, name, cell, problem + fix)
    return "point"


def _values(table: Table, name: str, values: pd.Series) -> pd.Series:
    for cell, value in values[~(values.abs() <= _LARGEST_FLOAT32)].items():
        misfit = f"does not fit the column's decimal {values.name}. Write all its numbers one way."
        too_large = "is infinite or too large. Correct or empty the cell."
        raise _error(table, name, cell, misfit if pd.isna(value) else too_large)
    return table.cells[name].map(values)


def _error(table: Table, name: str, cell: str, problem: str) -> BridgeError:
    line = (table.cells[name] == cell).idxmax()
    return BridgeError(f"{table.source}, line {line}, column {name!r}: {cell[:60]!r} {problem}")
