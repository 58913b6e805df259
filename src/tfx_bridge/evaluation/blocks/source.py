"""`BlockSource`: parses rows, and applies a transform graph or a model's own functions."""

import copy
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

from tfx_bridge.compat.schemas import Steps, feature_specs
from tfx_bridge.errors import BridgeError, tensorflow_message, unknown_name
from tfx_bridge.evaluation.blocks.block import Block, Extracted
from tfx_bridge.evaluation.graphs.facts import Footprint
from tfx_bridge.evaluation.graphs.signature import Signature
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph, typed_names
from tfx_bridge.examples.example_format import TypedName
from tfx_bridge.examples.rows import Rows
from tfx_bridge.examples.survey import StoredFeature
from tfx_bridge.examples.table_rows import stored_for
from tfx_bridge.labels.lists import densify


@dataclasses.dataclass(frozen=True)
class BlockSource:
    """How to parse the examples, and what to compute from them."""

    seen: Mapping[str, StoredFeature]  # What a survey found.
    schema: Any  # Features that it lacks are parsed as lists.
    fixed_length: Collection[str] = ()  # Such features to parse as dense, if every row allows it.
    graph: TransformGraph | None = None  # Applied if `is_raw`, else already applied.
    is_raw: bool = False
    preprocessors: Sequence[Signature] = ()  # The model's own, used when there is no graph.
    follows_stock: bool = False  # As in `Block`.
    # Features that are made of several, side by side.
    stacks: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    only: Collection[str] | None = None  # The features to parse. None is all.
    for_models: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # More specs.

    def __getstate__(self) -> dict[str, Any]:
        # Ragged feature specs cannot be pickled.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def read(self, rows: Rows, extracted: Extracted | None = None) -> Block:
        try:
            stored = rows.parse(self.specs)
        except tf.errors.InvalidArgumentError as error:
            fix = "Pass the examples that it describes."
            if self.schema is None or self.for_models:
                fix = "Store each feature with one type in all rows, and all that the model needs."
            raise BridgeError(
                f"An example does not fit its schema: {tensorflow_message(error)} {fix}"
            ) from error
        computed = self.graph.apply(stored) if self.graph and self.is_raw else {}
        lists = [name for name, spec in self.specs.items() if isinstance(spec, Steps)]
        uneven = [name for name in lists if not _has_even_steps(stored[name])]
        stored |= {name: self._as_in_an_example(name, stored[name]) for name in lists}
        for signature in self.preprocessors:
            computed.update(signature.call_on_examples(rows, stored))
        for name, members in self.stacks.items():
            if self.only is None or name in self.only:
                stored[name] = _side_by_side(members, stored | computed)
        return Block(rows, stored, computed, self._sparse, uneven, self.follows_stock, extracted)

    def _as_in_an_example(self, name: str, steps: tf.RaggedTensor) -> Any:
        values = steps.merge_dims(1, -1)
        return values.to_tensor() if self._is_dense(name) else values

    def _is_dense(self, name: str) -> bool:
        feature = self.seen.get(name)
        if not (feature and feature.length and feature.is_in_every_row):
            return False
        return name in self.fixed_length or feature.is_a_column

    @functools.cached_property
    def specs(self) -> dict[str, Any]:
        described = self.schema or schema_pb2.Schema()
        specs = feature_specs(described)
        for name in self.seen.keys() - specs.keys() - {each.name for each in described.feature}:
            feature = self.seen[name]
            if len(feature.dtypes) > 1:
                continue
            dtype = tf.as_dtype(feature.dtype)
            if feature.is_in_steps:
                specs[name] = Steps(dtype, name, row_splits_dtype=tf.int64)
            elif self._is_dense(name):
                specs[name] = tf.io.FixedLenFeature([feature.length], dtype)
            else:
                specs[name] = tf.io.VarLenFeature(dtype)
        kept = {n: spec for n, spec in specs.items() if self.only is None or n in self.only}
        return {**kept, **self.for_models}

    def with_specs(
        self, specs: Mapping[str, Any], only_sliced: Collection[str]
    ) -> "BlockSource | None":
        """Returns a source that parses these too, or None if that would change another feature."""
        for name in specs.keys() & {*self.specs, *only_sliced}:
            spec, own = specs[name], self.specs.get(name)
            is_in_all_rows = spec.default_value is None and self.seen[name].dtype == spec.dtype.name
            is_free = name in only_sliced and name not in self.for_models and not self.graph
            if repr(own) != repr(spec) and not (is_free and is_in_all_rows):
                return None
        return dataclasses.replace(self, for_models={**self.for_models, **specs})

    def narrowed(self, names: Collection[str] | None, sample: Block) -> "BlockSource":
        """Returns a source that parses only `names` and what it computes from, or with None all."""
        inputs = [name for each in self.preprocessors for name in each.features_read(sample.stored)]
        inputs += self.graph.raw_specs if self.graph and self.is_raw else ()
        inputs += [member for name in names or () for member in self.stacks.get(name, ())]
        return dataclasses.replace(self, only=None if names is None else {*names, *inputs})

    @property
    def columns(self) -> set[str] | None:
        """What it reads of a table, or None for all."""
        takes_all = any(each.takes_whole_records(self.seen) for each in self.preprocessors)
        if self.only is None or takes_all:
            return None
        parsed = (name for each in self.preprocessors for name, _ in each.parsing.features)
        stored = (name for item in self.specs.items() for name, _ in stored_for(*item))
        return {*parsed, *stored}

    def can_give(self, name: str, dtype: str) -> bool:
        return name in self.seen and self.seen[name].fits(dtype)

    @functools.cached_property
    def _sparse(self) -> set[str]:
        specs = {
            **self.specs,
            **(feature_specs(self.graph.transformed_schema) if self.graph else {}),
        }
        return {name for name, spec in specs.items() if isinstance(spec, tf.io.SparseFeature)}

    def rows_within(self, max_bytes: int) -> int:
        """How many rows the graphs can be applied to at once, by the tensors of fixed size."""
        footprints = [each.facts.footprint for each in self.preprocessors]
        footprints.append(self.graph.footprint if self.graph and self.is_raw else Footprint())
        return max(1, max_bytes // max(1, *(each.by_unknown_axes[0] for each in footprints)))

    @property
    def stored_names(self) -> set[TypedName]:
        seen = {(name, dtype) for name, feature in self.seen.items() for dtype in feature.dtypes}
        return seen | (typed_names(self.schema) if self.schema else set())

    def label_schema(self, sample: Block, keys: Collection[str]) -> Any:
        """Returns a schema in which to look up the label features `keys`, given no graph."""
        specs = feature_specs(self.schema) if self.schema and not sample.computed else {}
        if all(key in specs and not isinstance(specs[key], Steps) for key in keys):
            return self.schema
        return schema_utils.schema_from_feature_spec(
            {name: _spec_of(tensor) for name, tensor in sample.computed_first.items()}
        )

    def without_missing(self) -> "BlockSource":
        """Returns a source that makes what it can of rows that lack some required feature."""
        schema, lacking = copy.deepcopy(self.schema), dict(self._missing).keys() - self.seen.keys()
        for feature in [each for each in schema.feature if each.name in lacking]:
            schema.feature.remove(feature)
        return dataclasses.replace(self, schema=schema)

    @property
    def _missing(self) -> set[TypedName]:
        required = {
            (name, spec.dtype.name)
            for name, spec in self.specs.items()
            if isinstance(spec, tf.io.FixedLenFeature) and spec.default_value is None
        }
        return {each for each in required if not self.can_give(*each)}

    def check_examples_fit(self, whose: str) -> None:
        plain = {each.name for each in self.schema.feature} if self.schema else set()
        for name in sorted(
            name for name in plain & self.seen.keys() if self.seen[name].is_in_steps
        ):
            raise BridgeError(
                f"The examples have {name!r} as a feature list, but {whose} describes a plain "
                "feature. Pass the examples that it was made from."
            )
        if missing := self._missing:
            raise BridgeError(
                f"The examples lack {describe(missing)}, which {whose} requires. They have "
                f"{describe((name, feature.dtype) for name, feature in self.seen.items())}. Pass "
                "the examples that Transform read, or the ones that it wrote."
            )


def describe(features: Any) -> str:
    return ", ".join(f"{name!r} ({dtype})" for name, dtype in sorted(features)) or "no feature"


def _side_by_side(names: Sequence[str], features: Mapping[str, Any]) -> tf.Tensor:
    """A missing number is NaN."""
    columns = []
    for name in names:
        if name not in features:
            raise unknown_name("A listed column", name, "features", features)
        values, present = (np.asarray(t).reshape(len(t), -1) for t in densify(features[name]))
        if values.dtype == object:
            raise BridgeError(f"The listed column {name!r} holds text. List only numbers.")
        if not values.size:
            values = np.full((len(values), 1), np.nan)
        columns.append(values if present.all() else np.where(present, values, np.nan))
    return tf.constant(np.hstack(columns))


def _has_even_steps(steps: tf.RaggedTensor) -> bool:
    sizes, rows = np.asarray(steps.values.row_lengths()), np.asarray(steps.value_rowids())
    return not np.diff(sizes)[np.diff(rows) == 0].any()


def _spec_of(tensor: Any) -> Any:
    dtype = tensor.dtype
    if dtype != tf.string:
        dtype = tf.float32 if dtype.is_floating else tf.int64
    if isinstance(tensor, tf.Tensor):
        return tf.io.FixedLenFeature(tensor.shape[1:], dtype)
    return tf.io.VarLenFeature(dtype)
