"""Decides which columns of a table hold numbers, and whether their commas are decimal marks.

A cell is converted only once it matches a pattern: by itself pandas would read 1,2,3 as 123.
A column's *readings* are the value of each cell under each decimal mark, or NaN if it has none.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfx_bridge.data.tables.csv_file import Table
from tfx_bridge.data.tables.header import single_spaced
from tfx_bridge.threads import in_threads

# What stands for no value among numbers, as `n/a` and `#DIV/0!` do.
MISSING = "(?i:|[-.?\u2013\u2014]|n/?a|nan|null|none|#[a-z/0]+[!?]?)"
MARKS = {"point": (".", ","), "comma": (",", ".")}  # The decimal mark, then the thousands mark.

# A column with this few values, such as 0, 1, 2 and "3+", is a list of categories.
_FEW_VALUES = 20
_CURRENCIES = "$€£¥"
# A currency sign anywhere, or a short word after the number.
_UNIT = rf" ?([{_CURRENCIES}]) ?|(?<=\d) ?((?:[^\W\d_]|[°/]){{1,8}})$"
_PLAIN_FORMS = {0x2212: "-", **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}}
# Names, dates, hashes and addresses, which no closer look would make numbers of.
_SURELY_TEXT = r"(?i)^[^\PLi]|^i.*[^fy]$|\d[-:/a-df-z]+\d|[a-z] [a-z]|\de\d+[a-z]\d"


class Numbers(NamedTuple):
    """`values` has the lines that are not missing. `unit` is what most cells had, if anything."""

    values: pd.Series
    mark: str
    unit: str


def numeric_columns(
    table: Table, decimal: str | None, notes: list[str], *, refuse_words: bool
) -> dict[str, Numbers]:
    """Returns the columns that hold numbers.

    Args:
        decimal: "point" or "comma". By default the table's own numbers must show which it is.
        notes: Gets a line for each column that has numbers but is read as text, and for each
            in which only some numbers have a currency or percent sign.
        refuse_words: Whether a few words among many numbers are an error, and not only a note.
    """
    columns, units = {}, {}
    present = in_threads(without_missing, [cells for _, cells in table.cells.items()])
    in_bulk = in_threads(_plain_readings, present)
    for name, cells, plain in zip(table.cells, present, in_bulk, strict=True):
        if plain is not None:
            columns[name] = plain
        elif contains(cells, _SURELY_TEXT).sum() < len(cells) / 2:
            distinct, unit = _readings(cells.drop_duplicates())
            readings = distinct.reindex(cells.astype(object)).set_axis(cells.index)
            words = cells[readings.isna().all(axis=1)]
            if words.empty:
                columns[name], units[name] = readings, unit
                notes += _note_on_signs(name, distinct, unit)
            elif refuse_words and len(words) <= len(cells) / 10 and len(distinct) > _FEW_VALUES:
                raise table.error(name, words.index[0], _why_no_number(words.iloc[0], unit))
            elif len(words) < len(cells) / 2:
                example = words.iloc[0][:60]
                notes.append(f"Column {name!r} is read as text, because of cells like {example!r}.")
    shown = {name: _shown_mark(readings) for name, readings in columns.items()}
    numbers = {}
    for name, readings in columns.items():
        mark = decimal or shown[name] or _likely_mark(table, name, readings, set(shown.values()))
        for line in readings.index[readings[mark].isna()][:1]:
            problem = f"does not fit the column's decimal {mark}. Write all its numbers one way."
            raise table.error(name, line, problem)
        numbers[name] = Numbers(readings[mark], mark, units.get(name, ""))
    return numbers


def without_missing(cells: pd.Series) -> pd.Series:
    text = pa.array(cells)
    # The pattern is slow, and only short cells and spreadsheet errors can match it.
    may_be = pc.or_(pc.less(pc.binary_length(text), 5), pc.starts_with(text, "#"))
    is_missing = np.array(pc.and_not(may_be, pc.ascii_is_decimal(text)), dtype=bool)
    is_missing[is_missing] = contains(cells[is_missing], f"^{MISSING}$")
    return cells[~is_missing] if is_missing.any() else cells


def contains(cells: pd.Series, pattern: str) -> np.ndarray:
    """Like `str.contains`, but with pyarrow's speed and syntax in every version of pandas."""
    return np.asarray(pc.match_substring_regex(pa.array(cells), pattern), dtype=bool)


def _unsigned(decimal: str, thousands: str) -> str:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d+)"
    return rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


def _plain_readings(cells: pd.Series) -> pd.DataFrame | None:
    """The readings, in bulk, if all cells are bare numbers under one mark.

    A mark is given up at its first misfit, since only that one is ever named.
    """
    if cells.empty:
        return None
    text, readings = pa.array(cells), {}
    if pc.all(pc.ascii_is_decimal(text)).as_py():
        values = np.asarray(text.cast(pa.float64()))
        return pd.DataFrame(dict.fromkeys(MARKS, values), cells.index, copy=False)
    for mark, (decimal, thousands) in MARKS.items():
        pattern = f"^-?(?:{_unsigned(decimal, thousands)}|inf)$"
        fits = contains(cells.iloc[:100], pattern)  # Enough to rule out most columns and marks.
        fits = contains(cells, pattern) if fits.all() else fits
        digits = pc.replace_substring(text if fits.all() else text[: fits.argmin()], thousands, "")
        digits = digits if decimal == "." else pc.replace_substring(digits, decimal, ".")
        readings[mark] = np.full(len(cells), np.nan)
        readings[mark][: len(digits)] = np.asarray(digits.cast(pa.float64()))
    frame = pd.DataFrame(readings, cells.index, copy=False)
    return frame if frame.iloc[-1].notna().any() else None


def _readings(cells: pd.Series) -> tuple[pd.DataFrame, str]:
    """The readings of distinct cells, by cell, and the column's unit.

    The unit is what most cells have. A cell in any other unit, or in none, has no value: beside
    69k, 900 is neither 900 nor surely 0.9.
    """
    text = pd.Series({cell: single_spaced(cell) for cell in cells.to_numpy()}, dtype=object)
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


def _numbers(text: pd.Series) -> pd.DataFrame:
    plain = text.str.replace(r"^\((.+)\)$|^(.+)-$", r"\1\2", regex=True)
    divisor = (1 - 2 * (plain != text)) * (1 + 99 * plain.str.endswith("%"))
    plain, readings = plain.str.replace(r" *%$", "", regex=True), {}
    for mark, (decimal, thousands) in MARKS.items():
        thousands += " '\u2019"
        fits = plain.str.fullmatch(f"[+-]?{_unsigned(decimal, thousands)}")
        digits = plain.str.translate(str.maketrans(decimal, ".", thousands))
        readings[mark] = digits.where(fits).astype(float) / divisor
    infinite = text[text.str.fullmatch(r"(?i)[+-]?(?:inf|infinity|∞)")].str.replace("∞", "inf")
    return pd.DataFrame(readings).fillna(dict.fromkeys(MARKS, infinite.astype(float)))


def _why_no_number(cell: str, unit: str) -> str:
    kind = "a number without a unit" if re.search(rf"{_UNIT}|\d ?%$", cell) else "a number"
    kind = f"a number in {unit!r}" if unit else kind
    return f"is not {kind}, unlike the rest of its column. Correct or empty the cell."


def _note_on_signs(name: str, readings: pd.DataFrame, unit: str) -> list[str]:
    cells = readings.index[~(readings == 0).any(axis=1)]
    has_sign = cells.str.contains(unit or "%", regex=False)
    if has_sign.all() or not has_sign.any():
        return []
    meaning = "in the same currency" if unit not in ("", "%") else "as a share of 1"
    return [f"In column {name!r}, {cells[~has_sign][0]!r} has no sign, and is read {meaning}."]


def _shown_mark(readings: pd.DataFrame) -> str | None:
    """The mark that fits the most cells, unless both fit them all."""
    counts = readings.count()
    return str(counts.idxmax()) if counts.min() < len(readings) else None


def _likely_mark(table: Table, name: str, readings: pd.DataFrame, shown: set[str | None]) -> str:
    """The mark for a column that shows none: the one that the rest of the table shows."""
    if len(marks := list(filter(None, shown))) == 1:
        return marks[0]
    # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
    has_semicolons = table.separator == ";"
    has_comma = contains(table.cells[name].loc[readings.index], ",")
    if has_semicolons and has_comma.all():
        return "comma"
    doubtful = readings[(readings.point != readings.comma) & (has_comma | has_semicolons)]
    for line, point, comma in doubtful.itertuples():
        problem = f"is ambiguous: it is {point:g} with a decimal point, and {comma:g} with a "
        fix = "decimal comma. Add --decimal point or --decimal comma (decimal= in Python)."
        raise table.error(name, line, problem + fix)
    return "point"
