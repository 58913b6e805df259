"""The stored features of some rows, as they are, whatever a schema or a model makes of them."""

import collections
import contextlib
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.search.bins import Bins
from tfx_bridge.evaluation.search.profiles import NumberProfile, Profile, TextProfile
from tfx_bridge.examples.columns import Column, is_time
from tfx_bridge.examples.rows import Records, Rows
from tfx_bridge.examples.table_rows import TableRows

_MOST_KEYS = 2**12


def columns_of(rows: Rows) -> Mapping[str, Column | None]:
    """None stands for a feature that is text in some records and a number in others."""
    if not isinstance(rows, Records):
        assert isinstance(rows, TableRows)
        return rows.columns
    try:
        batch = rows.format.to_arrow(rows.records)
    except RuntimeError:
        # The decoder gives up on all features if one has two types.
        return _one_by_one(rows)
    return TableRows(pa.Table.from_batches([batch]), rows.origins).columns


def profile_of(column: Column | None, times_are_text: bool, earlier: Profile = None) -> Profile:
    if column is None or column.lengths.max(initial=0) > 1:
        return None
    with contextlib.suppress(BridgeError):
        if column.dtype == "string" or (times_are_text and is_time(column.array.type)):
            codes, distinct = column.coded()
            return TextProfile.of(distinct, np.bincount(codes, minlength=len(distinct)))
        return NumberProfile.of(column.numbers(column.dtype), _MOST_KEYS, earlier)
    return None


def codes_of(features: Sequence[Bins], rows: Rows) -> np.ndarray:
    """Returns `[features, rows]`."""
    codes = np.zeros((len(features), len(rows)), np.uint8)
    columns = columns_of(rows)
    for own, bins in zip(codes, features, strict=True):
        if (column := columns.get(bins.name)) and (present := len(column.values)):
            own[slice(None) if present == len(rows) else column.lengths > 0] = bins.codes(column)
    return codes


def _one_by_one(rows: Records) -> dict[str, Column | None]:
    lists: dict[str, list] = collections.defaultdict(lambda: [None] * len(rows))
    for at, record in enumerate(rows.records):
        for name, feature in rows.format.row(record).items():
            if feature.values:
                kind = np.float32 if feature.dtype == "float32" else lambda value: value
                lists[name][at] = list(map(kind, feature.values))
    columns: dict[str, Column | None] = dict.fromkeys(lists)
    for name, values in lists.items():
        with contextlib.suppress(pa.ArrowException):
            columns[name] = Column(name, pa.array(values))
    return columns
