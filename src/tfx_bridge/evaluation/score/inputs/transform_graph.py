"""A transform graph: applying it, comparing it, and telling its inputs from its outputs."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.inputs import tracing
from tfx_bridge.evaluation.score.inputs.per_process import PerProcess
from tfx_bridge.examples.example_format import TypedName
from tfx_bridge.examples.source import StoredFeature
from tfx_bridge.labels.schema import feature_specs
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
        known = {name: value for name, value in raw_features.items() if name in self.raw_specs}
        return dict(self._layer.get()(known))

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
        layer = self._layer.get()
        function = tf.function(lambda features: dict(layer(features)), autograph=False)
        return tracing.trace_outputs(function.get_concrete_function(self._raw_type_specs))

    @functools.cached_property
    def vocabularies(self) -> dict[str, str]:
        """A digest of each vocabulary file, by name."""
        return asset_digests(storage.join(self.uri, layout.GRAPH_FOLDER))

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

    def has_transformed(self, stored: Mapping[str, StoredFeature], files: Sequence[str]) -> bool:
        """Whether examples with these features are this graph's output, not its input."""
        present = {(name, feature.dtype) for name, feature in stored.items()}
        raw, transformed = typed_names(self.raw_schema), typed_names(self.transformed_schema)
        looks_raw, looks_transformed = present & raw - transformed, present & transformed - raw
        if looks_raw or looks_transformed:
            return not looks_raw
        # The graph keeps every name and type, so only Transform's file names tell.
        return all(storage.name_of(path).startswith("transformed_examples") for path in files)

    @functools.cached_property
    def _raw_type_specs(self) -> dict[str, tf.TypeSpec]:
        parse = tf.function(lambda rows: tf.io.parse_example(rows, self.raw_specs), autograph=False)
        parsed = parse.get_concrete_function(tf.TensorSpec([None], tf.string)).structured_outputs
        return {name: tf.type_spec_from_value(value) for name, value in parsed.items()}


def typed_names(schema: Any) -> set[TypedName]:
    return {(each.name, _DTYPES[each.type]) for each in schema.feature if each.type in _DTYPES}


def asset_digests(saved_model: str) -> dict[str, str]:
    paths = storage.files_in(storage.join(saved_model, "assets"))
    return {storage.name_of(p).removesuffix(".tfrecord.gz"): storage.sha256(p) for p in paths}


def _load_layer(uri: str) -> Any:
    return tft.TFTransformOutput(uri).transform_features_layer()
