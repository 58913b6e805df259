"""How Transform and TFXIO read a schema as the specs of tensors."""

from typing import Any

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils
from tfx_bsl.tfxio import tensor_representation_util as representations


class Steps(tf.io.RaggedFeature):
    """A SequenceExample's feature list. It is parsed as `[rows, steps, values]`."""


def feature_specs(schema: Any) -> dict[str, Any]:
    """Returns the `tf.io` spec of each tensor that `schema` describes."""
    if all(feature.type != schema_pb2.STRUCT for feature in schema.feature):
        return dict(schema_utils.schema_as_feature_spec(schema).feature_spec)
    complete = schema_pb2.Schema()
    complete.CopyFrom(schema)
    inferred = representations.InferTensorRepresentationsFromMixedSchema(schema)
    representations.SetTensorRepresentationsInSchema(complete, inferred)
    context, lists = representations.CreateTfSequenceExampleParserConfig(complete)
    return context | {name: Steps(*spec) for name, spec in lists.items()}


def context_of(schema: Any) -> Any:
    """Returns a schema without the feature lists, which are the members of a struct."""
    if all(feature.type != schema_pb2.STRUCT for feature in schema.feature):
        return schema
    return schema_pb2.Schema(feature=[f for f in schema.feature if f.type != schema_pb2.STRUCT])
