"""Plans one model's part of a job: its features, its labels and the outputs that predict them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job, ModelFiles
from tfx_bridge.evaluation.plan import class_names, comparability, label_checks, outputs
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.found import Found
from tfx_bridge.evaluation.plan.metrics.rewriting import LabelNeeds, MetricPlan
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs import predictors
from tfx_bridge.evaluation.score.inputs.feature_source import Features, FeatureSource
from tfx_bridge.evaluation.score.inputs.graph_facts import Ending
from tfx_bridge.evaluation.score.inputs.saved_model import SavedModel, Signature
from tfx_bridge.evaluation.score.inputs.scaling import find_scaling
from tfx_bridge.evaluation.score.inputs.transform_graph import TransformGraph
from tfx_bridge.evaluation.score.predictions import prediction_for
from tfx_bridge.evaluation.score.runs import Model
from tfx_bridge.evaluation.score.targets import Targets
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve
from tfx_bridge.metrics import Need


@dataclasses.dataclass(frozen=True)
class PlannedModel:
    """A model, and for each head a sample of its labels and its scores a position, if known."""

    model: Model
    sample: Features
    first_row: Features
    targets: Sequence[Targets]
    widths: Sequence[int | None]

    @property
    def labels_a_row(self) -> list[float]:
        return [np.count_nonzero(each.mask) / len(each.mask) for each in self.targets]


class ModelPlanner:
    def __init__(
        self,
        job: Job,
        metrics: MetricPlan,
        examples: ExampleFeatures,
        found: Found,
        *,
        tfma_runs_models: bool,
    ) -> None:
        self._job, self._metrics, self._examples = job, metrics, examples
        self._found = found
        self._tfma_runs_models = tfma_runs_models
        self.notes: list[str] = []
        self.input_names: set[str] = set()

    def plan(self, spec: Any) -> PlannedModel:
        files = self._job.baseline if spec.is_baseline else self._job.model
        examples, graph = self._examples, self._own_graph(files)
        is_run_here = files and not self._tfma_runs_models
        saved_model = (
            SavedModel(files.path, self._job.input_features) if files and is_run_here else None
        )
        source = examples.source(graph, spec, files)
        sample = examples.sample(source)
        labels = self._labels(spec, files, graph, source, sample)
        unrecorded = None
        if files and graph and files.transform_graph_uri is None:
            unrecorded = comparability.Unrecorded(files, saved_model, graph)
            is_another = spec.is_baseline and files != self._job.model
            (unrecorded.check_baseline if is_another else unrecorded.check_candidate)(labels)
            unrecorded = unrecorded if is_another else None

        signature = saved_model.signature(spec.signature_name) if saved_model else None
        for each in filter(None, (signature, *source.preprocessors)):
            self.input_names.update(each.input_specs)
        heads = [
            self._head(spec, *each, graph, sample, signature)
            for each in zip(labels, self._job.labels, self._metrics.needs, strict=True)
        ]
        if (
            files
            and graph
            and examples.graph
            and graph is not examples.graph
            and not examples.is_raw
        ):
            given = _read(graph, labels, signature)
            comparability.check_features_agree(given, examples.graph, graph, files)
        if files:
            pairs = zip(heads, self._job.labels, strict=True)
            heads = [
                class_names.with_own_ids(*pair, examples, graph, files, sample) for pair in pairs
            ]
        predictor: predictors.Predictor = predictors.StoredPredictions([h.output for h in heads])
        if signature:
            predictor = predictors.bind(signature, source, sample)
        if unrecorded and graph:
            unrecorded.check_features(self._transformed_for(graph, labels, signature, predictor))

        targets, widths = [head.targets(sample) for head in heads], []
        for head, own in zip(heads, targets, strict=True):
            everywhere = (source, self._job.examples)
            largest_id = functools.partial(label_checks.largest_id, head, *everywhere)
            output = outputs.declared(head.output, self._job, sample, signature)
            own = own if head.id_map is None else own.renumbered(head.id_map)
            widths.append(head.prediction.check_output(own, output, largest_id))
            if not spec.is_baseline:
                self.notes += label_checks.check_for_undeclared_padding(head, own, *everywhere)
        heads = [dataclasses.replace(h, width=w) for h, w in zip(heads, widths, strict=True)]
        model = Model(spec.name, spec.is_baseline, source, predictor, heads)
        return PlannedModel(model, sample, source.read(examples.rows[:1]), targets, widths)

    def _own_graph(self, files: ModelFiles | None) -> TransformGraph | None:
        """Returns the examples' graph itself unless the model was trained with a different one."""
        shared = self._examples.graph
        if files is None or files.transform_graph_uri is None or shared is None:
            return shared
        own = TransformGraph(files.transform_graph_uri)
        return shared if own.is_same_as(shared) else own

    def _transformed_for(
        self,
        graph: TransformGraph,
        labels: Sequence[LabelTransform],
        signature: Signature | None,
        predictor: predictors.Predictor,
    ) -> set[str]:
        """Returns the features that a model is given as `graph` made them."""
        if not self._examples.is_raw:
            return _read(graph, labels, signature)
        if signature is None or signature.parsing.applies_transform:
            return set()
        return graph.traces.keys() & set(predictor.features)

    def _labels(
        self,
        spec: Any,
        files: ModelFiles | None,
        graph: TransformGraph | None,
        source: FeatureSource,
        sample: Features,
    ) -> list[ResolvedLabelTransform]:
        labels = self._job.labels
        is_reordered = files and any(
            class_names.are_reordered(label, own)
            for label in labels
            for own in files.labels
            if own.key == label.key
        )
        if (
            files
            and graph
            and (spec.is_baseline or is_reordered or graph is not self._examples.graph)
        ):
            labels = comparability.recorded_labels(labels, files)
        elif files and files.transform_graph_uri and not graph and not source.preprocessors:
            labels = comparability.labels_without_a_graph(labels, files)
        keys = [key for label in labels for key in (label.key, label.mask_key) if key]
        schema = graph.transformed_schema if graph else source.label_schema(sample, keys)
        return [_resolve(label, schema, graph) for label in labels]

    def _head(
        self,
        spec: Any,
        label: ResolvedLabelTransform,
        asked: LabelTransform,
        needs: LabelNeeds,
        graph: TransformGraph | None,
        sample: Features,
        signature: Signature | None,
    ) -> Head:
        name = str(label.output_name) if len(self._job.labels) > 1 else ""
        output_name = label.output_name or self._metrics.only_output_name
        weight_key = spec.example_weight_keys.get(output_name) or spec.example_weight_key or None
        if weight_key and not self._job.custom_extractors:
            _check_weight(weight_key, sample.for_labels)

        output = spec.prediction_keys.get(output_name) or spec.prediction_key
        if self._job.model is None:
            if not output:
                raise BridgeError("With no model, ModelSpec.prediction_key must name the scores.")
            if output not in sample.for_labels:
                raise unknown_name("The prediction_key", output, "features", sample.for_labels)
        else:
            output = spec.prediction_keys.get(output_name) or name or output or output_name
        if signature:
            output = outputs.choose(
                output, asked if label.prediction == "scores" else label, signature, self.notes
            )
        declared = outputs.declared(output, self._job, sample, signature)
        ending = (
            signature.facts.endings.get(output, Ending.UNKNOWN) if signature else Ending.UNKNOWN
        )
        if (spec.name, name) in self._found.probabilities:
            ending = Ending.PROBABILITIES
        label = comparability.as_predicted(label, asked, declared, needs.columns)
        if needs.says_logits and label.from_logits is None:
            label = dataclasses.replace(label, from_logits=True)
        is_stored = not self._job.model
        is_shown = self._job.worst_examples and label.prediction != "scores"
        columns = needs.columns | Need.PAIR if is_shown else needs.columns
        prediction = prediction_for(label, columns, ending, declared, is_stored=is_stored)
        scaling = find_scaling(label, graph) if label.raw_key else None
        length = None if label.key in sample.computed else self._examples.vector_length(label)
        is_text = declared.dtype == tf.string
        head = Head(name, output, prediction, weight_key, scaling, None, length, is_text)
        return class_names.with_found_names(head, sample, self._found.names.get((spec.name, name)))


def _resolve(label: LabelTransform, schema: Any, graph: Any) -> ResolvedLabelTransform:
    resolved = resolve(label, schema, graph.output if graph else None)
    if isinstance(label, ResolvedLabelTransform) and label.depth_is_lower_bound:
        return dataclasses.replace(resolved, depth_is_lower_bound=True)
    return resolved


def _read(
    graph: TransformGraph, labels: Sequence[LabelTransform], signature: Signature | None
) -> set[str]:
    """Returns the transformed features, other than labels, that a model's evaluation reads."""
    names = set(graph.traces)
    if signature:
        parsed = {name.partition("$")[0] for name, _ in signature.parsing.features}
        inputs = {signature.feature_for(name, graph.traces) for name in signature.input_specs}
        names = names & (parsed | inputs) or names
    masks = {label.mask_key for label in labels if label.mask_key}
    return (names | masks) - {label.key for label in labels}


def _check_weight(key: str, features: Mapping[str, Any]) -> None:
    if key not in features:
        raise unknown_name("The example weight", key, "features", features)
    if features[key].dtype == tf.string:
        raise BridgeError(f"The example weight {key!r} holds strings. It must hold numbers.")
