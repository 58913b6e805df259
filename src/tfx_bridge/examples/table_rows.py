"""`TableRows`: rows that stay in the columns of an Arrow table."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.columns import Column, flat_columns, is_time
from tfx_bridge.examples.example_format import FeatureValues, TypedName
from tfx_bridge.examples.hashing import hashes
from tfx_bridge.examples.rows import Lengths, Rows

_ARROW_TYPES = {"string": pa.binary(), "float32": pa.float32(), "int64": pa.int64()}


@dataclasses.dataclass(frozen=True)
class TableRows(Rows):
    """The table may have no column, so `origins` counts the rows. It may be made of a `frame`."""

    table: pa.Table
    origins: np.ndarray
    frame: pd.DataFrame | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"table": self.table, "origins": self.origins, "frame": self.frame}

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, chosen: slice | np.ndarray) -> "TableRows":
        table = self.table
        if table.num_columns:
            table = table[chosen] if isinstance(chosen, slice) else table.take(chosen)
        frame = None if self.frame is None else self.frame.iloc[chosen]
        return TableRows(table, self.origins[chosen], frame)

    def can_join(self, other: "TableRows") -> bool:
        return bool(self.table.schema.equals(other.table.schema))

    def joined(self, others: Sequence["TableRows"]) -> "TableRows":
        tables, origins = zip(*((r.table, r.origins) for r in (self, *others)), strict=True)
        frame = None if self.frame is None else pd.concat([r.frame for r in (self, *others)])
        return TableRows(pa.concat_tables(tables), np.concatenate(origins), frame)

    @property
    def names(self) -> list[str]:
        """The table's own columns, in their order."""
        return list(self.table.column_names)

    def to_frame(self, names: Collection[str]) -> pd.DataFrame:
        """Returns these of its columns. One that only other files have is all NaN."""
        if (frame := self.frame) is None:
            frame = self.table.select([n for n in self.names if n in names]).to_pandas()
            frame = frame.reset_index() if any(frame.index.names) else frame
        by_text = {str(name): name for name in frame.columns}
        frame = frame.reindex(columns=[by_text.get(name, name) for name in names])
        return frame.reset_index(drop=True).reindex(range(len(self)))

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        return {name: Column(name, _whole(each)) for name, each in flat_columns(self.table)}

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return np.broadcast_to(sum(each.sizes() for each in self.columns.values()), len(self))

    def digests(self, columns: Collection[str] | None = None) -> np.ndarray:
        digests = np.zeros(len(self), np.uint64)
        for name in sorted(self.columns if columns is None else self.columns.keys() & columns):
            digests = hashes(digests + self.columns[name].digests())
        return digests

    def parse(self, specs: Mapping[str, Any]) -> dict[str, Any]:
        """Doubles stay doubles. Features that are made of several go by way of Examples."""
        plain = {
            name: self.column(name, spec.dtype.name).tensor(spec)
            for name, spec in specs.items()
            if isinstance(spec, tf.io.FixedLenFeature | tf.io.VarLenFeature)
        }
        others = {name: spec for name, spec in specs.items() if name not in plain}
        if not others:
            return plain
        parsed = [each for name, spec in others.items() for each in stored_for(name, spec)]
        return plain | tf.io.parse_example(self.serialized(parsed), others)

    def serialized(self, parsed: Collection[TypedName] = ()) -> tf.Tensor:
        return tf.constant(self.records(parsed), tf.string)

    def records(self, parsed: Collection[TypedName] = (), schema: Any = None) -> list[bytes]:
        """Returns Examples. `schema` names the features of ragged tensors that Transform wrote."""
        from tfx_bridge.compat.decoding import RecordBatchToExamplesEncoder

        wanted: Mapping[str, str | None] = dict(parsed) or dict.fromkeys(self.columns)
        lists = {
            name: self.columns[name].as_lists(dtype, keeps_nesting=schema is not None)
            for name, dtype in wanted.items()
            if name in self.columns
        }
        if not (lists or parsed):
            raise BridgeError("The table has no column of numbers or strings, or of their lists.")
        if not lists:
            return [b""] * len(self)
        batch = pa.record_batch(list(lists.values()), list(lists))
        return list(RecordBatchToExamplesEncoder(schema).encode(batch))

    def lengths(self, names: Collection[str] | None) -> dict[str, Lengths]:
        found = {}
        for name in self.columns if names is None else self.columns.keys() & names:
            counts = np.bincount(self.columns[name].lengths)
            by_length = collections.Counter({n: counts[n] for n in np.flatnonzero(counts).tolist()})
            found[name] = Lengths({self.columns[name].dtype}, by_length)
        return found

    def row(self, index: int) -> dict[str, FeatureValues]:
        """Returns the features that one row has, to show. A double's type is "float64"."""
        found = {}
        for name, column in self[index : index + 1].columns.items():
            if column.array.null_count:
                continue
            if column.problem():
                found[name] = FeatureValues("string", [str(column.array[0]).encode()])
            elif column.dtype == "string" or is_time(column.array.type):
                codes, distinct = column.coded()
                found[name] = FeatureValues("string", distinct[codes].tolist())
            else:
                numbers = column.numbers(column.dtype)
                found[name] = FeatureValues(numbers.dtype.name, numbers.tolist())
        return found

    def column(self, name: str, dtype: str) -> Column:
        """One file among several may lack it."""
        return self.columns.get(name) or Column(name, pa.nulls(len(self), _ARROW_TYPES[dtype]))


def stored_for(name: str, spec: Any) -> list[TypedName]:
    """Returns the features that a `tf.io` spec makes the tensor `name` of."""
    keys = [getattr(each, "key", None) for each in getattr(spec, "partitions", ())]
    indices = tf.nest.flatten(getattr(spec, "index_key", []))
    values = getattr(spec, "value_key", None) or name
    return [(values, spec.dtype.name), *((key, "int64") for key in (*keys, *indices) if key)]


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
