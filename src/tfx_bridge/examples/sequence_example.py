"""`tf.train.SequenceExample`s in TFRecord files. An Example is one that has only a context."""

from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfx_bridge.compat.schemas import Steps, context_of
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.example_format import FeatureValues, StepValues
from tfx_bridge.examples.tf_example import TFExample, values_of


class TFSequenceExample(TFExample):
    payload_format = "FORMAT_TF_SEQUENCE_EXAMPLE"

    def parse(self, records: tf.Tensor, specs: Mapping[str, Any]) -> dict[str, Any]:
        lists = {name: spec for name, spec in specs.items() if isinstance(spec, Steps)}
        context = super().parse(records, {n: spec for n, spec in specs.items() if n not in lists})
        return context | (tf.io.parse_sequence_example(records, None, lists)[1] if lists else {})

    def row(self, record: bytes, names: Collection[str] | None = None) -> dict[str, FeatureValues]:
        """The context wins a name that a feature list has too."""
        try:
            example = tf.train.SequenceExample.FromString(record)
        except DecodeError:
            raise BridgeError(
                "A record is not a tf.train.Example or SequenceExample. Pass files of those."
            ) from None
        context, lists = example.context.feature, example.feature_lists.feature_list
        steps = {name: _joined(lists[name]) for name in names or lists if name in lists}
        return steps | {n: values_of(context[n]) for n in names or context if n in context}

    def tfxio(self, schema: Any, record_column: str) -> Any:
        """TFMA's extractors get the context as features, and the whole record for the model."""
        return super().tfxio(schema and context_of(schema), record_column)


def _joined(feature_list: Any) -> StepValues:
    steps = list(map(values_of, feature_list.feature))
    dtype = next((step.dtype for step in steps if step.dtype), None)
    return StepValues(dtype, [value for step in steps for value in step.values])
