"""What the Keras loss and metrics share: lining labels up with scores, and scoring positions.

A *position* is one thing to be predicted. Everything here works on `N` positions in a row.
"""

import dataclasses
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import reading
from tfx_bridge.labels.arguments import LabelArguments

_EPSILON = 1e-7
# Wide enough for a softmax in bfloat16.
_SUM_TOLERANCE = 0.02


class Positions(NamedTuple):
    """Labels, scores and weights, flattened.

    Attributes:
        targets: For "one_hot", int64 ids `[N]`. Otherwise float32, shaped like `scores`.
        scores: float32 `[N, K]`.
        weights: float32 `[N]`; 0 where a position does not count.
    """

    targets: tf.Tensor
    scores: tf.Tensor
    weights: tf.Tensor


def positions(label: LabelArguments, y_true: Any, y_pred: Any, sample_weight: Any) -> Positions:
    """Reads `y_true`, as it is stored or as `Bundle.dataset` yields it, against the scores."""
    if label.mask_key is not None and sample_weight is None:
        raise BridgeError(
            f"Label {label.key!r} has the mask {label.mask_key!r}, which must arrive as the sample "
            "weight. Feed (features, label, weight), as bundle.dataset yields them, and compile "
            "with weighted_metrics= in place of metrics=."
        )
    scores = tf.cast(reading.densify(y_pred)[0], tf.float32)
    weights = None if sample_weight is None else reading.densify(sample_weight)[0]
    if not isinstance(y_true, tf.RaggedTensor | tf.SparseTensor):
        y_true = tf.convert_to_tensor(y_true)
    if label.encoding == "identity":
        targets, scores, mask = _read_identity(label, y_true, scores)
    else:
        targets, mask = _read_classes(label, y_true, scores, weights)
    if weights is not None:
        mask *= _spread(weights, mask)
    width = scores.shape[-1] or tf.shape(scores)[-1]
    flat = [-1] if label.encoding == "one_hot" else [-1, width]
    return Positions(
        tf.reshape(targets, flat), tf.reshape(scores, [-1, width]), tf.reshape(mask, [-1])
    )


def categorical_crossentropy(batch: Positions, from_logits: bool | None) -> tf.Tensor:
    """Returns what Keras's function of that name gives for one-hot labels, without making them."""
    rows = tf.range(tf.size(batch.targets, tf.int64))
    cells = tf.stack([rows, batch.targets], axis=1)
    if from_logits:
        return _crossentropy_of_logits(batch.scores, cells)
    picked, total = tf.gather_nd(batch.scores, cells), tf.reduce_sum(batch.scores, axis=-1)
    if from_logits is None:
        wrong = (tf.abs(total - 1) > _SUM_TOLERANCE) | (picked < 0)
        picked = _unless_logits(wrong & (batch.weights != 0), picked)
    share = tf.math.divide_no_nan(picked, total)
    return -tf.math.log(tf.clip_by_value(share, _EPSILON, 1 - _EPSILON))


def binary_crossentropy(batch: Positions, from_logits: bool | None) -> tf.Tensor:
    scores = batch.scores
    if from_logits is None:
        scores = _unless_logits((scores < 0) | (scores > 1), scores)
    return keras.losses.binary_crossentropy(batch.targets, scores, from_logits=bool(from_logits))


def squared_error(batch: Positions) -> tf.Tensor:
    return tf.reduce_mean(tf.square(batch.scores - batch.targets), axis=-1)


def weighted(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Returns `values * weights`, in which a position that does not count cannot put a NaN."""
    return tf.math.multiply_no_nan(values, weights)


def task_of(label: LabelArguments, task: str | None, from_logits: bool | None) -> str:
    """Returns "categorical", "binary" or "regression"."""
    if label.encoding != "identity":
        if task is not None:
            raise BridgeError(f'task= is for encoding="identity", not {label.encoding!r}.')
        return "categorical" if label.encoding == "one_hot" else "binary"
    if task in ("binary", "regression"):
        return task
    if task is None and label.raw_key is not None:
        return "regression"
    if task is None and (from_logits is not None or label.has_names or label.depth == 2):
        return "binary"
    if task is None and label.is_resolved:
        return "regression"  # The Bridge gives depth 2 to a label of 0s and 1s.
    raise BridgeError(
        f'Label {label.key!r} has encoding="identity", which serves two tasks. Pass task="binary" '
        'or task="regression", or use bundle.label_transform, which knows.'
    )


def as_label(label: LabelArguments | dict[str, Any]) -> LabelArguments:
    """A model is trained on scores, whatever it gives once it is exported."""
    label = LabelArguments(**label) if isinstance(label, dict) else label
    return (
        label if label.prediction == "scores" else dataclasses.replace(label, prediction="scores")
    )


def _read_classes(
    label: LabelArguments, y_true: Any, scores: tf.Tensor, weights: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns ids (dense rows for "multi_hot") and the mask, shaped like the scores' positions."""
    label = _with_depth_of(label, scores)
    rank = scores.shape.rank - 1
    multi_hot = label.encoding == "multi_hot"
    source, present = reading.densify(y_true)
    if label.shape and not multi_hot:
        source, present = (tf.reshape(t, tf.shape(scores)[:-1]) for t in (source, present))
    if multi_hot and source.shape.rank == rank:
        source, present = source[..., None], present[..., None]
    elif not multi_hot and source.shape.rank == rank + 1 and source.shape[-1] in (1, None):
        source, present = (tf.squeeze(t, -1) for t in (source, present))
    elif not multi_hot and source.shape.rank == rank - 1 and scores.shape[-2] == 1:
        source, present = source[..., None], present[..., None]
    if source.shape.rank != rank + multi_hot:
        raise BridgeError(
            f"Label {label.key!r} has shape {y_true.shape} and the scores {scores.shape}, but "
            "each position needs ids and one row of scores. Pass ids, not one-hot labels."
        )
    if multi_hot and source.dtype != tf.string:
        present &= source != -1  # How Bundle.dataset pads.
    elif multi_hot:
        present &= source != ""
    if weights is not None and not multi_hot:
        present &= _spread(weights, source) != 0

    values, counted, valid = reading.interpret(label, source, present)
    ids = tf.where(counted & valid, values, tf.constant(-1 if multi_hot else 0, tf.int64))
    mask = tf.ones(tf.shape(ids)[:-1]) if multi_hot else tf.cast(counted & valid, tf.float32)
    batch = reading.assert_known(label, reading.LabelBatch(ids, mask, counted & ~valid, source))
    targets = reading.dense_labels(label, batch) if multi_hot else batch.values
    return _fit(label, targets, batch.mask, scores)


def _read_identity(
    label: LabelArguments, y_true: Any, scores: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns targets and scores `[B, ..., 1]`, and their mask: each value is a position."""
    source, present = reading.densify(y_true)
    if label.shape:
        source, present = (tf.reshape(t, [-1, *label.shape]) for t in (source, present))
    values, counted, valid = reading.interpret(label, source, present)
    mask = tf.cast(counted & valid, tf.float32)
    batch = reading.LabelBatch(tf.where(counted & valid, values, 0), mask, counted & ~valid, source)
    batch = reading.assert_known(label, batch)
    targets, mask = batch.values, batch.mask
    if scores.shape.rank == targets.shape.rank + 1 and scores.shape[-1] == 1:
        scores = scores[..., 0]
    elif targets.shape.rank == scores.shape.rank + 1 and targets.shape[-1] in (1, None):
        targets, mask = tf.squeeze(targets, -1), tf.squeeze(mask, -1)
    is_ragged = not isinstance(y_true, tf.Tensor)
    if scores.shape.rank != targets.shape.rank or not (
        is_ragged or scores.shape[1:].is_compatible_with(targets.shape[1:])
    ):
        raise BridgeError(
            f"Label {label.key!r} has shape {y_true.shape} and the scores {scores.shape}, but "
            'encoding="identity" needs one score for each value.'
        )
    targets, mask = _fit(label, targets, mask, scores[..., None])
    return targets, scores[..., None], mask


def _with_depth_of(label: LabelArguments, scores: tf.Tensor) -> LabelArguments:
    width = scores.shape[-1]
    if width is None or width == label.depth:
        return label
    if label.depth is None or (label.depth_is_lower_bound and width > label.depth):
        return dataclasses.replace(label, depth=width)
    raise BridgeError(
        f"Label {label.key!r} has depth {label.depth}, but the model gives {width} scores for "
        "each position. Size its last layer with bundle.num_classes."
    )


def _fit(
    label: LabelArguments, targets: tf.Tensor, mask: tf.Tensor, scores: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Pads or crops to the scores' positions: a ragged label is only as long as its longest row."""
    fitted = reading.fit_positions(mask, scores)
    message = f"Label {label.key!r} has positions that the model gives no scores for. Shapes:"
    whole = tf.math.count_nonzero(fitted) == tf.math.count_nonzero(mask)
    whole &= tf.shape(mask)[0] == tf.shape(scores)[0]
    with tf.control_dependencies([tf.Assert(whole, [message, tf.shape(mask), tf.shape(scores)])]):
        return reading.fit_positions(targets, scores), tf.identity(fitted)


def _spread(weights: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Returns weights, one for each row or each position, that broadcast against `like`."""
    weights = tf.cast(weights, tf.float32)
    while weights.shape.rank > 1 and weights.shape[-1] == 1:
        weights = weights[..., 0]
    if weights.shape.rank > like.shape.rank:  # One weight a position, from a list feature.
        weights = tf.squeeze(weights, -1)
    is_flat = weights.shape.rank == 2 < like.shape.rank and weights.shape[1] is not None
    if is_flat and weights.shape[1] == like.shape[1:].num_elements():  # As stored, with shape=.
        weights = tf.reshape(weights, tf.shape(like))
    if weights.shape.rank > 1:
        weights = reading.fit_positions(weights, like)
    return reading.align_leading(weights, like.shape.rank)


def _unless_logits(is_no_probability: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    message = "The model's scores are not probabilities. If they are logits, set from_logits=True."
    with tf.control_dependencies([tf.Assert(~tf.reduce_any(is_no_probability), [message])]):
        return tf.identity(result)


def _crossentropy_of_logits(logits: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
    """TensorFlow's sparse kernel is slow on a CPU, and autodiff would add up dense gradients.

    Here the logits' own buffer becomes the exponentials, and then the gradient. A custom gradient
    keeps its input alive until its result is ready, so it wraps only the cheap term of the loss,
    and gives the gradient of both.
    """
    values = tf.stop_gradient(logits)
    peak = tf.reduce_max(values, axis=-1)

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        softmax = exponentials * (upstream / total)[:, None]
        if tf.__internal__.get_enclosing_xla_context():
            return tf.tensor_scatter_nd_sub(softmax, cells, upstream)
        # The same without a copy, but XLA does not have this op.
        return tf.raw_ops.ScatterNdNonAliasingAdd(input=softmax, indices=cells, updates=-upstream)

    gap = tf.custom_gradient(lambda x: (peak - tf.gather_nd(x, cells), gradient))(logits)
    with tf.control_dependencies([gap]):
        exponentials = tf.exp(values - peak[:, None])
    total = tf.reduce_sum(exponentials, axis=-1)
    return tf.math.log(total) + gap
