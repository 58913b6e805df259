"""Plans the candidate or the baseline: how it is fed, and its labels and outputs."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.binding.bind import outputs_of, single_metrics
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.scaling import find_scaling
from tfx_bridge.evaluation.graphs.signature import KERAS_CALL, Signature
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.evaluation.job import MissingFeature
from tfx_bridge.evaluation.models.extracted import ExtractedModel
from tfx_bridge.evaluation.models.frame_model import FrameModel
from tfx_bridge.evaluation.models.model import Model
from tfx_bridge.evaluation.models.saved_model import fed_signature
from tfx_bridge.evaluation.models.stored_columns import StoredColumns
from tfx_bridge.evaluation.plan import (
    class_names,
    comparability,
    label_inference,
    other_models,
    outputs,
)
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.first_look import LabelValues, Predictions
from tfx_bridge.evaluation.plan.opening import OpenedModel
from tfx_bridge.evaluation.scoring.heads import NO_LABEL, Head
from tfx_bridge.evaluation.scoring.model_pass import EvaluatedModel
from tfx_bridge.evaluation.scoring.predictions import prediction_for
from tfx_bridge.evaluation.scoring.predictions.unpaired import Unpaired
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve
from tfx_bridge.metrics import Need


@dataclasses.dataclass(frozen=True)
class PlannedModel:
    """A model, and the first rows as it reads them. Its heads get their needs later."""

    evaluated: EvaluatedModel
    sample: Block
    notes: Sequence[str] = ()
    guessed_outputs: Collection[str] = ()  # Those that were taken for their names, from several.

    def with_heads(self, heads: Sequence[Head]) -> "PlannedModel":
        return dataclasses.replace(self, evaluated=dataclasses.replace(self.evaluated, heads=heads))


class ModelPlanner:
    """`labels` is by output name, and holds None for a label that is to be inferred."""

    def __init__(
        self,
        opened: OpenedModel,
        config: Any,
        labels: Mapping[str, LabelTransform | None],
        examples: ExampleFeatures,
    ) -> None:
        self._opened, self._config, self._labels, self._examples = opened, config, labels, examples
        self._job, self._spec, self._files = examples.job, opened.spec, opened.files
        self._graph = self._own_graph()
        self._source = examples.source(self._graph, opened)
        self._sample = examples.sample(self._source)
        self._notes: list[str] = []
        self._guessed: set[str] = set()

    def plan(self) -> PlannedModel:
        try:
            return self._plan()
        except MissingFeature as error:
            raise error.for_baseline() if self._spec.is_baseline else error from None

    def _plan(self) -> PlannedModel:
        asked = [self._asked(name) for name in self._labels]
        labels = self._as_trained([each.label for each in asked])
        unrecorded = self._checked_for_want_of_a_record(labels)
        examples, graph, files = self._examples, self._graph, self._files
        if (
            files
            and graph
            and examples.graph
            and graph is not examples.graph
            and not examples.is_raw
        ):
            comparability.check_features_agree(self._read(labels), examples.graph, graph, files)
        self._check_all_is_made(labels)
        heads = [self._head(*each) for each in zip(self._labels, labels, asked, strict=True)]
        if files:
            heads = [
                class_names.with_own_ids(head, each.label, examples, graph, files, self._sample)
                for head, each in zip(heads, asked, strict=True)
            ]
        if len(heads) == 1 and (listed := label_inference.class_list(self._model, self._sample)):
            heads = [class_names.with_named_columns(heads[0], *listed)]
        if unrecorded:
            unrecorded.check_features(self._transformed_inputs(labels))
        model = self._model
        if len(heads) == 1 and (self._job.finds_task or not self.signature):
            heads[0], model = other_models.with_one_score(heads[0], model, self._sample)
        spec = self._spec
        evaluated = EvaluatedModel(spec.name, spec.is_baseline, self._source, model, heads)
        return PlannedModel(evaluated, self._sample, self._notes, self._guessed)

    @functools.cached_property
    def signature(self) -> Signature | None:
        """With no label transform, a Keras 2 model is called directly where stock would do so."""
        if (saved := self._opened.saved) is None:
            return None
        default = saved.signature(self._spec.signature_name)
        if self._spec.signature_name or self._job.labels or KERAS_CALL not in saved.functions:
            return default
        direct = saved.signature(KERAS_CALL)
        is_fed = all(direct.feature_for(name, self._sample.stored) for name in direct.input_specs)
        would_skip_transform = default.parsing.applies_transform and self._job.from_example_gen
        return direct if is_fed and not would_skip_transform else default

    @functools.cached_property
    def _model(self) -> Model:
        if self.signature:
            return fed_signature(self.signature, self._source, self._sample)
        if predictor := self._opened.predictor:
            hidden = other_models.hidden_features(self._answers(), self._source, self._sample)
            given = self._job.options.input_features
            return FrameModel.of(predictor, self._sample, hidden, given, self._notes)
        if self._files:
            return ExtractedModel(self._spec.name)
        keys = list(map(self._prediction_key, self._labels))
        for key in (
            set(keys) & set(map(self._label_key, self._labels)) if self._job.finds_task else ()
        ):
            raise BridgeError(
                f"{key!r} is given as the label and as its prediction. Name two columns."
            )
        # Columns that are called after the classes may be listed in any order.
        label, columns = next(iter(self._labels.values())), self._source.stacks.get(keys[0], ())
        are_named = set(columns) <= set((label and label.given_names) or ())
        return StoredColumns.of(keys, self._sample, columns if are_named else ())

    def first_look(self, output_name: str) -> tuple[LabelValues, Predictions]:
        """Returns what one label and its predictions look like, for finding the task."""
        label, reading = self._labels[output_name], (self._sample, self._source, self._job.examples)
        wants_ids = bool(label and label.prediction != "scores")
        try:
            output = self._output((label and label.output_name) or output_name, wants_ids=wants_ids)
            predictions = Predictions.of(self._model, output, *reading)
        except MissingFeature as error:
            raise error.for_baseline() if self._spec.is_baseline else error from None
        return LabelValues.of(self._label_key(output_name), *reading), predictions

    def _label_key(self, output_name: str) -> str:
        label = self._labels[output_name]
        return label.key if label else label_inference.label_key(self._spec, output_name)

    def _answers(self) -> set[str]:
        """The labels, their masks, and any model's stored predictions."""
        names = {*map(self._label_key, self._labels)}
        names.update(label.mask_key or "" for label in self._labels.values() if label)
        for spec in (each for each in self._config.model_specs if not self._job.files_of(each)):
            names.update([spec.prediction_key, *spec.prediction_keys.values()])
        return names - {""}

    def _own_graph(self) -> TransformGraph | None:
        """Returns the examples' graph itself unless the model was trained with a different one."""
        shared, files = self._examples.graph, self._files
        if files is None or files.transform_graph_uri is None or shared is None:
            return shared
        own = TransformGraph(files.transform_graph_uri)
        return shared if own.is_same_as(shared) else own

    def _asked(self, output_name: str) -> label_inference.Inferred:
        if label := self._labels[output_name]:
            return label_inference.Inferred(label)
        key = label_inference.label_key(self._spec, output_name)
        if self.signature and not self._graph:
            used = self.signature.name
            label_inference.check_no_other_label(key, self._opened, used, self._job, self._sample)
        readers = self._readers(output_name)
        output, weight_key = (
            self._output(output_name, wants_ids=False),
            self._weight_key(output_name),
        )
        label, is_paired = label_inference.infer(
            key, self._model, output, readers, weight_key, self._sample
        )
        if (label.ignore_id or 0) < 0 and readers.need_label:
            self._notes.append(f"The id {label.ignore_id} of label {key!r} was taken as padding.")
        named = dataclasses.replace(label, output_name=output_name or None)
        return label_inference.Inferred(named, is_paired)

    def _readers(self, output_name: str) -> label_inference.Readers:
        names, specs = list(self._labels), single_metrics(self._config)
        own = [spec for spec in specs if len(names) == 1 or output_name in outputs_of(spec, names)]
        return label_inference.Readers(own, has_compiled_metrics=self._opened.compiled is not None)

    def _as_trained(self, labels: Sequence[LabelTransform]) -> list[ResolvedLabelTransform]:
        files, graph = self._files, self._graph
        if files and graph:
            pairs = (
                (label, own) for label in labels for own in files.labels if own.key == label.key
            )
            is_reordered = any(class_names.are_reordered(*pair) for pair in pairs)
            if self._spec.is_baseline or is_reordered or graph is not self._examples.graph:
                labels = comparability.recorded_labels(labels, files)
        elif files and files.transform_graph_uri and not self._source.preprocessors:
            labels = comparability.labels_without_a_graph(labels, files)
        keys = {key for label in labels for key in (label.key, label.mask_key) if key} - {NO_LABEL}
        schema = (
            graph.transformed_schema if graph else self._source.label_schema(self._sample, keys)
        )
        return [_resolve(label, schema, graph) for label in labels]

    def _checked_for_want_of_a_record(
        self, labels: Sequence[LabelTransform]
    ) -> comparability.Unrecorded | None:
        """Returns a baseline whose features remain to be checked."""
        files, labels = self._files, [label for label in labels if label.key != NO_LABEL]
        if not (files and self._graph and files.transform_graph_uri is None):
            return None
        unrecorded = comparability.Unrecorded(files, self._opened.saved, self._graph)
        if self._spec.is_baseline and files != self._job.model:
            unrecorded.check_baseline(labels)
            return unrecorded
        unrecorded.check_candidate(labels)
        return None

    def _head(
        self, output_name: str, label: ResolvedLabelTransform, asked: label_inference.Inferred
    ) -> Head:
        wants_ids = {label.prediction, asked.label.prediction} != {"scores"}
        output = self._output(label.output_name or output_name, wants_ids=wants_ids)
        spec = self._model.outputs.get(output, tf.TensorSpec(None))
        label = comparability.as_predicted(label, asked.label, spec)
        prediction = (
            prediction_for(
                label, Need.NOTHING, spec, self._model.ending(output), is_stored=not self._files
            )
            if asked.is_paired
            else Unpaired(label, Need.NOTHING)
        )
        is_computed = label.key in self._sample.computed
        return Head(
            name=output_name if len(self._labels) > 1 else "",
            output=output,
            prediction=prediction,
            positive_class=asked.label.positive_class,
            has_numerals=self._job.has_numerals,
            weight_key=self._weight_key(output_name),
            scaling=find_scaling(label, self._graph) if label.raw_key else None,
            vector_length=None if is_computed else self._examples.vector_length(label),
        )

    def _prediction_key(self, output_name: str) -> str:
        if not (key := self._spec.prediction_keys.get(output_name) or self._spec.prediction_key):
            raise BridgeError("With no model, ModelSpec.prediction_key must name the scores.")
        return str(key)

    def _output(self, output_name: str, *, wants_ids: bool) -> str:
        if not self._files:
            return self._prediction_key(output_name)
        spec, one_of_several = self._spec, output_name * (len(self._labels) > 1)
        named = (
            spec.prediction_keys.get(output_name)
            or one_of_several
            or spec.prediction_key
            or output_name
        )
        if self._opened.is_extracted:
            return str(named)
        specs = self.signature.output_specs if self.signature else self._model.outputs
        # As in stock, prediction_key only chooses among several, and a count needs no choice.
        readers = self._readers(output_name)
        only_counts = readers.only_count and bool(readers.specs or not self._job.finds_task)
        is_any = len(specs) == 1 or (not named and only_counts)
        if is_any and not (self._job.labels or output_name):
            return min(specs)
        whose = f"signature {self.signature.name!r}" if self.signature else "the model"
        chosen = outputs.choose(named, specs, whose, self._notes, wants_ids=wants_ids)
        self._guessed |= set() if named else {chosen}
        return chosen

    def _check_all_is_made(self, labels: Sequence[LabelTransform]) -> None:
        """A baseline's own graph makes only what it can of rows that lack a feature."""
        graph = self._source.graph
        if graph is None or graph is self._examples.graph:
            return
        read = {name for label in labels for name in (label.key, label.mask_key)}
        if (signature := self.signature) and not signature.parsing.applies_transform:
            read.update(signature.feature_for(name, graph.traces) for name in signature.input_specs)
            read.update(name for name, _ in signature.parsing.features)
        for name in sorted((graph.traces.keys() & read) - self._sample.computed.keys()):
            lacking = graph.traces[name].inputs - self._sample.stored.keys()
            raise MissingFeature(f"The rows lack {lacking}.", ", ".join(map(repr, sorted(lacking))))

    def _weight_key(self, output_name: str) -> str | None:
        key = self._spec.example_weight_keys.get(output_name) or self._spec.example_weight_key
        features = self._sample.computed_first
        if key and not self._job.custom_extractors:
            if key not in features:
                raise unknown_name("The example weight", key, "features", features)
            if features[key].dtype == tf.string:
                raise BridgeError(
                    f"The example weight {key!r} holds strings. It must hold numbers."
                )
        return key or None

    def _transformed_inputs(self, labels: Sequence[LabelTransform]) -> set[str]:
        """Returns the features that the model is given as its graph made them."""
        assert self._graph is not None
        if not self._examples.is_raw:
            return self._read(labels)
        if self.signature is None or self.signature.parsing.applies_transform:
            return set()
        return self._graph.traces.keys() & set(self._model.required_features)

    def _read(self, labels: Sequence[LabelTransform]) -> set[str]:
        """Returns the transformed features, other than labels, that its evaluation reads."""
        assert self._graph is not None
        names = set(self._graph.traces)
        if signature := self.signature:
            parsed = {name.partition("$")[0] for name, _ in signature.parsing.features}
            inputs = {signature.feature_for(name, names) for name in signature.input_specs}
            names = names & (parsed | inputs) or names
        masks = {label.mask_key for label in labels if label.mask_key}
        return (names | masks) - {label.key for label in labels}


def _resolve(label: LabelTransform, schema: Any, graph: Any) -> ResolvedLabelTransform:
    if label.key == NO_LABEL:
        return ResolvedLabelTransform.of(label)
    resolved = resolve(label, schema, graph.output if graph else None)
    if isinstance(label, ResolvedLabelTransform) and label.depth_is_lower_bound:
        return dataclasses.replace(resolved, depth_is_lower_bound=True)
    return resolved
