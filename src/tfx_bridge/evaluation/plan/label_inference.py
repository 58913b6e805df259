"""With no label transform, infers one from the config, the label's shape and the output's.

The first rows propose it. Scoring then holds every row to it, as to one that was given.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.binding import catalog, library_classes, own_metrics
from tfx_bridge.evaluation.binding.bind import single_metrics
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.job import Job, Unsupported
from tfx_bridge.evaluation.models.model import Model
from tfx_bridge.evaluation.models.saved_model import SignatureModel
from tfx_bridge.evaluation.plan import eval_config
from tfx_bridge.evaluation.plan.example_files import are_named_transformed
from tfx_bridge.evaluation.plan.opening import OpenedModel
from tfx_bridge.evaluation.scoring.heads import NO_LABEL
from tfx_bridge.evaluation.scoring.predictions.scores import ID_TYPES
from tfx_bridge.labels import LabelTransform
from tfx_bridge.labels.lists import densify

# The outputs in which TFMA looks for the names of a model's classes.
_CLASS_NAMES = ("all_classes", "classes")
# None stands for an axis whose size differs between rows.
_Shape = tuple[int | None, ...]


class Inferred(NamedTuple):
    label: LabelTransform
    is_paired: bool = True  # Whether the label lines up with the output.


@dataclasses.dataclass(frozen=True)
class Readers:
    """What is computed from one output. `specs` have one metric each."""

    specs: Sequence[Any]
    has_compiled_metrics: bool

    @property
    def need_label(self) -> list[Any]:
        """The specs of the metrics that are known to hold a label against the output."""
        return [spec for spec in self.specs if _pairs_label(spec)]

    @property
    def has_users_code(self) -> bool:
        others = (s.metrics[0] for s in self.specs if not catalog.metric_class(s.metrics[0]))
        return self.has_compiled_metrics or any(map(library_classes.runs_users_code, others))

    @property
    def only_count(self) -> bool:
        classes = (catalog.metric_class(spec.metrics[0]) for spec in self.specs)
        return not self.has_compiled_metrics and all(c in catalog.STOCK_COUNTS for c in classes)


def output_names(config: Any, models: Sequence[OpenedModel]) -> list[str]:
    """Returns the outputs that the job speaks of, or "" if it names none."""
    names = eval_config.outputs_in(config)
    for model in models:
        names.update(model.spec.label_keys, model.spec.prediction_keys)
        names.update(key.output_name for key in (model.compiled.keys if model.compiled else ()))
    return sorted(names - {""}) or [""]


def label_key(spec: Any, output_name: str) -> str:
    return str(spec.label_keys.get(output_name) or spec.label_key)


def recorded_labels(config: Any, candidate: OpenedModel) -> Sequence[LabelTransform]:
    """Returns the labels that the candidate was trained on, if the config means those."""
    labels = candidate.files.labels if candidate.files and not candidate.preprocessors else ()
    names = output_names(config, [candidate])
    recorded = {label.output_name if len(labels) > 1 else names[0]: label.key for label in labels}
    keys = {name: label_key(candidate.spec, name) for name in names}
    if not any(keys.values()):
        specs = single_metrics(config)
        return labels if Readers(specs, has_compiled_metrics=False).need_label else ()
    return labels if keys == recorded else ()


def without_record(model: OpenedModel) -> OpenedModel:
    """For a job with another label and no graph, whose examples are then read as they are."""
    return dataclasses.replace(
        model,
        files=model.files and dataclasses.replace(model.files, transform_graph_uri=None, labels=()),
    )


def infer(
    key: str, model: Model, output: str, readers: Readers, weight_key: str | None, sample: Block
) -> Inferred:
    """`key` is the label's feature, or "" if the config names none."""
    features, unlabelled = (
        sample.computed_first,
        Inferred(LabelTransform(NO_LABEL, encoding="identity"), False),
    )
    if not key and readers.need_label:
        raise BridgeError(
            f"{readers.need_label[0].metrics[0].class_name} needs a label. Set label_key in the "
            "ModelSpec, or pass label_transform=."
        )
    if key and key not in features and not readers.only_count:
        raise unknown_name("The label_key", key, "features", features)
    if key not in features or (readers.only_count and len(model.outputs) > 1):
        return unlabelled

    values, present = map(np.asarray, densify(sample.aligned(key, features)))
    label = _Feature(values[present], row_shape(features[key], present))
    weights = densify(features[weight_key])[0] if weight_key else tf.ones([1, 1])
    arguments = _fitting(label, model, output, readers, math.prod(weights.shape[1:]), sample)
    if arguments is not None:
        return Inferred(LabelTransform(key, **arguments))
    shape = output_shape(model, output, sample)
    problem = f"Label {key!r} has rows of shape {label.shape}, and output {output!r} has {shape}."
    if label.is_text:
        problem = f"Label {key!r} holds strings, and output {output!r} does not."
    if readers.need_label:
        raise BridgeError(f"{problem} Say how they line up, with label_transform=.")
    if not readers.has_users_code:
        return unlabelled
    if label.is_text or None in label.shape:
        raise Unsupported(f"{problem} Only your own metric knows how they line up.")
    return Inferred(LabelTransform(key, encoding="identity"), is_paired=False)


def check_no_other_label(key: str, model: OpenedModel, used: str, job: Job, sample: Block) -> None:
    """Refuses a stored label that differs from the one which an unused signature makes of it."""
    are_transformed = are_named_transformed(job.examples.files)
    if not model.saved or are_transformed or key in sample.computed:
        return
    # A serving signature may name its prediction after the label.
    for name in sorted(model.saved.functions.keys() - {used, "serving_default"}):
        if key not in (signature := model.saved.signature(name)).output_specs:
            continue
        try:
            made = signature.call_on_examples(sample.rows, sample.stored)[key]
        except BridgeError:
            continue
        if key not in sample.stored or not np.array_equal(
            present_values(made), present_values(sample.stored[key])
        ):
            raise BridgeError(
                f"Signature {name!r} makes the label {key!r}, and the examples do not hold the "
                "same. Add that signature to preprocessing_function_names, or to read the stored "
                "label all the same, pass label_transform=."
            )


def class_list(model: Model, sample: Block) -> tuple[str, list[bytes]] | None:
    """Returns the output that may name a model's classes, and what it says of the first row.

    For a model that declares them, that output is "".
    """
    if model.classes:
        return "", list(map(str.encode, model.classes))
    for name in (name for name in _CLASS_NAMES if name in model.outputs):
        if model.outputs[name].dtype == tf.string and isinstance(model, SignatureModel):
            return name, np.ravel(_first_outputs(model, sample)[name]).tolist()
    return None


class _Feature(NamedTuple):
    """A label in the first rows."""

    values: np.ndarray
    shape: _Shape

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    def are_ids(self, depth: int) -> bool:
        return bool(((self.values % 1 == 0) & (self.values < depth)).all())


def _fitting(
    label: _Feature, model: Model, output: str, readers: Readers, weights: int, sample: Block
) -> dict[str, Any] | None:
    """Returns the arguments that pair the label with the output, or None if there are none."""
    shape, dtype = output_shape(model, output, sample), model.outputs[output].dtype
    own, other = squeezed(label.shape), squeezed(shape)
    if dtype == tf.string or dtype in ID_TYPES:
        ranks = any(map(own_metrics.ranks_ids, readers.specs))
        if other and ranks:
            return {"prediction": "ranked_ids"}
        needs_ids = other or any(catalog.metric_class(s.metrics[0]) for s in readers.need_label)
        if dtype == tf.string or (needs_ids and all(map(own_metrics.fits_ids, readers.need_label))):
            is_as_text = label.is_text == (dtype == tf.string)
            return {"prediction": "ids", **_padding(label, readers)} if is_as_text else None
    if label.is_text:
        _, listed = class_list(model, sample) or ("", [])
        names = [each.decode() for each in listed]
        return {"class_names": names} if names and shape[-1:] == (len(names),) else None

    if _are_alike(own, other):
        if None in own + other:
            # Against one score for each class, a list of integers may as well be the true classes.
            is_unclear = label.values.dtype.kind == "i" and len(shape) == 1 and None not in shape
            return None if is_unclear else {"encoding": "identity"}
        if len(shape) > 1 and other:
            return {"encoding": "identity", "shape": shape}
        return {"encoding": "identity", "shape": (*own, 1) if own and weights > 1 else None}
    depth, positions = other[-1] if other else None, other[:-1]
    is_flat = model.outputs[output].shape.rank is None and len(other) == len(own) == 1
    if is_flat and depth and own[0] and depth % own[0] == 0:
        depth, positions = depth // own[0], own
    if not (depth and _are_alike(own, positions) and (readers.need_label or label.are_ids(depth))):
        return None
    is_image = len(positions) > 1 and None not in positions
    return {"depth": depth, "shape": positions if is_image else None, **_padding(label, readers)}


def _padding(label: _Feature, readers: Readers) -> dict[str, Any]:
    """No class is negative, so such an id in a sequence is padding. Any other must be declared."""
    ignored = {metric_arguments(s.metrics[0]).get("ignore_class") for s in readers.need_label}
    if len(ignored) == 1 and None not in ignored:
        return {"ignore_id": ignored.pop()}
    if not label.is_text and squeezed(label.shape) and label.values.min(initial=0) < 0:
        return {"ignore_id": int(label.values.min())}
    # A user's metric gets the padding, and may well leave it out.
    return {} if readers.need_label else {"ignore_id": -1}


def _pairs_label(spec: Any) -> bool:
    config = spec.metrics[0]
    if found := catalog.metric_class(config):
        return found not in catalog.STOCK_COUNTS and not (
            spec.query_key and not catalog.is_users(config)
        )
    return library_classes.is_known(config) and library_classes.reads_label(config, spec)


def row_shape(feature: Any, present: np.ndarray) -> _Shape:
    """A list with at most one value in each row is a single label."""
    if isinstance(feature, tf.Tensor):
        return present.shape[1:]
    lengths = set(present.reshape(len(present), -1).sum(axis=1).tolist()) - {0}
    is_whole = lengths == {math.prod(present.shape[1:])}
    return present.shape[1:] if is_whole or not lengths else (None, *present.shape[2:])


def output_shape(model: Model, output: str, sample: Block) -> _Shape:
    declared = model.outputs[output].shape
    if declared.rank and (
        declared.rank == 1 or declared[-1] or not model.outputs[output].dtype.is_floating
    ):
        return tuple(declared[1:])
    return tuple(_first_outputs(model, sample)[output].shape[1:])


def _first_outputs(model: Model, sample: Block) -> dict[str, Any]:
    return model.predict({name: each[:1] for name, each in model.inputs(sample).items()})


def squeezed(shape: _Shape) -> _Shape:
    return tuple(size for size in shape if size != 1)


def _are_alike(label: _Shape, output: _Shape) -> bool:
    """A label is often stored flat."""
    if None in label + output:
        return len(label) == len(output) or (not label and output == (None,))
    return math.prod(filter(None, label)) == math.prod(filter(None, output))


def present_values(feature: Any) -> np.ndarray:
    values, present = map(np.asarray, densify(feature))
    return values[present]
