"""Classes by name: between models, among a model's strings, and in the metrics that name them."""

import dataclasses

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import ModelFiles
from tfx_bridge.evaluation.plan import comparability
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.plan.metrics.rewriting import MetricPlan
from tfx_bridge.evaluation.score.heads import Head
from tfx_bridge.evaluation.score.inputs.feature_source import Features
from tfx_bridge.evaluation.score.inputs.transform_graph import TransformGraph
from tfx_bridge.evaluation.score.predictions import Ids
from tfx_bridge.labels import LabelTransform
from tfx_bridge.labels.arguments import MAX_DEPTH
from tfx_bridge.metrics import Need


def are_reordered(label: LabelTransform, own: LabelTransform) -> bool:
    """Whether both list some class, under different ids."""
    ids = {name: index for index, name in enumerate(label.given_names or ())}
    return any(ids.get(name, index) != index for index, name in enumerate(own.given_names or ()))


def with_own_ids(
    head: Head,
    label: LabelTransform,
    examples: ExampleFeatures,
    own: TransformGraph | None,
    files: ModelFiles,
    sample: Features,
) -> Head:
    """Gives a head the map from the ids that `label` describes to those that its model learned.

    `own` is the graph that the model was trained with.
    """
    graph, key = examples.graph, head.label.key
    has_others = label.given_names and head.label.given_names not in (None, label.given_names)
    if has_others and sample.for_labels[key].dtype != tf.string:
        tables = own.built_into(key) if own else set()
        if graph and tables and tables == graph.built_into(label.key):
            _check_same_order(label, head.label)
        elif not (tables and examples.is_raw):
            return _by_name(head, label)
    if own and graph and own is not graph and not examples.is_raw:
        id_map = comparability.map_ids(head.label, graph, own, files)
        return dataclasses.replace(head, id_map=id_map)
    return head


def with_found_names(head: Head, sample: Features, found: tuple[bytes, ...] | None) -> Head:
    """Strings with no class_names are their own. The sample's spare most jobs a second run."""
    if not (isinstance(head.prediction, Ids) and head.prediction.reads_classes):
        return head
    if found is None and not head.label.has_names:
        targets = head.targets(sample)
        strings = () if targets.source is None else targets.source[targets.mask != 0]
        found = tuple(sorted(set(strings)))
    prediction = dataclasses.replace(head.prediction, more_names=found or ())
    return dataclasses.replace(head, prediction=prediction)


def has_all_names(head: Head) -> bool:
    """Whether they are known before a run."""
    return head.label.has_names or not head.gives_strings


def check_named_classes(metrics: MetricPlan, model: str, head: Head) -> None:
    """Refuses a class, or a part of a metric, that a config names and the label does not have."""
    for key, metric in metrics.own.items():
        if key.model_name != model or (head.name and key.output_name != head.name):
            continue
        has_names = Need.NAMES in head.prediction.needs
        names = head.prediction.class_names if has_names else ()
        try:
            metric.check_classes(names)
        except BridgeError as error:
            raise BridgeError(f"{type(metric).__name__}: {error}") from None
        part = metrics.parts.get(key)
        if part and part not in (parts := metric.part_names(names)):
            whole = key.name.removesuffix(part)
            known = (whole + each for each in parts)
            raise unknown_name("The metric of a threshold", key.name, "numbers computed", known)


def _check_same_order(label: LabelTransform, own: LabelTransform) -> None:
    if are_reordered(label, own):
        raise BridgeError(
            f"A model was trained with the class_names of label {label.key!r} in another order, "
            "but its transform graph numbers the classes as this one does. Correct class_names, "
            "or run once without baseline_model."
        )


def _by_name(head: Head, label: LabelTransform) -> Head:
    ids = {name: index for index, name in enumerate(head.label.tokens)}
    as_stored = dataclasses.replace(head.label, ignore_id=label.ignore_id)
    return dataclasses.replace(
        head,
        prediction=dataclasses.replace(head.prediction, label=as_stored),
        id_map=np.array([ids.get(name, MAX_DEPTH) for name in label.tokens]),
    )
