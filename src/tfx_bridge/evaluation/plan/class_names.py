"""Classes by name: between models, among a model's strings, and in the metrics that name them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.binding.binding import Binding
from tfx_bridge.evaluation.binding.own_metrics import OwnBinding
from tfx_bridge.evaluation.binding.thresholds import Threshold
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.transform_graph import TransformGraph
from tfx_bridge.evaluation.job import ModelFiles
from tfx_bridge.evaluation.plan import comparability
from tfx_bridge.evaluation.plan.example_features import ExampleFeatures
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.predictions import Ids
from tfx_bridge.labels import LabelTransform
from tfx_bridge.labels.arguments import MAX_DEPTH
from tfx_bridge.metrics import Need
from tfx_bridge.metrics.metric import is_part_of, part_name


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
    sample: Block,
) -> Head:
    """Gives a head the map from the ids that `label` describes to those that its model learned.

    `own` is the graph that the model was trained with.
    """
    graph, key = examples.graph, head.label.key
    has_others = label.given_names and head.label.given_names not in (None, label.given_names)
    if has_others and sample.computed_first[key].dtype != tf.string:
        tables = own.built_into(key) if own else set()
        if graph and tables and tables == graph.built_into(label.key):
            _check_same_order(label, head.label)
        elif not (tables and examples.is_raw):
            return _by_name(head, label)
    if own and graph and own is not graph and not examples.is_raw:
        id_map = comparability.map_ids(head.label, graph, own, files)
        return dataclasses.replace(head, id_map=id_map)
    return head


def are_all_known(head: Head) -> bool:
    """Whether the names of its classes are known before a run."""
    prediction = head.prediction
    return head.label.has_names or not (isinstance(prediction, Ids) and prediction.may_give_strings)


def check_named_classes(
    head: Head, found: Sequence[str], bindings: Sequence[Binding], thresholds: Sequence[Threshold]
) -> None:
    """Refuses a class, or a submetric, that a config names and the label does not have.

    `found` are the strings that were met in a run, and that the label does not name.
    """
    names = names_for_metrics(head, found)
    computed = {key for binding in bindings for key in binding.keys}
    others = [each.key for each in thresholds if each.key._replace(is_diff=False) not in computed]
    for binding in (b for b in bindings if isinstance(b, OwnBinding) and head.name in b.needs):
        metric, (own,) = binding.metric, binding.keys
        try:
            metric.check_classes(names)
        except BridgeError as error:
            raise BridgeError(f"{type(metric).__name__}: {error}") from None
        known = [part_name(own.name, part) for part in metric.part_names(names)]
        for key in (key for key in others if key.output_name == own.output_name):
            if is_part_of(key.name, own.name) and key.name not in known:
                raise unknown_name("The metric of a threshold", key.name, "numbers computed", known)


def names_for_metrics(head: Head, found: Sequence[str]) -> Sequence[str]:
    """A vocabulary may have millions, so they are made only for a metric that reads them."""
    return (*head.label.class_names, *found) if Need.NAMES in head.prediction.needs else ()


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
