"""Decides which transform graph and vocabulary each model is scored with.

Vocabulary ids move between Transform runs, so a model is only right against labels made by the
graph that it was trained with.
"""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from tfx_bridge import storage
from tfx_bridge.bundle import provenance
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import ModelFiles
from tfx_bridge.evaluation.score.inputs.transform_graph import TransformGraph, asset_digests
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve


def recorded_labels(labels: Sequence[LabelTransform], model: ModelFiles) -> list[LabelTransform]:
    """Returns the labels as a model was trained on them, reported as `labels` ask."""
    recorded = {label.output_name: label for label in model.labels}
    if len(labels) == len(model.labels) == 1:
        recorded = {labels[0].output_name: model.labels[0]}
    own_labels = []
    for label in labels:
        own = recorded.get(label.output_name)
        if own is not None and own.encoding == label.encoding:
            same_target = own.key == label.key
            label = dataclasses.replace(
                own,
                from_logits=label.from_logits if own.from_logits is None else own.from_logits,
                mask_key=own.mask_key or (label.mask_key if same_target else None),
                ignore_id=label.ignore_id
                if own.ignore_id is None and same_target
                else own.ignore_id,
                on_unknown=label.on_unknown,
                raw_key=label.raw_key,
                output_name=own.output_name or label.output_name,
            )
        own_labels.append(label)
    return own_labels


def check_written_with(files: Sequence[str], graph: TransformGraph) -> None:
    """Refuses transformed examples whose paths show them to be another Transform run's."""
    expected = provenance.origin_of(graph.uri)
    for uri in {storage.parent(storage.parent(path)) for path in files}:
        found = provenance.origin_of(uri)
        if found and expected and not found.same_execution(expected):
            raise BridgeError(
                f"The transformed examples come from {found} and the graph from {expected}. "
                "Pass both from one Transform run, or pass the raw examples."
            )


def check_candidate(
    labels: Sequence[LabelTransform], graph: TransformGraph, model: ModelFiles
) -> None:
    """Takes a candidate without a record on trust, unless it carries another vocabulary."""
    carried = asset_digests(model.path)
    for name in (label.vocabulary for label in labels if label.vocabulary in carried):
        if carried[str(name)] != graph.vocabularies.get(str(name)):
            raise BridgeError(
                f"The model at {model.path} carries another vocabulary {name!r} than the graph at "
                f"{graph.uri}. Pass the bundle or the transform graph that it was trained with."
            )


def check_baseline(
    labels: Sequence[LabelTransform], graph: TransformGraph, baseline: ModelFiles
) -> None:
    """Refuses a baseline without a record, unless its labels can be shown to be the same."""
    carried = asset_digests(baseline.path)
    for label in labels:
        trace = graph.traces[label.key]
        names = [label.vocabulary] if label.vocabulary else []
        if trace.has_table and not names:
            names = list(graph.vocabularies)
        differing = [name for name in names if carried.get(name) != graph.vocabularies.get(name)]
        if differing:
            reason = f"it does not carry the same vocabulary {differing[0]!r}"
        elif trace.has_float and not names:
            reason = "Transform may have scaled or bucketized it by what it saw in the data"
        else:
            continue
        raise BridgeError(
            f"The baseline at {baseline.path} has no record of its transform graph, and label "
            f"{label.key!r} cannot be shown to mean the same for it: {reason}. Train the baseline "
            "with tfx_bridge's Trainer and bundle=, or run once without baseline_model."
        )


def check_features_agree(
    names: Collection[str], graph: TransformGraph, own: TransformGraph, model: ModelFiles
) -> None:
    """Refuses to give a model features that `graph` made differently from its `own` graph."""
    differing = sorted(name for name in names if own.traces[name] != graph.traces.get(name))
    if differing:
        raise _needs_raw_examples(model, f"makes {differing} differently")


def map_ids(
    label: ResolvedLabelTransform, graph: TransformGraph, own: TransformGraph, model: ModelFiles
) -> np.ndarray | None:
    """Returns the map from the label ids that `graph` stored to those of the model's `own`."""
    stored_trace = graph.traces.get(label.key)
    if own.traces[label.key] == stored_trace:
        return None
    if label.vocabulary in graph.vocabularies and label.encoding != "identity" and stored_trace:
        stored = resolve(label, graph.transformed_schema, graph.output)
        own_ids = {token: index for index, token in enumerate(label.tokens, label.id_offset)}
        same_steps = own.traces[label.key].structure == stored_trace.structure
        if same_steps and own_ids.keys() == set(stored.tokens):
            id_map = np.arange(max(label.vocabulary_depth, label.depth or 0))
            id_map[label.id_offset :][: len(own_ids)] = [own_ids[each] for each in stored.tokens]
            ignored = label.ignore_id
            if ignored is None or not 0 <= ignored < len(id_map) or id_map[ignored] == ignored:
                return id_map
    raise _needs_raw_examples(model, f"makes label {label.key!r} differently")


def _needs_raw_examples(model: ModelFiles, problem: str) -> BridgeError:
    return BridgeError(
        f"The model at {model.path} was trained with another transform graph, which {problem}, so "
        "it cannot be scored on these transformed examples. Pass the raw ones as examples=, and "
        "each model is scored with its own graph."
    )
