"""Classes by name: between models, among a model's strings, and in the metrics that name them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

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
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.labels import LabelTransform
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
    """Has a head read its labels as they are stored, where its model numbers them otherwise.

    `label` describes the stored ids, and `own` is the graph that the model was trained with.
    """
    graph, key = examples.graph, head.label.key
    has_others = label.given_names and head.label.given_names not in (None, label.given_names)
    if has_others and sample.computed_first[key].dtype != tf.string:
        tables = own.built_into(key) if own else set()
        if graph and tables and tables == graph.built_into(label.key):
            _check_same_order(label, head.label)
        elif not (tables and examples.is_raw):
            names: Any = {
                "tokens": label.tokens,
                "depth": label.depth,
                "ignore_id": label.ignore_id,
            }
            return dataclasses.replace(
                head, read_as=dataclasses.replace(head.label_read(), **names)
            )
    if own and graph and own is not graph and not examples.is_raw:
        stored = comparability.as_stored(head.label_read(), graph, own, files)
        return dataclasses.replace(head, read_as=stored)
    return head


def with_named_columns(head: Head, output: str, names: Sequence[bytes]) -> Head:
    """For a model whose `output` lists these names. They may be only its predicted classes."""
    label, given = head.label, set(names)
    has_columns = isinstance(head.prediction, Scores) and label.encoding != "identity"
    if not has_columns or len(given) != len(names) or len(names) < 2:
        return head
    known = label.tokens if label.has_names else [b"%d" % at for at in range(len(names))]
    if given.isdisjoint(known):
        if not label.has_names or all(map(bytes.isdigit, names)):
            return head
        whose = f"The model's output {output!r}" if output else "The model"
        raise BridgeError(
            f"{whose} lists classes such as {names[0]!r}, and label "
            f"{label.key!r} has none of them. Give both the same names."
        )
    head = dataclasses.replace(head, named_by=(output, tuple(names)))
    first = label.id_offset
    if len(names) == (label.depth or len(names)) and [*names[first:][: len(known)]] == [*known]:
        return head
    read_as = head.label_read()
    if not label.has_names:
        read_as = dataclasses.replace(read_as, tokens=tuple(known)).with_depth(len(known))
    # Whatever it calls the ids around the vocabulary, they keep their places and their roles.
    roles = [*range(first), *range(first + len(known), len(names))] * (len(names) == label.depth)
    unknown = [at for at in roles if names[at] not in known]
    own = dict(enumerate(names)) | dict(
        zip(unknown, map(str.encode, label.names_of(unknown)), strict=True)
    )
    label = dataclasses.replace(
        label, tokens=tuple(own.values()), id_offset=0, num_oov_buckets=0
    ).with_depth(len(names))
    prediction = dataclasses.replace(head.prediction, label=label)
    return dataclasses.replace(head, prediction=prediction, read_as=read_as)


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
