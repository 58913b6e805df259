"""Settles what a job's examples hold, which side of Transform they are from, and their parsing."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.compat.schemas import feature_specs
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.binding.library_classes import FEATURE_ARGUMENTS
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.blocks.source import BlockSource
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph, typed_names
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan import comparability, example_files, transformed_twice
from tfx_bridge.evaluation.plan.opening import OpenedModel
from tfx_bridge.evaluation.scoring.slicing import slice_features
from tfx_bridge.examples.survey import Survey
from tfx_bridge.examples.tables import TableFormat
from tfx_bridge.labels import LabelTransform

_TO_SAY_WHICH = (
    "To say which they are, pass the bundle that they belong to; without a pipeline, "
    "are_transformed= or --[no-]transformed also does."
)


class ExampleFeatures:
    """What the models of a job share. `named` are the features that its labels and config name.

    `job` is the one given, with the format that reads its side of Transform.
    """

    def __init__(
        self,
        job: Job,
        config: Any,
        models: Sequence[OpenedModel],
        labels: Mapping[str, LabelTransform | None],
    ) -> None:
        self.job = job = dataclasses.replace(
            job, model=models[0].files, baseline=models[-1].files if len(models) > 1 else None
        )
        self._survey = Survey(job.examples)
        self.rows = self._survey.sample
        self.notes: list[str] = []
        self._is_extracted = any(each.is_extracted for each in models) or job.custom_extractors
        self._stacks: dict[str, list[str]] = {}
        graph_uri = job.transform_graph_uri or (job.model and job.model.transform_graph_uri)
        self.graph = TransformGraph(graph_uri) if graph_uri else None
        self.is_raw = bool(self.graph) and not job.are_transformed
        if self.graph and job.are_transformed is None:
            self.is_raw = self._are_raw(self.graph)
            if not self.is_raw:
                comparability.check_written_with(job.examples.files, self.graph)
        if self.graph and not self.is_raw:
            self._read_as_transformed(self.graph)

        given = list(filter(None, labels.values()))
        inferred = {
            k for s in config.model_specs for k in (s.label_key, *s.label_keys.values()) if k
        }
        keys, masks = {each.key for each in given} or inferred, {each.mask_key for each in given}
        self._parsed = {*keys, *filter(None, masks), *_named_in(config, job)}
        self.named = self._parsed.union(*map(slice_features, config.slicing_specs))
        lists = self._parsed - keys - self._survey.features.keys()
        self._stacks = {name: name.split(",") for name in lists if "," in name}
        inputs = (
            each.name
            for m in models
            if m.predictor
            for each in m.predictor().inputs
            if not each.width
        )
        stored = self.named.union(inputs, *self._stacks.values()) - self._stacks.keys()
        stored -= self._described(models)
        self._survey.find(stored & keys if job.custom_extractors else stored)
        # A label of one length in all rows is held to the model's shape. A list would hide that.
        vectors = (keys - {each.key for each in given if each.is_a_set}) & stored
        self._fixed_length = {*vectors, *filter(None, masks)}
        self._survey.measure(vectors, self._fixed_length & stored)
        for name in stored & self._survey.features.keys():
            if len((feature := self._survey.features[name]).dtypes) > 1:
                raise BridgeError(f"Feature {name!r} is {feature.dtype}. Give all rows one type.")

    def source(self, graph: TransformGraph | None, model: OpenedModel) -> BlockSource:
        """Returns the source for a model that was trained with `graph`."""
        if model.files and graph and graph is not self.graph and self.is_raw:
            source = self._new_source(graph.raw_schema, graph=graph, is_raw=True)
            source = source.without_missing() if model.spec.is_baseline else source
            source.check_examples_fit(f"the transform graph of the model at {model.files.path}")
            return source
        if graph is None and model.preprocessors:
            return dataclasses.replace(self._shared_source, preprocessors=model.preprocessors)
        return self._shared_source

    @property
    def only_sliced(self) -> set[str]:
        return self.named - self._parsed

    @property
    def spells_times_out(self) -> bool:
        """Whether slices get a table's columns as they are, and not as a schema has them."""
        return not (self.graph or self.job.schema or self._is_extracted)

    @property
    def only_sliced_text(self) -> set[str]:
        """A table's columns of text or times that only slices read. They need no parsing."""
        if not self.spells_times_out:
            return set()
        found = ((name, self._survey.features.get(name)) for name in self.only_sliced)
        return {
            name for name, f in found if f and f.is_a_column and (f.dtype == "string" or f.is_time)
        }

    def find_all(self) -> None:
        """Looks through all rows, for a metric that may read any feature."""
        self._survey.find_all()

    def sample(self, source: BlockSource) -> Block:
        """Reads as many of the first rows as the budget allows: a graph may decode images."""
        budget, longest = self.job.options.batch_bytes // 4, int(self.rows.sizes.max())
        row_bytes = max(1, longest, source.read(self.rows[:1]).nbytes)
        return source.read(self.rows[: max(1, max(budget, 2**20) // row_bytes)])

    def vector_length(self, label: LabelTransform) -> int | None:
        """The length of an identity label that some rows lack, if all the others agree on it."""
        feature = self._survey.features.get(label.key)
        if not feature or label.key not in self._fixed_length or feature.is_in_every_row:
            return None
        is_vector = label.encoding == "identity" and not label.mask_key and feature.length != 1
        return feature.length if is_vector else None

    @functools.cached_property
    def _shared_source(self) -> BlockSource:
        if self.graph is None:
            source = self._new_source(self.job.schema, fixed_length=self._fixed_length)
            source.check_examples_fit("the schema")
            return source
        schema = self.graph.raw_schema if self.is_raw else self.graph.transformed_schema
        source = self._new_source(schema, graph=self.graph, is_raw=self.is_raw)
        source.check_examples_fit(f"the transform graph at {self.graph.uri}")
        return source

    def _read_as_transformed(self, graph: TransformGraph) -> None:
        given = self.job.examples.format
        if (format := given.as_written_by_transform(graph.transformed_schema)) is not given:
            splits = {k: dataclasses.replace(v, format=format) for k, v in self.job.splits.items()}
            self.job = dataclasses.replace(self.job, splits=splits)
            self._survey = Survey(self.job.examples)
            self.rows = self._survey.sample

    def _new_source(self, schema: Any, **options: Any) -> BlockSource:
        follows_stock = not (self.job.labels or self.graph)
        return BlockSource(
            self._survey.features,
            schema,
            follows_stock=follows_stock,
            stacks=self._stacks,
            **options,
        )

    def _described(self, models: Sequence[OpenedModel]) -> set[str]:
        """The features that need not be looked for, since a schema or a model gives them."""
        if self.graph:
            raw = self.graph.raw_specs if self.is_raw else ()
            return {*raw, *feature_specs(self.graph.transformed_schema)}
        names = set(feature_specs(self.job.schema)) if self.job.schema else set()
        return names.union(
            *(each.output_shapes for model in models for each in model.preprocessors)
        )

    def _are_raw(self, graph: TransformGraph) -> bool:
        raw, transformed = typed_names(graph.raw_schema), typed_names(graph.transformed_schema)
        if isinstance(self.job.examples.format, TableFormat):
            transformed = {
                (name.removesuffix("$ragged_values"), dtype) for name, dtype in transformed
            }
        specs = graph.raw_specs | feature_specs(graph.transformed_schema)
        telling = {name for name, _ in raw ^ transformed}
        optional = {n for n in telling if not isinstance(specs.get(n), tf.io.FixedLenFeature)}
        if telling.isdisjoint(self._survey.features):
            self._survey.find(optional)
        present = {(n, dtype) for n, each in self._survey.features.items() for dtype in each.dtypes}
        if self.job.from_example_gen and self.job.examples.table:
            # A table's numbers are cast, so only its names can show that it is transformed.
            names = {name for name, _ in transformed} - {name for name, _ in raw}
            return names.isdisjoint(self._survey.features) or any(
                name in self._survey.features
                for name in dict(raw).keys() - dict(transformed).keys()
            )
        if present & (raw ^ transformed):
            return bool(present & raw - transformed)
        if self.job.from_example_gen or all(map(graph.leaves_untouched, graph.traces)):
            return True
        return self._are_raw_by_origin()

    def _seems_transformed(self) -> str | None:
        """Returns a feature that looks like Transform's output until the graph is applied again."""
        assert self.graph is not None
        source = self._new_source(self.graph.raw_schema, graph=self.graph, is_raw=True)
        return transformed_twice.telling_feature(self.sample(source), self.graph, self.job.bundle)

    def _are_raw_by_origin(self) -> bool:
        written = list(example_files.first_written(self.job.examples.files))
        if all(example_files.written_by_transform(uri) for uri, _ in written):
            return False
        problem = "The transform graph keeps the names and types of the examples' features"
        paths = (path for _, files in written for path in files)
        named = {example_files.are_named_transformed([path]) for path in paths}
        if len(named) != 1:
            raise BridgeError(
                f"{problem}, and their files do not show whether they are raw or transformed. "
                f"{_TO_SAY_WHICH}"
            )
        if True not in named and (name := self._seems_transformed()):
            raise BridgeError(
                f"{problem}, and nothing says that these are transformed, but the values of "
                f"{name!r} look as if they were. {_TO_SAY_WHICH} Or pass the raw examples."
            )
        side = "transformed, as their files' names say" if True in named else "raw"
        self.notes.append(f"{problem}, so they were taken as {side}. {_TO_SAY_WHICH}")
        return True not in named


def _named_in(config: Any, job: Job) -> set[str]:
    names = set()
    for spec in config.model_specs:
        names.update([spec.example_weight_key, *spec.example_weight_keys.values()])
        if job.files_of(spec) is None:
            names.update([spec.prediction_key, *spec.prediction_keys.values()])
    for spec in (spec for spec in config.metrics_specs if spec.query_key):
        arguments = [metric_arguments(metric) for metric in spec.metrics]
        names.update(
            [spec.query_key, *(a.get(k) or "" for a in arguments for k in FEATURE_ARGUMENTS)]
        )
    return {*names, job.options.interval_key, *job.options.input_features.values()} - {""}
