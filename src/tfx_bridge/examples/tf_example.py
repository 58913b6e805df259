"""`tf.train.Example`s in TFRecord files, plain or compressed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfx_bridge.errors import BridgeError
from tfx_bridge.examples import tfrecord
from tfx_bridge.examples.example_format import ExampleFormat, FeatureValues

_DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}
_KINDS: dict[str | None, str] = {dtype: kind for kind, dtype in _DTYPES.items()}


def values_of(feature: Any) -> FeatureValues:
    kind = feature.WhichOneof("kind")
    return FeatureValues(_DTYPES.get(kind), getattr(feature, kind).value if kind else ())


class TFExample(ExampleFormat):
    payload_format = "FORMAT_TF_EXAMPLE"

    def read(self, path: str) -> Iterator[list[bytes]]:
        return tfrecord.read_records(path)

    def compression(self, path: str) -> str:
        return tfrecord.compression(path)

    def records(self, path: str | tf.Tensor, compression: str | tf.Tensor) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(path, compression)

    def parse(self, records: tf.Tensor, specs: Mapping[str, Any]) -> dict[str, Any]:
        return tf.io.parse_example(records, specs) if specs else {}

    def row(self, record: bytes, names: Collection[str] | None = None) -> dict[str, FeatureValues]:
        try:
            features = tf.train.Example.FromString(record).features.feature
        except DecodeError:
            raise BridgeError("A record is not a tf.train.Example. Pass files of those.") from None
        return {name: values_of(features[name]) for name in names or features if name in features}

    def record(self, row: Mapping[str, FeatureValues]) -> bytes:
        """Undoes `row`."""
        example = tf.train.Example()
        for name, (dtype, values) in (item for item in row.items() if item[1].dtype):
            getattr(example.features.feature[name], _KINDS[dtype]).value.extend(values)
        return example.SerializeToString(deterministic=True)

    def to_arrow(self, records: Sequence[bytes]) -> Any:
        from tfx_bridge.compat.decoding import ExamplesToRecordBatchDecoder

        return ExamplesToRecordBatchDecoder().DecodeBatch(records)

    def tfxio(self, schema: Any, record_column: str) -> Any:
        from tfx_bsl.public.tfxio import TFExampleBeamRecord

        return TFExampleBeamRecord("tfrecords", ["Evaluator"], schema, record_column)
