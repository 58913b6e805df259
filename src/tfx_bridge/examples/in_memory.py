"""Data frames and Arrow tables as a format of examples."""

import collections
import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Mapping

import pandas as pd
import pyarrow as pa

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.columns import dtype_of, flat_columns
from tfx_bridge.examples.table_rows import TableRows
from tfx_bridge.examples.tables import Declared, Part, TableFormat, declared, holding


@dataclasses.dataclass(frozen=True, eq=False)
class InMemory(TableFormat):
    """Tables, by the names that stand for their files. A model is shown a frame's own cells."""

    by_name: Mapping[str, pa.Table]
    frames: Mapping[str, pd.DataFrame]

    @staticmethod
    def of(given: Mapping[str, pd.DataFrame | pa.Table]) -> "InMemory":
        frames = {name: each for name, each in given.items() if isinstance(each, pd.DataFrame)}
        tables = {**given, **{name: _as_table(each) for name, each in frames.items()}}
        for table in tables.values():
            for name, count in collections.Counter(table.column_names).most_common(1):
                if count > 1:
                    raise BridgeError(f"{count} columns are named {name!r}. Rename or drop one.")
        return InMemory(tables, frames)

    def exists(self, path: str) -> bool:
        return path in self.by_name

    def columns(self, path: str) -> dict[str, Declared]:
        table = self.by_name[path]
        return declared(table, {name for name, each in flat_columns(table) if not each.null_count})

    def parts(self, path: str) -> list[Part]:
        return [Part(0, rows)] if (rows := self.by_name[path].num_rows) else []

    def tables(self, path: str, part: Part, names: Collection[str] | None) -> Iterator[pa.Table]:
        table = self.by_name[path]
        yield table.select(holding(names, table.column_names))

    def rows(
        self, path: str, part: Part, names: Collection[str] | None, file_origin: int = 0
    ) -> Iterator[TableRows]:
        for rows in super().rows(path, part, names, file_origin):
            first, frame = rows.origins[0] - file_origin, self.frames.get(path)
            cells = None if frame is None else frame.iloc[first : first + len(rows)]
            yield dataclasses.replace(rows, frame=cells)


def _as_table(frame: pd.DataFrame) -> pa.Table:
    columns = [_as_array(column) for _, column in frame.items()]
    return pa.Table.from_arrays(columns, list(map(str, frame.columns)))


def _as_array(column: pd.Series) -> pa.Array:
    """NaN is a missing value. Cells of several kinds, ranges and periods are taken as text."""
    with contextlib.suppress(pa.ArrowException, TypeError, OverflowError):
        array = pa.array(column, from_pandas=True)
        if dtype_of(array.type) or pa.types.is_nested(array.type):
            return array
    return pa.array(column.astype(str).where(column.notna(), None), pa.string(), from_pandas=True)
