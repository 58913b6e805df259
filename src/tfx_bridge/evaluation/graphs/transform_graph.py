"""A transform graph: applying it, comparing it, and telling its inputs from its outputs."""

import contextlib
import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_bridge import storage
from tfx_bridge.compat.schemas import feature_specs
from tfx_bridge.compat.transform import exported_as_v1
from tfx_bridge.errors import BridgeError, brief_message
from tfx_bridge.evaluation.graphs import facts, tracing
from tfx_bridge.evaluation.graphs.custom_ops import explaining_custom_ops
from tfx_bridge.evaluation.graphs.per_process import PerProcess
from tfx_bridge.examples.columns import as_float32
from tfx_bridge.examples.example_format import TypedName
from tfx_bridge.examples.sequence_example import TFSequenceExample
from tfx_bridge.storage import layout

_DTYPES = {schema_pb2.BYTES: "string", schema_pb2.FLOAT: "float32", schema_pb2.INT: "int64"}


class TransformGraph:
    """The `transform_graph` output of one Transform run."""

    def __init__(self, uri: str) -> None:
        if not storage.exists(storage.join(uri, layout.GRAPH_MODEL)):
            raise BridgeError(
                f"There is no transform graph at {uri}. If its files were deleted, run Transform "
                "again with the cache off."
            )
        self.uri = uri
        self._layer = PerProcess(functools.partial(_load_layer, uri))

    def __getstate__(self) -> dict[str, Any]:
        return {"uri": self.uri, "_layer": self._layer}

    def apply(self, raw_features: Mapping[str, Any]) -> dict[str, Any]:
        """Returns every transformed feature that can be computed from the given raw ones."""
        known = {n: _without_doubles(n, v) for n, v in raw_features.items() if n in self.raw_specs}
        try:
            return dict(self._layer.get()(known))
        except tf.errors.InvalidArgumentError as error:
            raise BridgeError(
                f"The transform graph at {self.uri} failed on these examples: "
                f"{brief_message(error)} Pass raw examples like those that Transform read."
            ) from None

    @functools.cached_property
    def output(self) -> Any:
        return tft.TFTransformOutput(self.uri)

    @property
    def raw_schema(self) -> Any:
        return self.output.raw_metadata.schema

    @property
    def transformed_schema(self) -> Any:
        return self.output.transformed_metadata.schema

    @functools.cached_property
    def raw_specs(self) -> dict[str, Any]:
        return feature_specs(self.raw_schema)

    @functools.cached_property
    def traces(self) -> dict[str, tracing.Trace]:
        """How each transformed feature is computed from the raw ones."""
        return tracing.trace_outputs(self._function)

    @functools.cached_property
    def footprint(self) -> facts.Footprint:
        return facts.read_graph(self._function).footprint

    def built_into(self, name: str) -> set[tracing.BuiltIn]:
        """The tables, lists and statistics that the transformed feature `name` depends on."""
        trace = self.traces[name]
        # TensorFlow 1's format does not tell an analyzer's result from any other constant.
        if trace.has_float and exported_as_v1(storage.join(self.uri, layout.GRAPH_FOLDER)):
            return {*trace.built_in, tracing.BuiltIn("statistic", trace.digest)}
        return set(trace.built_in)

    @functools.cached_property
    def vocabularies(self) -> dict[str, str]:
        """A digest of each vocabulary file, by name."""
        return asset_digests(storage.join(self.uri, layout.GRAPH_FOLDER))

    @functools.cached_property
    def vocabulary_tables(self) -> dict[str, tracing.BuiltIn]:
        """The lookup table that each vocabulary file gives, by name."""
        tables = {}
        for name in self.vocabularies:
            # A file that the user added need not be a vocabulary.
            with contextlib.suppress(ValueError):
                entries = self.output.vocabulary_by_name(name)
                tables[name] = tracing.table_of(zip(entries, itertools.count()))
        return tables

    def is_same_as(self, other: "TransformGraph") -> bool:
        if self.uri == other.uri:
            return True
        mine, theirs = (
            storage.sha256(storage.join(each.uri, layout.GRAPH_MODEL)) for each in (self, other)
        )
        return mine == theirs and self.vocabularies == other.vocabularies

    def leaves_untouched(self, name: str) -> bool:
        """Whether the transformed feature `name` is the raw one."""
        if name not in self.traces or name not in self.raw_specs:
            return False
        return self.traces[name] == tracing.untouched_trace(name, self._raw_type_specs[name])

    def passes_through(self, name: str) -> bool:
        """Whether it is some raw feature, under any name."""
        raw = (tracing.untouched_trace(*each) for each in self._raw_type_specs.items())
        return self.traces[name] in raw

    @functools.cached_property
    def _function(self) -> Any:
        layer = self._layer.get()
        function = tf.function(lambda features: dict(layer(features)), autograph=False)
        return function.get_concrete_function(self._raw_type_specs)

    @functools.cached_property
    def _raw_type_specs(self) -> dict[str, tf.TypeSpec]:
        parse = tf.function(
            lambda rows: TFSequenceExample().parse(rows, self.raw_specs), autograph=False
        )
        parsed = parse.get_concrete_function(tf.TensorSpec([None], tf.string)).structured_outputs
        return {name: tf.type_spec_from_value(value) for name, value in parsed.items()}


def typed_names(schema: Any) -> set[TypedName]:
    """A SequenceExample's feature lists are the members of a struct."""
    features = (own for each in schema.feature for own in (each, *each.struct_domain.feature))
    return {(each.name, _DTYPES[each.type]) for each in features if each.type in _DTYPES}


def asset_digests(saved_model: str) -> dict[str, str]:
    paths = storage.files_in(storage.join(saved_model, "assets"))
    return {storage.name_of(p).removesuffix(".tfrecord.gz"): storage.sha256(p) for p in paths}


def _without_doubles(name: str, feature: Any) -> Any:
    """Transform takes only the types of an Example."""
    if feature.dtype != tf.float64:
        return feature
    is_dense = isinstance(feature, tf.Tensor)
    values = as_float32(np.asarray(feature if is_dense else feature.values), f"Column {name!r}")
    return tf.constant(values) if is_dense else feature.with_values(tf.constant(values))


def _load_layer(uri: str) -> Any:
    with explaining_custom_ops():
        return tft.TFTransformOutput(uri).transform_features_layer()
