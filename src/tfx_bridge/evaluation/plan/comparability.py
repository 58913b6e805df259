"""Decides which transform graph and vocabulary each model is scored with.

Vocabulary ids move between Transform runs, so a model is only right against labels made by the
graph that it was trained with.
"""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow as tf

from tfx_bridge.bundle import provenance
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.graphs import tracing
from tfx_bridge.evaluation.graphs.signature import SavedModel
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph, asset_digests
from tfx_bridge.evaluation.job import ModelFiles
from tfx_bridge.evaluation.plan import example_files
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve

_RECORD_IT = (
    "Train the baseline with tfx_bridge's Trainer and bundle=, or run once without baseline_model. "
    "A pushed model keeps its record only if tfx_bridge's Pusher pushed it."
)


def recorded_labels(labels: Sequence[LabelTransform], model: ModelFiles) -> list[LabelTransform]:
    """Returns the labels as a model was trained on them, reported as `labels` ask."""
    own_labels = []
    for label, own in zip(labels, _recorded(labels, model), strict=True):
        if own is not None:
            same_target = own.key == label.key
            if same_target and label.given_names and not own.has_names:
                # Its ids are taken to be these, as they are for a model with no record.
                own = _changed(own, depth=None, class_names=label.given_names)
            label = dataclasses.replace(
                own,
                from_logits=_from_logits(label, own),
                mask_key=own.mask_key or (label.mask_key if same_target else None),
                ignore_id=label.ignore_id
                if own.ignore_id is None and same_target
                else own.ignore_id,
                on_unknown=label.on_unknown,
                positive_class=None,
                raw_key=label.raw_key,
                output_name=own.output_name or label.output_name,
            )
        own_labels.append(label)
    return own_labels


def as_predicted(
    label: ResolvedLabelTransform, asked: LabelTransform, output: tf.TensorSpec
) -> ResolvedLabelTransform:
    """A record that says "scores" may only have left `prediction` out, so the output decides."""
    if label.prediction == "scores" and not (output.shape.rank and output.dtype.is_floating):
        logits = label.from_logits if asked.prediction == "scores" else None
        label = dataclasses.replace(label, prediction=asked.prediction, from_logits=logits)
    return label


def _changed(label: LabelTransform, **changes: Any) -> LabelTransform:
    """Returns an unresolved copy, since a resolved label takes no class_names."""
    return LabelTransform(**label.arguments() | changes)


def _from_logits(label: LabelTransform, own: LabelTransform) -> bool | None:
    is_unsaid = own.from_logits is None and own.prediction == "scores"
    return label.from_logits if is_unsaid else own.from_logits


def labels_without_a_graph(
    labels: Sequence[LabelTransform], baseline: ModelFiles
) -> list[LabelTransform]:
    """Returns stored labels as a baseline with a record reads them, if they can be its own."""
    graph, own_labels = TransformGraph(str(baseline.transform_graph_uri)), []
    for label, own in zip(labels, _recorded(labels, baseline), strict=True):
        if own is not None and (own.vocabulary or graph.built_into(own.key)):
            raise BridgeError(
                f"The baseline at {baseline.path} was trained on a label that its own Transform "
                f"run made, and nothing shows that {label.key!r} means the same. Pass the "
                "candidate's bundle= or transform_graph=."
            )
        if own is not None:
            label = _changed(label, prediction=own.prediction, from_logits=_from_logits(label, own))
            if own.given_names and not label.vocabulary:
                label = _changed(
                    label, depth=None, class_names=own.given_names, positive_class=None
                )
        own_labels.append(label)
    return own_labels


def _recorded(labels: Sequence[LabelTransform], model: ModelFiles) -> list[LabelTransform | None]:
    recorded = {label.output_name: label for label in model.labels}
    if len(labels) == len(model.labels) == 1:
        recorded = {labels[0].output_name: model.labels[0]}
    found = ((label, recorded.get(label.output_name)) for label in labels)
    return [own if own and own.encoding == label.encoding else None for label, own in found]


def check_written_with(files: Sequence[str], graph: TransformGraph) -> None:
    """Refuses transformed examples whose paths show them to be another Transform run's."""
    expected = provenance.origin_of(graph.uri)
    for uri, _ in example_files.first_written(files):
        found = provenance.origin_of(uri)
        if found and expected and not found.same_execution(expected):
            raise BridgeError(
                f"The transformed examples come from {found} and the graph from {expected}. "
                "Pass both from one Transform run, or pass the raw examples."
            )


class Unrecorded:
    """A model with no record. What its SavedModel carries is all that shows its transform graph."""

    def __init__(self, model: ModelFiles, loaded: SavedModel | None, graph: TransformGraph) -> None:
        self._path, self._loaded, self._graph = model.path, loaded, graph
        self._files = asset_digests(model.path)

    def check_candidate(self, labels: Sequence[LabelTransform]) -> None:
        """Takes it on trust, unless it carries the label's classes in another order."""
        for label in labels:
            facts = [fact for fact in self._graph.built_into(label.key) if fact.members]
            names = [label.vocabulary, *(n for fact in facts for n in self._vocabularies_of(fact))]
            other = [f"vocabulary {n!r}" for n in names if n in self._files and self._differs(n)]
            written = (fact for fact in facts if not self._vocabularies_of(fact))
            if any(self._has_rival(fact) and fact not in self._built_in for fact in written):
                other = [f"order of the classes of {label.key!r}"]
            if other:
                raise BridgeError(
                    f"The model at {self._path} carries another {other[0]} than the graph at "
                    f"{self._graph.uri}. Pass the bundle or the transform graph that it was "
                    "trained with."
                )

    def check_baseline(self, labels: Sequence[LabelTransform]) -> None:
        """Refuses it unless its labels can be shown to be the same."""
        for label in labels:
            reason = self._doubt(label.key)
            if label.vocabulary and self._differs(label.vocabulary):
                reason = f"it does not carry the same vocabulary {label.vocabulary!r}"
            if reason:
                raise self._refusal(f"label {label.key!r}", reason, _RECORD_IT)

    def check_features(self, names: Collection[str]) -> None:
        """Refuses to give a baseline features that its own graph may have made differently."""
        for name in sorted(names):
            reason = self._doubt(name)
            if not (self._graph.built_into(name) or self._graph.passes_through(name)):
                reason = "preprocessing_fn changes it, and may have done so in another way before"
            if reason:
                fix = f"It can be scored if its signature transforms raw examples. {_RECORD_IT}"
                raise self._refusal(f"feature {name!r}", reason, fix)

    def _doubt(self, name: str) -> str | None:
        for fact in sorted(self._graph.built_into(name), reverse=True):
            files = self._vocabularies_of(fact)
            differing = [each for each in files if self._differs(each)]
            if files and not differing:
                continue
            is_contradicted = not self._files.keys().isdisjoint(differing) or self._has_rival(fact)
            if fact in self._built_in and not is_contradicted:
                continue
            if differing:
                return f"it does not carry the same vocabulary {differing[0]!r}"
            if fact.kind == "statistic":
                return "Transform may have scaled or bucketized it by what it saw in the data"
            return f"it does not carry the same {fact.kind} of classes"
        return None

    def _differs(self, vocabulary: str | None) -> bool:
        return self._files.get(str(vocabulary)) != self._graph.vocabularies.get(str(vocabulary))

    def _vocabularies_of(self, fact: tracing.BuiltIn) -> list[str]:
        tables = self._graph.vocabulary_tables if fact.kind == "table" else {}
        return [name for name, table in tables.items() if table == fact]

    def _has_rival(self, fact: tracing.BuiltIn) -> bool:
        """Whether it carries the same classes in an order that the graph does not have."""
        own = {each for name in self._graph.traces for each in self._graph.built_into(name)}
        return any(each.members and each.members == fact.members for each in self._built_in - own)

    @functools.cached_property
    def _built_in(self) -> set[tracing.BuiltIn]:
        if not tf.saved_model.contains_saved_model(self._path):
            return set()
        return tracing.built_into((self._loaded or SavedModel(self._path)).loaded)

    def _refusal(self, what: str, reason: str, fix: str) -> BridgeError:
        return BridgeError(
            f"The baseline at {self._path} has no record of its transform graph, and {what} "
            f"cannot be shown to mean the same for it: {reason}. {fix}"
        )


def check_features_agree(
    names: Collection[str], graph: TransformGraph, own: TransformGraph, model: ModelFiles
) -> None:
    """Refuses to give a model features that `graph` made differently from its `own` graph."""
    differing = sorted(name for name in names if own.traces[name] != graph.traces.get(name))
    if differing:
        raise _needs_raw_examples(model, f"makes {differing} differently")


def as_stored(
    label: ResolvedLabelTransform, graph: TransformGraph, own: TransformGraph, model: ModelFiles
) -> ResolvedLabelTransform | None:
    """Returns a model's label as `graph` stored it, if that is not as its `own` graph would."""
    stored_trace = graph.traces.get(label.key)
    if own.traces[label.key] == stored_trace:
        return None
    if label.vocabulary in graph.vocabularies and stored_trace:
        stored = resolve(_changed(label, depth=None), graph.transformed_schema, graph.output)
        # A word that the stored ids do not name is lost, and the model may know it.
        is_lossy = stored.num_oov_buckets or label.on_unknown == "skip"
        is_whole = not is_lossy or set(stored.tokens) >= set(label.tokens)
        if is_whole and own.traces[label.key].structure == stored_trace.structure:
            return stored
    raise _needs_raw_examples(model, f"makes label {label.key!r} differently")


def _needs_raw_examples(model: ModelFiles, problem: str) -> BridgeError:
    return BridgeError(
        f"The model at {model.path} was trained with another transform graph, which {problem}, so "
        "it cannot be scored on these transformed examples. Pass the raw ones as examples=, and "
        "each model is scored with its own graph."
    )
