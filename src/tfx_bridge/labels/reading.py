"""Reads labels from features, in TensorFlow ops. Bridge, Trainer and Evaluator all use this.

A *position* is one thing to be predicted: a row's class, a token, a pixel. `P` below stands for
a row's positions: no axis for a scalar label, `T` for a sequence, `H, W` for an image.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels.arguments import LabelArguments
from tfx_bridge.labels.lists import (
    align_leading,
    densify,
    fit_positions,
    is_list,
    list_lengths,
    spread_lists,
)
from tfx_bridge.labels.vocabulary import lookup

_ABSENT = -1


class LabelBatch(NamedTuple):
    """The labels of a batch of `B` rows.

    Attributes:
        values: For "one_hot", int64 ids `[B, P]`, with `ignore_id` (else 0) where the mask is 0.
            For "multi_hot", int64 ids `[B, P, L]`, padded with -1. For "identity", float32
            `[B, P]` or `[B, P, K]`. Strings that a model gives as they are, with no vocabulary
            or class_names, stay strings, and are padded with "".
        mask: float32 `[B, P]`: 0 where a position is ignored, padded or unknown.
        unknown: bool, shaped like `values`: a value that should count but is no valid label.
        source: The feature's own values, shaped like `values`, for error messages.
    """

    values: tf.Tensor
    mask: tf.Tensor
    unknown: tf.Tensor
    source: tf.Tensor


def read_labels(
    label: LabelArguments,
    features: Mapping[str, Any],
    *,
    check_depth: bool = True,
    dtype: tf.DType = tf.float32,
) -> LabelBatch:
    """Reads a batch's labels. Unknown ones are masked and flagged: see `assert_known`.

    With `check_depth=False`, the caller holds the ids to a depth itself. `dtype` is that of an
    identity label's values.
    """
    source, present = densify(features[label.key])
    is_ragged = not isinstance(features[label.key], tf.Tensor)
    if label.shape:
        if is_ragged and source.shape.rank == 2:
            source, present = _whole_rows(label, source, present)
        source, present = (_unflatten(label, tensor, 1) for tensor in (source, present))
    elif label.encoding == "one_hot" and _ends_in_unit_axis(features[label.key]):
        source, present = source[..., 0], present[..., 0]
    elif label.encoding == "multi_hot" and source.shape.rank == 1:
        source, present = source[:, None], present[:, None]

    values, counted, valid = interpret(label, source, present, check_depth, dtype)
    rank = source.shape.rank
    weights = None if label.mask_key is None else _read_mask(label, features, present, is_ragged)
    if label.encoding == "multi_hot":
        rank -= 1
    elif label.encoding == "identity" and not is_ragged and label.ignore_id is None:
        # The last axis holds one position's several targets, unless the mask tells them apart.
        rank = max(1, rank - 1, 0 if weights is None else weights.shape.rank)

    mask = tf.ones(tf.shape(source)[:rank])
    if weights is not None:
        mask *= align_leading(weights, rank)
    counted &= align_leading(mask != 0, source.shape.rank)
    usable = counted & valid
    if label.encoding == "multi_hot":
        values = tf.where(usable, values, _filler(values, _ABSENT))
    else:
        whole = usable if rank == source.shape.rank else tf.reduce_all(usable, axis=-1)
        mask *= tf.cast(whole, tf.float32)
        values = tf.where(usable, values, _filler(values, label.ignore_id or 0))
    mask = tf.ensure_shape(mask, source.shape[:rank])
    return LabelBatch(values, mask, counted & ~valid, source)


def dense_labels(label: LabelArguments, batch: LabelBatch) -> tf.Tensor:
    """Returns float32 `[B, P, depth]`, with zeros at positions that do not count."""
    if label.encoding == "identity":
        return batch.values
    if batch.values.dtype == tf.string:
        raise BridgeError(f"Label {label.key!r} needs vocabulary= or class_names= to be dense.")
    if label.depth is None:
        raise BridgeError(
            f"Label {label.key!r} has no depth yet. Use bundle.label_transform, which has it "
            "from the vocabulary or the schema, or set depth=."
        )
    if label.encoding == "one_hot":
        absent = tf.constant(_ABSENT, tf.int64)
        return tf.one_hot(tf.where(batch.mask != 0, batch.values, absent), label.depth)
    slots = tf.where(batch.values != _ABSENT)
    cells = tf.concat([slots[:, :-1], tf.gather_nd(batch.values, slots)[:, None]], axis=1)
    shape = tf.concat([tf.shape(batch.mask, tf.int64), [label.depth]], axis=0)
    dense = tf.minimum(tf.scatter_nd(cells, tf.ones(tf.shape(cells)[:1]), shape), 1.0)
    return tf.ensure_shape(dense, batch.mask.shape.concatenate([label.depth]))


def encode(label: LabelArguments, tensor: Any) -> tf.Tensor:
    """Implements `LabelTransform.encode`."""
    source, present = densify(tensor)
    label = label if label.prediction == "scores" else replace(label, prediction="scores")
    is_composite = isinstance(tensor, (tf.RaggedTensor, tf.SparseTensor))
    if label.shape and tuple(source.shape[-len(label.shape) :]) != label.shape:
        source, present = (_unflatten(label, t, source.shape.rank - 1) for t in (source, present))
    elif label.encoding == "one_hot" and _ends_in_unit_axis(tensor if is_composite else source):
        source, present = (t if label.shape else t[..., 0] for t in (source, present))
    elif label.encoding == "multi_hot" and source.shape.rank == 0:
        source, present = source[None], present[None]
    values, counted, valid = interpret(label, source, present)
    filler = 0 if label.encoding == "identity" else _ABSENT
    values = tf.where(counted & valid, values, tf.cast(filler, values.dtype))
    positions = tf.reduce_max(values, axis=-1) if label.encoding == "multi_hot" else values
    batch = LabelBatch(values, tf.ones_like(positions, tf.float32), counted & ~valid, source)
    return dense_labels(label, assert_known(label, batch))


def assert_known(label: LabelArguments, batch: LabelBatch) -> LabelBatch:
    """Fails on an unknown label unless `on_unknown="skip"`. Use the batch that it returns."""
    if label.on_unknown == "skip":
        return batch
    offenders = tf.reshape(batch.source, [-1])[tf.reshape(batch.unknown, [-1])]
    if tf.executing_eagerly():
        if len(offenders):
            raise unknown_label_error(label, offenders.numpy()[0])
        return batch
    message = str(unknown_label_error(label, "shown below"))
    with tf.control_dependencies([tf.Assert(tf.size(offenders) == 0, [message, offenders[:1]])]):
        return batch._replace(values=tf.identity(batch.values), mask=tf.identity(batch.mask))


def unknown_label_error(label: LabelArguments, value: Any) -> BridgeError:
    skip = 'set on_unknown="skip" to count such labels and leave them out'
    text = value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else None
    if text is not None and label.vocabulary is None:
        return BridgeError(
            f"Label {label.key!r} has the value {text!r}, which is not in class_names. Add it; "
            f"set ignore_id=-1 if empty strings are padding; or {skip}."
        )
    if text is not None:
        return BridgeError(
            f"Label {label.key!r} has the value {text!r}, "
            f"which is not in vocabulary {label.vocabulary!r} (depth {label.depth}). "
            f"Set num_oov_buckets if the model has such classes, or {skip}."
        )
    if label.encoding == "identity" and not label.has_names:
        return BridgeError(
            f"Label {label.key!r} has the value {value}, which is not finite. Mend it, or {skip}."
        )
    valid = "ids are whole numbers from 0"
    if label.depth is not None:
        valid = f"depth is {label.depth}, so ids run from 0 to {label.depth - 1}"
    return BridgeError(
        f"Label {label.key!r} has the value {value}, but {valid}. Correct depth, id_offset or "
        f"num_oov_buckets; set ignore_id if this is padding; or {skip}."
    )


def interpret(
    label: LabelArguments,
    source: tf.Tensor,
    present: tf.Tensor,
    check_depth: bool = True,
    dtype: tf.DType = tf.float32,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the values as numbers, which of them should count, and which are valid labels."""
    if source.dtype == tf.string:
        # Transform keeps the empty string out of vocabularies, and pads strings with it.
        is_padded = label.ignore_id is not None or label.prediction == "ranked_ids"
        ignored = source == "" if is_padded else ~present
        if label.prediction != "scores" and not label.has_names:
            return source, present & ~ignored, tf.ones_like(present)
        values = lookup(label, source)
        if label.ignore_id is not None:
            ignored |= (values == label.ignore_id) & (values >= 0)
        valid = values >= 0
    else:
        values = source if source.dtype.is_floating else tf.cast(source, tf.int64)
        ignored = ~present if label.ignore_id is None else values == label.ignore_id
        valid = tf.math.is_finite(values) if source.dtype.is_floating else tf.ones_like(present)

    if label.encoding != "identity" or label.has_names:
        ids = tf.cast(values, tf.int64)
        valid &= tf.cast(ids, values.dtype) == values
        # Items may be signed hashes, once it is clear which id is padding.
        if not (label.is_of_any_item and label.ignore_id is not None):
            valid &= ids >= 0
        if check_depth and label.depth is not None:
            valid &= ids < label.depth
        values = ids
    if label.encoding == "identity":
        values = tf.cast(values, dtype)
    return values, present & ~ignored, valid


def _filler(values: tf.Tensor, number: int) -> tf.Tensor:
    return tf.constant("") if values.dtype == tf.string else tf.constant(number, values.dtype)


def _ends_in_unit_axis(tensor: Any) -> bool:
    """A sparse tensor's last size is only its longest row's, which says nothing about the label."""
    is_sparse = isinstance(tensor, tf.SparseTensor)
    return not is_sparse and tensor.shape.rank > 1 and tensor.shape[-1] == 1


def _unflatten(label: LabelArguments, tensor: tf.Tensor, leading_axes: int) -> tf.Tensor:
    shape = list(label.shape or ())
    leading = tf.shape(tensor)[:leading_axes]
    size = tf.reduce_prod(tf.shape(tensor)[leading_axes:])
    message = f"Label {label.key!r} needs {math.prod(shape)} values a row for shape={label.shape}"
    with tf.control_dependencies([tf.Assert(size == math.prod(shape), [message, size])]):
        reshaped = tf.reshape(tensor, tf.concat([leading, shape], axis=0))
    return tf.ensure_shape(reshaped, tensor.shape[:leading_axes].concatenate(shape))


def _whole_rows(
    label: LabelArguments, source: tf.Tensor, present: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Pads lists to the size of `label.shape`. Only one with a single axis may stop short."""
    shape = label.shape or ()
    size, lengths = math.prod(shape), list_lengths(present)
    fits = lengths <= size if len(shape) == 1 else (lengths == 0) | (lengths == size)
    message = f"Label {label.key!r} needs {size} values a row for shape={shape}. Correct shape."
    missing = size - tf.shape(_checked(source, tf.reduce_all(fits), message))[1]
    source, present = (
        tf.concat([each, tf.zeros([tf.shape(each)[0], missing], each.dtype)], axis=1)
        for each in (source, present)
    )
    return source, present


def _read_mask(
    label: LabelArguments, features: Mapping[str, Any], present: tf.Tensor, is_ragged: bool
) -> tf.Tensor:
    """Returns the mask feature as float32, shaped like some leading axes of the label."""
    feature = features[str(label.mask_key)]
    mask, has_value = densify(feature)
    mask = tf.cast(mask, tf.float32)
    if label.encoding == "multi_hot":
        present = tf.ones(tf.shape(present)[:-1], tf.bool)
        is_ragged = is_ragged and present.shape.rank > 1
    message = (
        f"The mask {label.mask_key!r} does not fit label {label.key!r} in some row. Give every "
        "row one value, or one for each of its positions."
    )
    if is_list(feature):
        size = tf.reduce_prod(tf.shape(present)[1:])
        flat = tf.reshape(present, [tf.shape(present)[0], size])
        mask, has_value, lengths = *spread_lists(mask, has_value, flat), list_lengths(has_value)
        fits = tf.reduce_all(has_value | ~flat) & (is_ragged | tf.reduce_all(lengths <= size))
        mask = tf.reshape(_checked(mask, fits, message), tf.shape(present))
        return tf.ensure_shape(mask, present.shape)

    if _ends_in_unit_axis(feature):
        mask = mask[..., 0]
    if label.shape and mask.shape.rank == 2 and mask.shape[1] == math.prod(label.shape):
        mask = tf.reshape(mask, [-1, *label.shape])
    positions = present.shape
    if mask.shape.rank == positions.rank + 1 and mask.shape[-1] in (None, 0, 1):
        # One value for each position, parsed as a list.
        mask = tf.reduce_sum(mask, axis=-1)
    fits = mask.shape[1:].is_compatible_with(positions[1 : mask.shape.rank])
    if mask.shape.rank > positions.rank or not (fits or is_ragged):
        raise BridgeError(
            f"The mask {label.mask_key!r} has shape {mask.shape[1:]} in each row, but label "
            f"{label.key!r} has positions of shape {positions[1:]}. They must match."
        )
    covers = tf.reduce_all(tf.shape(mask) >= tf.shape(present)[: mask.shape.rank])
    return fit_positions(_checked(mask, covers, message), present)


def _checked(tensor: tf.Tensor, holds: tf.Tensor, message: str) -> tf.Tensor:
    if tf.executing_eagerly() and not holds:
        raise BridgeError(message)
    with tf.control_dependencies([tf.Assert(holds, [message])]):
        return tf.identity(tensor)
