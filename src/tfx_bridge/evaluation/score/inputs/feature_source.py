"""Turns serialized examples into the features that one model's evaluation reads."""

import dataclasses
import functools
import math
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

from tfx_bridge.errors import BridgeError, tensorflow_message
from tfx_bridge.evaluation.score.inputs.saved_model import Signature
from tfx_bridge.evaluation.score.inputs.transform_graph import TransformGraph, typed_names
from tfx_bridge.examples.example_format import ExampleFormat, TypedName
from tfx_bridge.examples.source import StoredFeature
from tfx_bridge.labels.schema import feature_specs


@dataclasses.dataclass(frozen=True)
class Features:
    """A block's records, the features stored in them, and the features computed from those."""

    records: tf.Tensor
    stored: dict[str, Any]
    computed: dict[str, Any]

    @property
    def for_labels(self) -> Mapping[str, Any]:
        """A label or weight whose name is also a raw feature's means the transformed one."""
        return ChainMap(self.computed, self.stored)

    @property
    def for_slices(self) -> Mapping[str, Any]:
        """People slice on "region is N", not on the id that N became."""
        return ChainMap(self.stored, self.computed)

    @property
    def nbytes(self) -> int:
        tensors = tf.nest.flatten([self.stored, self.computed], expand_composites=True)
        return sum(math.prod(tensor.shape) * tensor.dtype.size for tensor in tensors)


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """How to parse the examples, and what to compute from them."""

    format: ExampleFormat
    seen: Mapping[str, StoredFeature]  # The features in a sample.
    schema: Any  # Features that it lacks are parsed as lists.
    fixed_length: Collection[str] = ()  # Such features to parse as dense, if the sample allows.
    graph: TransformGraph | None = None  # Applied if `is_raw`, else already applied.
    is_raw: bool = False
    preprocessors: Sequence[Signature] = ()  # The model's own, used when there is no graph.

    def __getstate__(self) -> dict[str, Any]:
        # Ragged feature specs cannot be pickled.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def read(self, rows: Sequence[bytes]) -> Features:
        records = tf.constant(rows, tf.string)
        try:
            stored = self.format.parse(records, self.specs)
        except tf.errors.InvalidArgumentError as error:
            fix = "Pass the examples that it describes."
            if self.schema is None:
                fix = "It was inferred from the first rows: pass schema= to describe them all."
            raise BridgeError(
                f"An example does not fit its schema: {tensorflow_message(error)} {fix}"
            ) from error
        computed = self.graph.apply(stored) if self.graph and self.is_raw else {}
        for signature in self.preprocessors:
            computed.update(signature.call_on_examples(records, stored))
        return Features(records, stored, computed)

    @functools.cached_property
    def specs(self) -> dict[str, Any]:
        described = self.schema or schema_pb2.Schema()
        specs = feature_specs(described)
        for name in self.seen.keys() - specs.keys() - {each.name for each in described.feature}:
            feature = self.seen[name]
            dtype = tf.as_dtype(feature.dtype)
            if feature.length and name in self.fixed_length:
                specs[name] = tf.io.FixedLenFeature([feature.length], dtype)
            else:
                specs[name] = tf.io.VarLenFeature(dtype)
        return specs

    @property
    def stored_names(self) -> set[TypedName]:
        seen = {(name, feature.dtype) for name, feature in self.seen.items()}
        return seen | (typed_names(self.schema) if self.schema else set())

    def label_schema(self, sample: Features, keys: Collection[str]) -> Any:
        """Returns a schema in which to look up the label features `keys`, given no graph."""
        if self.schema and not sample.computed and feature_specs(self.schema).keys() >= set(keys):
            return self.schema
        return schema_utils.schema_from_feature_spec(
            {name: _spec_of(tensor) for name, tensor in sample.for_labels.items()}
        )

    def check_examples_fit(self, whose: str) -> None:
        required = {
            (name, spec.dtype.name)
            for name, spec in self.specs.items()
            if isinstance(spec, tf.io.FixedLenFeature) and spec.default_value is None
        }
        missing = required - {(name, feature.dtype) for name, feature in self.seen.items()}
        if missing:
            raise BridgeError(
                f"The examples lack {describe(missing)}, which {whose} requires. They have "
                f"{describe((name, feature.dtype) for name, feature in self.seen.items())}. Pass "
                "the examples that Transform read, or the ones that it wrote."
            )


def describe(features: Any) -> str:
    return ", ".join(f"{name!r} ({dtype})" for name, dtype in sorted(features)) or "no feature"


def _spec_of(tensor: Any) -> Any:
    dtype = tensor.dtype
    if dtype != tf.string:
        dtype = tf.float32 if dtype.is_floating else tf.int64
    if isinstance(tensor, tf.Tensor):
        return tf.io.FixedLenFeature(tensor.shape[1:], dtype)
    return tf.io.VarLenFeature(dtype)
