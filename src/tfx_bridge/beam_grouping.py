"""The Beam side of GroupExamples: rewrites TFRecords so that each key's rows are together."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.io.filebasedsink import FileBasedSink
from apache_beam.io.filesystem import CompressionTypes
from google.protobuf.message import DecodeError

from tfx_bridge.errors import BridgeError, unknown_name


class GroupSplit(beam.PTransform):
    """Reads the files that match `patterns`, and writes their rows to `folder`, grouped."""

    def __init__(self, patterns: Sequence[str], keys: Sequence[str], folder: str) -> None:
        super().__init__()
        self._patterns, self._keys, self._folder = patterns, keys, folder

    def expand(self, pipeline: Any) -> Any:
        spans = [
            pipeline | f"Read[{index}]" >> beam.io.ReadFromTFRecord(pattern)
            for index, pattern in enumerate(self._patterns)
        ]
        return (
            spans
            | "JoinSpans" >> beam.Flatten()
            | "AddKey" >> beam.Map(_with_key, self._keys)
            | "Group" >> beam.GroupByKey()
            | "Write" >> beam.io.Write(_GroupSink(os.path.join(self._folder, "grouped_examples")))
        )


def key_of(record: bytes, names: Sequence[str]) -> bytes:
    """Bytes that are equal exactly when `batch_by_key` would find two rows' keys equal."""
    try:
        # A SequenceExample's context has the same place and layout as an Example's features.
        features = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        raise BridgeError("GroupExamples read a record that is not a tf.train.Example.") from None
    key = []
    for name in names:
        if name not in features:
            raise unknown_name("The key of GroupExamples", name, "features of a row", features)
        kind = features[name].WhichOneof("kind")
        values = list(getattr(features[name], kind).value) if kind else []
        if not values:
            raise BridgeError(
                f"A row has no value for {name!r}, so GroupExamples cannot tell its group. "
                "Fill it in or drop the row first."
            )
        if kind == "float_list":
            values = [value + 0.0 for value in values]  # Makes -0.0 into 0.0. All NaNs print alike.
        key.append(values)
    return repr(key).encode()


def _with_key(record: bytes, names: Sequence[str]) -> tuple[bytes, bytes]:
    return key_of(record, names), record


class _GroupSink(FileBasedSink):
    """Takes a whole group as one element, so that no runner can spread it over two files."""

    def __init__(self, prefix: str) -> None:
        super().__init__(
            prefix,
            coder=beam.coders.BytesCoder(),
            file_name_suffix=".gz",
            compression_type=CompressionTypes.GZIP,
        )

    def open(self, temp_path: str) -> tf.io.TFRecordWriter:
        return tf.io.TFRecordWriter(temp_path, "GZIP")

    def write_record(
        self, writer: tf.io.TFRecordWriter, group: tuple[bytes, Iterable[bytes]]
    ) -> None:
        for record in group[1]:
            writer.write(record)
