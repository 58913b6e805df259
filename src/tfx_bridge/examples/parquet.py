"""Parquet files. Each row becomes the equal `tf.train.Example`, which is what models take."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from pyarrow import parquet, types

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.tf_example import TFExample

MAGIC = b"PAR1"
_MOST_ROWS, _BATCH_BYTES = 1024, 4 << 20


@dataclasses.dataclass(frozen=True)
class Parquet(TFExample):
    """Transform keeps a ragged tensor in one column. Its `schema` names the features of that."""

    payload_format = "FORMAT_PARQUET"
    schema: Any = None

    def as_written_by_transform(self, schema: Any) -> "Parquet":
        return Parquet(schema)

    def read(self, path: str) -> Iterator[bytes]:
        return (record for block in self._blocks(path) for record in block)

    def compression(self, path: str) -> str:
        return ""

    def records(self, path: str | tf.Tensor, compression: str | tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_generator(
            lambda name: self._blocks(name.decode()),
            output_signature=tf.TensorSpec([None], tf.string),
            args=[path],
        ).unbatch()

    def _blocks(self, path: str) -> Iterator[list[bytes]]:
        from tfx_bridge.compat.decoding import RecordBatchToExamplesEncoder

        encoder = RecordBatchToExamplesEncoder(self.schema)
        for batch in _batches(path):
            columns = dict(self._features(batch.schema.names, batch.columns, path))
            if not columns:
                raise BridgeError(f"{path} has no column of numbers or strings, or of their lists.")
            records = encoder.encode(pa.record_batch(list(columns.values()), list(columns)))
            # The encoder orders features at random, and a row's bytes draw it for intervals.
            examples = map(tf.train.Example.FromString, records)
            yield [example.SerializeToString(deterministic=True) for example in examples]

    def _features(
        self, names: list[str], columns: list[Any], path: str
    ) -> Iterator[tuple[str, Any]]:
        for name, column in zip(names, columns, strict=True):
            if types.is_struct(column.type):
                members = [f"{name}.{field.name}" for field in column.type]
                yield from self._features(members, column.flatten(), path)
                continue
            try:
                lists = _as_lists(column, keeps_nesting=self.schema is not None)
            except (pa.ArrowInvalid, ValueError) as error:
                raise BridgeError(
                    f"Column {name!r} of {path} cannot be a feature: {error}. Mend it or drop it."
                ) from None
            if lists is not None:
                yield name, lists


def _batches(path: str) -> Iterator[Any]:
    try:
        with storage.open_bytes(path) as file:
            table = parquet.ParquetFile(_Open(file), buffer_size=1 << 20)
            for index in range(table.num_row_groups):
                group = table.metadata.row_group(index)
                rows = _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
                size = min(max(1, rows), _MOST_ROWS)
                yield from table.iter_batches(size, [index], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise BridgeError(
            f"{path} is damaged or cut short, or is not Parquet as the first file is. Write it "
            "again: in a pipeline, run its producer with the cache off."
        ) from error


class _Open:
    """Arrow asks whether a file is closed, which TensorFlow's cannot say."""

    closed = False

    def __init__(self, file: Any) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def _as_lists(column: Any, *, keeps_nesting: bool) -> Any:
    """Returns a column as lists of int64, float32 or bytes, or None for another kind."""
    if not _is_list(column.type):
        sizes, values = np.asarray(column.is_valid()).astype(int), column.drop_null()
    else:
        sizes, values = np.asarray(column.value_lengths().fill_null(0)), column.flatten()
    ends = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    if _is_list(values.type):
        values = _as_lists(values, keeps_nesting=keeps_nesting)
        if values is not None and not keeps_nesting:
            ends, values = np.asarray(values.offsets)[ends], values.values
    elif values.null_count:
        raise ValueError("a list holds a null")
    else:
        values = _as_stored(values)
    return None if values is None else pa.LargeListArray.from_arrays(ends, values)


def _as_stored(values: Any) -> Any:
    kind = values.type
    if types.is_dictionary(kind):
        return _as_stored(values.dictionary_decode())
    if types.is_temporal(kind):
        return values.view(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
    if types.is_integer(kind) or types.is_boolean(kind):
        return values.cast(pa.int64())
    if types.is_floating(kind) or types.is_decimal(kind):
        return pa.array(values.to_numpy(zero_copy_only=False).astype(np.float32))
    is_text = kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return values.cast(pa.large_binary()) if is_text or types.is_fixed_size_binary(kind) else None


def _is_list(kind: Any) -> bool:
    is_plain = types.is_list(kind) and not types.is_map(kind)
    return bool(is_plain or types.is_large_list(kind) or types.is_fixed_size_list(kind))
