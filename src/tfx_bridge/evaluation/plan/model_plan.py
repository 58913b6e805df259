"""Plans one model's part of a job: its features, its labels and the outputs that predict them."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job, ModelFiles
from tfx_bridge.evaluation.plan import comparability, label_checks
from tfx_bridge.evaluation.plan.metrics.rewriting import LabelNeeds, MetricPlan
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs import predictors
from tfx_bridge.evaluation.score.inputs.feature_source import Features, FeatureSource
from tfx_bridge.evaluation.score.inputs.saved_model import SavedModel, Signature, feature_for_input
from tfx_bridge.evaluation.score.inputs.scaling import find_scaling
from tfx_bridge.evaluation.score.inputs.transform_graph import TransformGraph
from tfx_bridge.evaluation.score.predictions import prediction_for
from tfx_bridge.evaluation.score.scorer import Model
from tfx_bridge.evaluation.score.targets import Targets, read_targets
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve

# The outputs that TFMA takes when a model has several and none is named.
_USUAL_OUTPUTS = ("scores", "outputs", "predictions", "logistic", "probabilities", "logits")


@dataclasses.dataclass(frozen=True)
class PlannedModel:
    """A model, and for each head a sample of its labels and its scores a position, if known."""

    model: Model
    sample: Features
    targets: Sequence[Targets]
    widths: Sequence[int | None]


class ModelPlanner:
    """Holds what the models of a job share: a sample of the examples, and their graph."""

    def __init__(self, job: Job, metrics: MetricPlan, *, tfma_runs_models: bool) -> None:
        self._job = job
        self._metrics = metrics
        self._tfma_runs_models = tfma_runs_models
        self.rows = job.examples.sample()
        self._seen = job.examples.stored_features(self.rows)
        self._new_source = functools.partial(FeatureSource, job.examples.format, self._seen)
        graph_uri = job.transform_graph_uri or (job.model and job.model.transform_graph_uri)
        self.graph = TransformGraph(graph_uri) if graph_uri else None
        self.is_raw = bool(self.graph) and not job.are_transformed
        if self.graph and job.are_transformed is None:
            self.is_raw = not self.graph.has_transformed(self._seen, job.examples.files)
            if not self.is_raw:
                comparability.check_written_with(job.examples.files, self.graph)

    def plan(self, spec: Any) -> PlannedModel:
        files = self._job.baseline if spec.is_baseline else self._job.model
        graph = self._own_graph(files)
        saved_model = SavedModel(files.path) if files and not self._tfma_runs_models else None
        source = self._source(graph, spec, files)
        sample = self._read_sample(source)
        labels = self._labels(spec, files, graph, source, sample)

        signature = saved_model.signature(spec.signature_name) if saved_model else None
        heads = [
            self._head(spec, label, needs, graph, sample, signature)
            for label, needs in zip(labels, self._metrics.needs, strict=True)
        ]
        if files and graph and self.graph and graph is not self.graph and not self.is_raw:
            comparability.check_features_agree(
                _read(graph, labels, signature), self.graph, graph, files
            )
            heads = [
                dataclasses.replace(
                    head, id_map=comparability.map_ids(head.label, self.graph, graph, files)
                )
                for head in heads
            ]
        predictor: predictors.Predictor = predictors.StoredPredictions([h.output for h in heads])
        if signature:
            predictor = predictors.bind(signature, source, sample)

        all_targets, widths = [], []
        for head in heads:
            weight_key = head.weight_key if head.weight_key in sample.for_labels else None
            targets = read_targets(head.label, sample.for_labels, weight_key)
            shape = signature.output_shapes[head.output] if signature else tf.TensorShape(None)
            all_targets.append(targets)
            largest_id = functools.partial(
                label_checks.largest_id, head, source, self._job.examples
            )
            widths.append(head.prediction.check_shape(targets, shape, largest_id))
            label_checks.check_for_undeclared_padding(head, targets)
        model = Model(spec.name, spec.is_baseline, source, predictor, heads)
        return PlannedModel(model, sample, all_targets, widths)

    def _own_graph(self, files: ModelFiles | None) -> TransformGraph | None:
        """Returns `self.graph` itself unless the model was trained with a different one."""
        if files is None or files.transform_graph_uri is None or self.graph is None:
            return self.graph
        own = TransformGraph(files.transform_graph_uri)
        return self.graph if own.is_same_as(self.graph) else own

    def _source(self, graph: TransformGraph | None, spec: Any, files: Any) -> FeatureSource:
        if graph and graph is not self.graph and self.is_raw:
            source = self._new_source(graph.raw_schema, graph=graph, is_raw=True)
            source.check_examples_fit(f"the transform graph of the model at {files.path}")
            return source
        if graph is None and files and spec.preprocessing_function_names:
            model = SavedModel(files.path)
            signatures = [model.signature(name) for name in spec.preprocessing_function_names]
            return dataclasses.replace(self._shared_source, preprocessors=signatures)
        return self._shared_source

    @functools.cached_property
    def _shared_source(self) -> FeatureSource:
        if self.graph is None:
            # A list of varying length would hide a label of the wrong size.
            fixed = [label.key for label in self._job.labels if label.encoding != "multi_hot"]
            fixed += [label.mask_key for label in self._job.labels if label.mask_key]
            source = self._new_source(self._job.schema, fixed_length=fixed)
            source.check_examples_fit("the schema")
            return source
        schema = self.graph.raw_schema if self.is_raw else self.graph.transformed_schema
        source = self._new_source(schema, graph=self.graph, is_raw=self.is_raw)
        source.check_examples_fit(f"the transform graph at {self.graph.uri}")
        return source

    def _read_sample(self, source: FeatureSource) -> Features:
        """Reads as many of the first rows as the budget allows: a graph may decode images."""
        row_bytes = max(1, source.read(self.rows[:1]).nbytes)
        return source.read(self.rows[: max(16, self._job.max_batch_bytes // 4 // row_bytes)])

    def _labels(
        self,
        spec: Any,
        files: ModelFiles | None,
        graph: TransformGraph | None,
        source: FeatureSource,
        sample: Features,
    ) -> list[ResolvedLabelTransform]:
        labels = self._job.labels
        if files and graph and (spec.is_baseline or graph is not self.graph):
            labels = comparability.recorded_labels(labels, files)
        keys = [key for label in labels for key in (label.key, label.mask_key) if key]
        schema = graph.transformed_schema if graph else source.label_schema(sample, keys)
        resolved = [_resolve(label, schema, graph) for label in labels]
        if files and graph and files.transform_graph_uri is None:
            is_another_model = spec.is_baseline and files != self._job.model
            check = (
                comparability.check_baseline if is_another_model else comparability.check_candidate
            )
            check(resolved, graph, files)
        return resolved

    def _head(
        self,
        spec: Any,
        label: ResolvedLabelTransform,
        needs: LabelNeeds,
        graph: TransformGraph | None,
        sample: Features,
        signature: Signature | None,
    ) -> Head:
        prediction = prediction_for(
            label,
            needs.columns,
            metric_says_logits=needs.says_logits,
            is_stored=not self._job.model,
        )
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
            output = choose_output(output, signature.output_shapes, f"signature {signature.name!r}")
        scaling = find_scaling(label, graph) if label.raw_key else None
        return Head(name, output, prediction, weight_key, scaling)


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
