"""What the readers of examples need from a file format."""

import abc
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from tfx_bridge import storage

# A feature's name and dtype, as a record stores it.
TypedName = tuple[str, str]


class FeatureValues(NamedTuple):
    """One feature of one row. `dtype` is "string", "float32", "int64", or None if it is unset."""

    dtype: str | None
    values: Sequence[Any]


class StepValues(FeatureValues):
    """The values of all the steps of a feature list."""


class ExampleFormat(abc.ABC):
    """List a new format in `source.FORMATS`. `payload_format` is TFX's name for it."""

    payload_format: ClassVar[str]

    def as_written_by_transform(self, schema: Any) -> "ExampleFormat":
        """Returns the format for Transform's output, given its schema."""
        return self

    def exists(self, path: str) -> bool:
        return storage.exists(path)

    @abc.abstractmethod
    def read(self, path: str) -> Iterator[list[bytes]]:
        """Yields all of one file's records, some at a time, or raises a BridgeError."""

    @abc.abstractmethod
    def compression(self, path: str) -> str:
        """Returns what `records` must be told about this file."""

    @abc.abstractmethod
    def records(self, path: str | tf.Tensor, compression: str | tf.Tensor) -> tf.data.Dataset:
        """Returns one file's records in a graph, for files that `read` has found whole."""

    @abc.abstractmethod
    def parse(self, records: tf.Tensor, specs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns a batch's columns, given `tf.io` feature specs. It also runs in a graph."""

    @abc.abstractmethod
    def row(self, record: bytes, names: Collection[str] | None = None) -> dict[str, FeatureValues]:
        """Returns a record's features, or those of `names` that it has, without a schema."""

    @abc.abstractmethod
    def to_arrow(self, records: Sequence[bytes]) -> Any:
        """Returns a `pyarrow.RecordBatch`, for statistics."""

    @abc.abstractmethod
    def tfxio(self, schema: Any, record_column: str) -> Any:
        """Returns the TFXIO that decodes a collection of records for TFMA's extractors."""
