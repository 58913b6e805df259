"""Warm start across a changed vocabulary: weights follow their words to the new ids."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle, load_model_record
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.labels import LabelTransform, ResolvedLabelTransform, resolve
from tfx_bridge.storage import layout

_FRESH = -1


class WarmStart(NamedTuple):
    """What became of each weight, by its path.

    Attributes:
        moved: Weights indexed by id, and how many of their ids the base model had.
        copied: Weights taken as they were.
        fresh: Weights left as initialized: the base model has none of that name and shape.
    """

    moved: dict[str, int]
    copied: list[str]
    fresh: list[str]


def warm_start(
    model: keras.Model,
    base_model: str | None,
    bundle: Bundle,
    vocabulary_layers: Sequence[str] | Mapping[str, LabelTransform],
    *,
    base_transform_graph: str | None = None,
) -> WarmStart | None:
    """Loads the base model's weights into `model`, moving those that are indexed by id.

    New words keep their initial values. Nothing is changed unless everything named can be moved.

    Args:
        model: A built Keras model, sized for `bundle`.
        base_model: `fn_args.base_model`. If it is None, nothing is done and None is returned.
        bundle: The bundle that `model` will be trained on.
        vocabulary_layers: The names of the Embedding and output Dense layers that the label's
            ids index. For other ids, map each name to a `LabelTransform` that describes them.
        base_transform_graph: The base model's transform graph, if it was trained with no bundle.
    """
    if not model.weights:
        raise BridgeError("The model has no weights yet. Build it first, with a keras.Input.")
    names = [vocabulary_layers] if isinstance(vocabulary_layers, str) else list(vocabulary_layers)
    indexed = {name: _id_axes(model, name) for name in names}
    if base_model is None:
        return None

    old_values = _pair(model.weights, _saved_variables(base_model))
    values, moved = {}, {}
    for name, weights in indexed.items():
        given = vocabulary_layers[name] if isinstance(vocabulary_layers, Mapping) else None
        old, new = _old_and_new(given, bundle, base_model, base_transform_graph)
        for weight, axis in weights:
            values[id(weight)], moved[weight.path] = _move(
                weight, axis, old_values.get(id(weight)), old, new
            )

    copied, fresh = [], []
    for weight in model.weights:
        old_value = old_values.get(id(weight))
        if id(weight) in values:
            weight.assign(values[id(weight)])
        elif old_value is not None and old_value.shape == tuple(weight.shape):
            weight.assign(old_value)
            copied.append(weight.path)
        else:
            fresh.append(weight.path)
    return WarmStart(moved, copied, fresh)


def old_ids(old: ResolvedLabelTransform, new: ResolvedLabelTransform) -> np.ndarray:
    """Returns, for each id of `new`, the id that meant the same in `old`, or -1."""
    known = {token: old.id_offset + index for index, token in enumerate(old.tokens)}
    reserved = [index if index < old.id_offset else _FRESH for index in range(new.id_offset)]
    words = [known.get(token, _FRESH) for token in new.tokens]
    # A string hashes to the same bucket only if there are as many buckets.
    first, same = old.id_offset + len(old.tokens), old.num_oov_buckets == new.num_oov_buckets
    buckets = [first + index if same else _FRESH for index in range(new.num_oov_buckets)]
    ids = np.array([*reserved, *words, *buckets], np.int64)[: new.depth]
    ids[ids >= (old.depth or old.vocabulary_depth)] = _FRESH
    return ids


def _id_axes(model: keras.Model, name: str) -> list[tuple[Any, int]]:
    """Returns a layer's weights, each with the axis that ids index."""
    layers = dict(_named_layers(model))
    if name not in layers:
        raise unknown_name("A vocabulary layer", name, "model's layers", layers)
    layer = layers[name]
    layer = layer.layer if isinstance(layer, keras.layers.TimeDistributed) else layer
    if isinstance(layer, keras.layers.Embedding):
        return [(layer.embeddings, 0)]
    if isinstance(layer, keras.layers.Dense):
        return [(weight, -1) for weight in layer.weights]
    raise BridgeError(f"Layer {name!r} is a {type(layer).__name__}, not an Embedding or a Dense.")


def _named_layers(model: Any) -> Iterable[tuple[str, Any]]:
    for layer in getattr(model, "layers", ()):
        yield from _named_layers(layer)
        yield layer.name, layer


def _old_and_new(
    given: LabelTransform | None, bundle: Bundle, base_model: str, base_graph: str | None
) -> tuple[ResolvedLabelTransform, ResolvedLabelTransform]:
    label = bundle.label_transform if given is None else given
    if not label.has_names:
        raise BridgeError(
            f"Ids of {label.key!r} cannot be followed from one run to the next without their "
            "words. Set vocabulary= or class_names= on its LabelTransform."
        )
    record = load_model_record(base_model)
    if record is None and base_graph is None and label.vocabulary:
        raise BridgeError(
            f"The base model at {base_model} was not trained on a bundle, so its vocabulary is "
            "unknown. Pass its Transform run's graph as base_transform_graph=."
        )
    new = (
        resolve(label, bundle.schema, bundle.transform_output) if given else bundle.label_transform
    )
    # The record knows the offset and the buckets that the base model really had.
    for old in record.label_transforms if record else ():
        is_listed = old.has_names and (old.given_names or label.given_names)
        if old.key == label.key and (is_listed or old.vocabulary == label.vocabulary is not None):
            return old, new
    if label.vocabulary is None:
        raise BridgeError(
            f"The base model at {base_model} has no record of the class_names of {label.key!r}, "
            "so its ids cannot be followed. Train it on a bundle with that label, or leave the "
            "layer out of vocabulary_layers."
        )
    graph = (
        record.transform_output if record else tft.TFTransformOutput(storage.location(base_graph))
    )
    unsized = dataclasses.replace(label, depth=None)
    return resolve(unsized, graph.transformed_metadata.schema, graph), new


def _move(
    weight: Any,
    axis: int,
    old_value: np.ndarray | None,
    old: ResolvedLabelTransform,
    new: ResolvedLabelTransform,
) -> tuple[np.ndarray, int]:
    """Returns the weight's new value, and how many ids it took from the old one."""
    if old_value is None:
        raise BridgeError(
            f"The base model has no weight like {weight.path!r}. Give the layer the same name in "
            "both models, and export with ExportArchive.track(model) or model.export."
        )
    value = np.array(weight.numpy())
    rows, old_rows = np.moveaxis(value, axis, 0), np.moveaxis(old_value, axis, 0)
    if (len(rows), len(old_rows)) != (new.depth, old.depth) or rows.shape[1:] != old_rows.shape[1:]:
        raise BridgeError(
            f"Cannot move {weight.path!r} from shape {old_value.shape} to {value.shape}. Axis "
            f"{axis} must go from the old depth of {new.key!r}, {old.depth}, to the new, "
            f"{new.depth}, and the other axis must stay the same."
        )
    sources = old_ids(old, new)
    targets = np.flatnonzero(sources != _FRESH)
    rows[targets] = old_rows[sources[targets]]
    return value, len(targets)


def _saved_variables(base_model: str) -> list[tuple[str, np.ndarray]]:
    """Returns the names and values of a SavedModel's variables, in the model's order."""
    path = layout.saved_model_in(storage.location(base_model))
    if not tf.saved_model.contains_saved_model(path):
        raise BridgeError(f"There is no SavedModel at {path} to warm-start from.")
    saved = tf.saved_model.load(path)
    variables = list(getattr(saved, "variables", ()))
    if not variables:  # tf.saved_model.save of a Keras 3 model lists them only in its signatures.
        used = (v for signature in saved.signatures.values() for v in signature.variables)
        variables = list({id(variable): variable for variable in used}.values())
    return [(variable.name.split(":")[0], variable.numpy()) for variable in variables]


def _pair(weights: Sequence[Any], saved: Sequence[tuple[str, np.ndarray]]) -> dict[int, np.ndarray]:
    """Matches weights to saved values by name, and by order among those with one name.

    Keras numbers unnamed layers through the whole process, so the numbers say nothing.
    """
    by_name = collections.defaultdict(list)
    for name, value in saved:
        by_name[_unnumbered(name)].append((name, value))
    namesakes = collections.defaultdict(list)
    for weight in weights:
        namesakes[_unnumbered(weight.path)].append(weight)
    pairs = {}
    for name, group in namesakes.items():
        exact = dict(by_name[name])
        if len(exact) == len(by_name[name]) and all(weight.path in exact for weight in group):
            pairs.update({id(weight): exact[weight.path] for weight in group})
        elif len(group) == len(by_name[name]):
            pairs.update({id(w): v for w, (_, v) in zip(group, by_name[name], strict=True)})
    return pairs


def _unnumbered(path: str) -> str:
    # A Sequential's name is in the path of a weight only if the Sequential built the layer.
    return re.sub(r"^sequential/", "", re.sub(r"_\d+(?=/|$)", "", path))
