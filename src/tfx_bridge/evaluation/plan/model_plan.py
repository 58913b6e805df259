"""Plans one model's part of a job: its features, its labels and the outputs that predict them."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job, ModelFiles
from tfx_bridge.evaluation.plan import comparability, label_checks
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.metrics.rewriting import LabelNeeds, MetricPlan
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs import predictors
from tfx_bridge.evaluation.score.inputs.feature_source import Features, FeatureSource
from tfx_bridge.evaluation.score.inputs.graph_facts import Ending
from tfx_bridge.evaluation.score.inputs.saved_model import SavedModel, Signature, feature_for_input
from tfx_bridge.evaluation.score.inputs.scaling import find_scaling
from tfx_bridge.evaluation.score.inputs.transform_graph import TransformGraph
from tfx_bridge.evaluation.score.predictions import prediction_for
from tfx_bridge.evaluation.score.scorer import Model
from tfx_bridge.evaluation.score.targets import Targets
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve

# The outputs that TFMA takes when a model has several and none is named.
_USUAL_OUTPUTS = ("scores", "outputs", "predictions", "logistic", "probabilities", "logits")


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
    """`found_probabilities` are the heads, by model and name, that an earlier run saw give them."""

    def __init__(
        self,
        job: Job,
        metrics: MetricPlan,
        examples: ExampleFeatures,
        found_probabilities: Collection[tuple[str, str]],
        *,
        tfma_runs_models: bool,
    ) -> None:
        self._job, self._metrics, self._examples = job, metrics, examples
        self._found_probabilities = found_probabilities
        self._tfma_runs_models = tfma_runs_models
        self.notes: list[str] = []

    def plan(self, spec: Any) -> PlannedModel:
        files = self._job.baseline if spec.is_baseline else self._job.model
        examples, graph = self._examples, self._own_graph(files)
        saved_model = SavedModel(files.path) if files and not self._tfma_runs_models else None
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
        heads = [
            self._head(spec, label, needs, graph, sample, signature)
            for label, needs in zip(labels, self._metrics.needs, strict=True)
        ]
        has_own_graph = graph is not examples.graph
        if files and graph and examples.graph and has_own_graph and not examples.is_raw:
            given = _read(graph, labels, signature)
            comparability.check_features_agree(given, examples.graph, graph, files)
            heads = [
                dataclasses.replace(
                    head, id_map=comparability.map_ids(head.label, examples.graph, graph, files)
                )
                for head in heads
            ]
        predictor: predictors.Predictor = predictors.StoredPredictions([h.output for h in heads])
        if signature:
            predictor = predictors.bind(signature, source, sample)
        if unrecorded and graph:
            unrecorded.check_features(self._transformed_for(graph, labels, signature, predictor))

        targets, widths = [head.targets(sample) for head in heads], []
        for head, own in zip(heads, targets, strict=True):
            shape = signature.output_shapes[head.output] if signature else tf.TensorShape(None)
            everywhere = (source, self._job.examples)
            largest_id = functools.partial(label_checks.largest_id, head, *everywhere)
            widths.append(head.prediction.check_shape(own, shape, largest_id))
            if not spec.is_baseline:
                self.notes += label_checks.check_for_undeclared_padding(head, own, *everywhere)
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
        if files and graph and (spec.is_baseline or graph is not self._examples.graph):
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
        ending = Ending.UNKNOWN
        if signature:
            named, outputs = output, signature.output_shapes
            output = choose_output(named, outputs, f"signature {signature.name!r}")
            ending = signature.facts.endings.get(output, ending)
            if not named and len(outputs) > 1:
                self.notes.append(
                    f"Of the outputs {sorted(outputs)}, {output!r} was scored, as TFMA would. To "
                    "choose, set output_name= in the LabelTransform."
                )
        if (spec.name, name) in self._found_probabilities:
            ending = Ending.PROBABILITIES
        if needs.says_logits and label.from_logits is None:
            label = dataclasses.replace(label, from_logits=True)
        prediction = prediction_for(label, needs.columns, ending, is_stored=not self._job.model)
        scaling = find_scaling(label, graph) if label.raw_key else None
        length = None if label.key in sample.computed else self._examples.vector_length(label)
        return Head(name, output, prediction, weight_key, scaling, vector_length=length)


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
        inputs = {feature_for_input(name, graph.traces) for name in signature.input_specs}
        names = names & (parsed | inputs) or names
    masks = {label.mask_key for label in labels if label.mask_key}
    return (names | masks) - {label.key for label in labels}


def _check_weight(key: str, features: Mapping[str, Any]) -> None:
    if key not in features:
        raise unknown_name("The example weight", key, "features", features)
    if features[key].dtype == tf.string:
        raise BridgeError(f"The example weight {key!r} holds strings. It must hold numbers.")


def choose_output(named: str, outputs: Collection[str], whose: str) -> str:
    if named and named not in outputs:
        raise unknown_name("The model output", named, f"outputs of {whose}", outputs)
    candidates = list(outputs) if len(outputs) == 1 else [n for n in _USUAL_OUTPUTS if n in outputs]
    if not named and not candidates:
        raise BridgeError(
            f"The outputs of {whose} are {sorted(outputs)}. Say which one the label "
            "belongs to, with output_name= in its LabelTransform."
        )
    return named or candidates[0]
