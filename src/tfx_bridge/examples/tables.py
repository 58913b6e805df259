"""Formats that keep their rows in columns. A row means what the equal `tf.train.Example` does."""

import abc
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_bridge.examples.columns import dtype_of, flat_columns, is_scalar, is_time
from tfx_bridge.examples.table_rows import TableRows
from tfx_bridge.examples.tf_example import TFExample

BATCH_ROWS = 2**16
_ENCODED_ROWS = 1024


class Part(NamedTuple):
    """Rows of one file that can be read by themselves. `first` is the place of the first."""

    first: int
    size: int
    row_groups: Sequence[int] = ()


class Declared(NamedTuple):
    """A column, as its file describes it. With `has_one_value`, every row has exactly one."""

    dtype: str
    has_one_value: bool
    is_time: bool = False


class TableFormat(TFExample):
    """`schema` is set for Transform's output with ragged tensors, which is read as Examples."""

    schema: Any = None

    @abc.abstractmethod
    def columns(self, path: str) -> dict[str, Declared]:
        """Returns the columns that can be features, in their order."""

    @abc.abstractmethod
    def parts(self, path: str) -> list[Part]: ...

    @abc.abstractmethod
    def tables(self, path: str, part: Part, names: Collection[str] | None) -> Iterator[pa.Table]:
        """Yields a part's rows in batches, with the columns that hold `names`, or with all."""

    def rows(
        self, path: str, part: Part, names: Collection[str] | None, file_origin: int = 0
    ) -> Iterator[TableRows]:
        first = file_origin + part.first
        for table in self.tables(path, part, names):
            # Arrow can lose the length of a table with no column.
            size = table.num_rows if table.num_columns else part.size
            for start in range(0, size, BATCH_ROWS):
                origins = first + np.arange(start, min(size, start + BATCH_ROWS))
                yield TableRows(table.slice(start, BATCH_ROWS), origins)
            first += size
            if not table.num_columns:
                return

    def read(self, path: str) -> Iterator[list[bytes]]:
        for rows in (each for part in self.parts(path) for each in self.rows(path, part, None)):
            for start in range(0, len(rows), _ENCODED_ROWS):
                records = rows[start : start + _ENCODED_ROWS].records(schema=self.schema)
                # The encoder orders features at random, and a record's bytes draw it.
                examples = map(tf.train.Example.FromString, records)
                yield [example.SerializeToString(deterministic=True) for example in examples]

    def compression(self, path: str) -> str:
        return ""

    def records(self, path: str | tf.Tensor, compression: str | tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_generator(
            lambda name: self.read(name.decode()),
            output_signature=tf.TensorSpec([None], tf.string),
            args=[path],
        ).unbatch()


def declared(table: pa.Table, without_nulls: Collection[str]) -> dict[str, Declared]:
    return {
        name: Declared(
            str(dtype_of(each.type)),
            is_scalar(each.type) and name in without_nulls,
            is_time(each.type),
        )
        for name, each in flat_columns(table)
    }


def holding(names: Collection[str] | None, columns: Sequence[str]) -> list[str]:
    """Returns the columns that are the features `names`, or structs that hold them."""
    if names is None:
        return list(columns)
    structs = {name[:at] for name in names for at, letter in enumerate(name) if letter == "."}
    return [each for each in columns if each in names or each in structs]
