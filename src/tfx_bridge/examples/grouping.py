"""The Beam side of GroupExamples: rewrites TFRecords so that each key's rows are together."""

from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
from apache_beam.io.filebasedsink import FileBasedSink
from apache_beam.io.filesystem import CompressionTypes

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.on_beam import file_blocks
from tfx_bridge.examples.source import ExampleSource


@beam.ptransform_fn
def group_rows(pipeline: Any, source: ExampleSource, keys: Sequence[str], folder: str) -> Any:
    """Writes the rows of `source` to `folder`, grouped."""
    return (
        pipeline
        | "ListFiles" >> beam.Create(source.files)
        | "Read" >> beam.FlatMap(file_blocks, source.format)
        | "AddKeys" >> beam.FlatMap(_with_keys, keys, source.format)
        | "Group" >> beam.GroupByKey()
        | "Write" >> beam.io.Write(_GroupSink(storage.join(folder, "grouped_examples")))
    )


def key_of(record: bytes, names: Sequence[str], format: ExampleFormat) -> bytes:
    """Bytes that are equal exactly when `batch_by_key` would find two rows' keys equal."""
    row, key = format.row(record, names), []
    for name in names:
        if name not in row:
            features = format.row(record)
            raise unknown_name("The key of GroupExamples", name, "features of a row", features)
        dtype, values = row[name]
        if not values:
            raise BridgeError(
                f"A row has no value for {name!r}, so GroupExamples cannot tell its group. "
                "Fill it in or drop the row first."
            )
        # Adding 0.0 makes -0.0 into 0.0. All NaNs print alike.
        key.append([value + 0.0 if dtype == "float32" else value for value in values])
    return repr(key).encode()


def _with_keys(
    records: list[bytes], names: Sequence[str], format: ExampleFormat
) -> list[tuple[bytes, bytes]]:
    return [(key_of(record, names, format), record) for record in records]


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
