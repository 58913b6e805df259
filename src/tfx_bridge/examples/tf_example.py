"""`tf.train.Example`s in TFRecord files, plain or gzipped."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples import tfrecord
from tfx_bridge.examples.example_format import ExampleFormat, Values

_DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}
_KINDS: dict[str | None, str] = {dtype: kind for kind, dtype in _DTYPES.items()}


class TFExample(ExampleFormat):
    payload_format = "FORMAT_TF_EXAMPLE"

    def read(self, path: str) -> Iterator[bytes]:
        return tfrecord.read_records(path)

    def compression(self, path: str) -> str:
        return "GZIP" if tfrecord.is_compressed(path) else ""

    def records(self, path: str | tf.Tensor, compression: str | tf.Tensor) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(path, compression)

    def parse(self, records: tf.Tensor, specs: Mapping[str, Any]) -> dict[str, Any]:
        return tf.io.parse_example(records, specs) if specs else {}

    def row(self, record: bytes, names: Collection[str] | None = None) -> dict[str, Values]:
        try:
            features = tf.train.Example.FromString(record).features.feature
        except DecodeError:
            raise BridgeError("A record is not a tf.train.Example. Pass files of those.") from None
        kinds = {n: features[n].WhichOneof("kind") for n in names or features if n in features}
        return {
            name: Values(_DTYPES.get(kind), getattr(features[name], kind).value if kind else ())
            for name, kind in kinds.items()
        }

    def record(self, row: Mapping[str, Values]) -> bytes:
        example = tf.train.Example()
        for name, (dtype, values) in row.items():
            getattr(example.features.feature[name], _KINDS[dtype]).value.extend(values)
        return example.SerializeToString(deterministic=True)

    def to_arrow(self, records: Sequence[bytes]) -> Any:
        from tfx_bridge.compat.decoding import ExamplesToRecordBatchDecoder

        return ExamplesToRecordBatchDecoder().DecodeBatch(records)

    def tfxio(self, schema: Any, record_column: str) -> Any:
        from tfx_bsl.public.tfxio import TFExampleBeamRecord

        return TFExampleBeamRecord("tfrecords", ["Evaluator"], schema, record_column)
