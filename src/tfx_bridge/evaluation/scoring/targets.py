"""A block's labels, masks and weights as arrays, and lining them up with a model's scores."""

import dataclasses
import math
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.labels import ResolvedLabelTransform, read_labels
from tfx_bridge.labels.lists import densify, is_list, spread_lists
from tfx_bridge.labels.reading import unknown_label_error


@dataclasses.dataclass(frozen=True)
class Targets:
    """The first three arrays are `[rows, P]`, as in `LabelBatch`; the others are `[rows]`.

    Attributes:
        values: Multi-hot and identity labels have one more axis: the ids, or the targets.
        positions: How many positions each row really has, whatever the block is padded to.
        skipped: How many unknown labels were left out.
        row_weight: The sum of each row's example weights.
        most_weights: The most values that any row has for its mask or its weight.
        source: The strings that `values` were read from, for a model that gives ids.
    """

    label: ResolvedLabelTransform
    is_ragged: bool
    values: np.ndarray
    mask: np.ndarray
    example_weight: np.ndarray
    positions: np.ndarray
    skipped: np.ndarray
    row_weight: np.ndarray
    most_weights: int = 1
    source: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """One row's positions."""
        return self.mask.shape[1:]

    @property
    def are_one_hot(self) -> bool:
        """Whether an identity label has rival classes. In a sequence, padding is all zeros."""
        if self.label.encoding != "identity" or self.values.shape[-1] < 2:
            return False
        values = self.values[self.mask != 0]
        totals = values.sum(axis=1)
        totals = totals[totals != 0] if math.prod(self.shape) > 1 else totals
        return bool(totals.size and values.min() >= 0 and np.allclose(totals, 1, atol=1e-3))

    def rows(self, rows: slice) -> "Targets":
        names = ("values", "mask", "example_weight", "positions", "skipped", "row_weight")
        arrays = {name: getattr(self, name)[rows] for name in names}
        return dataclasses.replace(
            self, **arrays, source=None if self.source is None else self.source[rows]
        )

    def with_weights(self, weights: np.ndarray, key: str) -> "Targets":
        """Takes one weight for each row, or one for each position."""
        size = math.prod(weights.shape[1:])
        row_weight = np.nansum(weights.reshape(len(weights), size), axis=1, dtype=float)
        if size == 1:
            weights = weights.reshape(-1, *[1] * len(self.shape))
        elif size == math.prod(self.shape):
            weights = weights.reshape(self.mask.shape)
        elif self.is_ragged and weights.ndim == self.mask.ndim:
            weights = resize(weights.astype(float), self.shape, np.nan)
        else:
            raise BridgeError(
                f"The example weight {key!r} has {size} values a row. It needs one, or one for "
                f"each position of label {self.label.key!r}: {self.shape}."
            )
        weights = np.broadcast_to(weights, self.mask.shape)
        _check_weights(weights[self.mask != 0], f"example weight {key!r}")
        return dataclasses.replace(self, example_weight=weights, row_weight=row_weight)

    def within(self, depth: int) -> "Targets":
        """Refuses or skips the ids that are `depth` or more."""
        counted = (self.mask != 0).reshape(
            *self.mask.shape, *[1] * (self.values.ndim - self.mask.ndim)
        )
        beyond = counted & (self.values >= depth)
        if not beyond.any():
            return self
        if self.label.on_unknown == "error":
            raise unknown_label_error(self.label.with_depth(depth), self.values[beyond].max())
        skipped = self.skipped + per_row(beyond)
        if self.label.encoding == "multi_hot":
            return dataclasses.replace(
                self, values=np.where(beyond, -1, self.values), skipped=skipped
            )
        return dataclasses.replace(self, mask=self.mask * ~beyond, skipped=skipped)

    def align(self, scores: np.ndarray, width: int) -> tuple["Targets", np.ndarray]:
        """Returns these targets and `scores` as `[rows, P, width]`, with the same `P`."""
        rows, size = len(self.mask), math.prod(scores.shape[1:])
        if scores.ndim and len(scores) == rows and width and size % width == 0:
            has_own_axis = scores.ndim > 2 and scores.shape[-1] == width
            shape = scores.shape[1:-1] if has_own_axis else (size // width,)
            axes, own_axes = ([n for n in each if n != 1] for each in (shape, self.shape))
            is_flat = min(len(axes), len(own_axes)) <= 1
            if axes == own_axes or (is_flat and math.prod(axes) == math.prod(own_axes)):
                return self, scores.reshape(rows, *self.shape, width)
            if self.is_ragged and len(shape) == len(self.shape):
                names = ("values", "mask", "example_weight")
                resized: dict[str, Any] = {
                    name: resize(getattr(self, name), shape) for name in names
                }
                if np.count_nonzero(resized["mask"]) == np.count_nonzero(self.mask):
                    return dataclasses.replace(self, **resized), scores.reshape(rows, *shape, width)
        raise BridgeError(
            f"For {rows} rows the model gives scores of shape {scores.shape}, but label "
            f"{self.label.key!r} (encoding={self.label.encoding!r}) needs "
            f"{(rows, *self.shape, width)}. Check its key, encoding and shape."
        )


def read_targets(
    label: ResolvedLabelTransform,
    features: Mapping[str, Any],
    weight_key: str | None,
    vector_length: int | None = None,
) -> Targets:
    """Reads a block's labels. Ids are not yet held to a depth: that takes the model's width.

    `vector_length` is that of an identity label which some rows lack, and so is parsed as a list.
    """
    feature = features[label.key]
    present = None if isinstance(feature, tf.Tensor) else np.asarray(densify(feature)[1])
    if vector_length:
        vectors = resize(np.asarray(densify(feature)[0]), (vector_length,))
        features = ChainMap({label.key: tf.constant(vectors)}, dict(features))
    # Past the depth, the error should name the model's depth too, so `Targets.within` raises it.
    try:
        batch = read_labels(
            label, features, check_depth=label.encoding == "identity", dtype=tf.float64
        )
    except tf.errors.InvalidArgumentError as error:
        raise BridgeError(f"Label {label.key!r} does not fit shape={label.shape}.") from error
    values, mask, unknown, source = (np.asarray(tensor) for tensor in batch)
    values = narrowed(values) if label.encoding == "identity" else values
    if label.on_unknown == "error" and unknown.any():
        raise unknown_label_error(label, source[unknown][0])
    _check_weights(mask, f"mask {label.mask_key!r}")
    if label.encoding == "identity" and values.ndim == mask.ndim:
        values = values[..., None]
    elif label.encoding == "identity":
        unknown = np.asarray(unknown.any(axis=-1))

    is_ragged = present is not None and mask.ndim > 1 and not (label.shape or vector_length)
    positions = np.full(len(mask), math.prod(mask.shape[1:]))
    if present is not None and is_ragged:
        positions = per_row(present.reshape(*mask.shape, -1).any(axis=-1) if mask.size else mask)
    elif present is not None and label.encoding != "multi_hot":
        positions = np.minimum(positions, per_row(present))
        mask = (mask.T * (positions > 0)).T
    ones = np.ones(len(mask))
    targets = Targets(
        label, is_ragged, values, mask, np.ones_like(mask), positions, per_row(unknown), ones
    )
    if label.prediction != "scores" and source.dtype == object:
        targets = dataclasses.replace(targets, source=source)
    return _weighted(targets, features[weight_key], weight_key) if weight_key else targets


def as_numerals(feature: Any) -> Any:
    """Returns a dense or sparse feature's numbers as text, so that -1 and 1.0 can name classes."""
    is_dense = isinstance(feature, tf.Tensor)
    values = np.asarray(feature if is_dense else feature.values)
    distinct, codes = np.unique(values, return_inverse=True)
    names = tf.constant([str(v).removesuffix(".0") for v in distinct.tolist()], tf.string)
    text = tf.gather(names, codes.reshape(values.shape))
    return text if is_dense else feature.with_values(text)


def _weighted(targets: Targets, feature: Any, key: str) -> Targets:
    weights, present = densify(feature)
    weights, size = tf.cast(weights, tf.float64), math.prod(targets.shape)
    if not is_list(feature) or (weights.shape[1] > size and not targets.is_ragged):
        return targets.with_weights(np.where(present, weights, np.nan), key)
    spread, present = spread_lists(weights, present, tf.zeros([len(weights), size]))
    weighted = targets.with_weights(np.where(present, spread, np.nan), key)
    return dataclasses.replace(weighted, row_weight=np.nansum(weights, axis=1))


def _check_weights(weights: np.ndarray, what: str) -> None:
    bad = weights[~(np.isfinite(weights) & (weights >= 0))]
    if bad.size:
        value = "is missing or NaN" if np.isnan(bad[0]) else f"is {bad[0]}"
        raise BridgeError(f"The {what} {value} in some row. It must be a number from 0 up.")


def narrowed(values: np.ndarray) -> np.ndarray:
    """Returns float32, which users' metrics expect, unless that would change a value."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if (narrow == values).all() else values


def per_row(flags: Any) -> np.ndarray:
    return np.count_nonzero(flags, axis=tuple(range(1, flags.ndim)))


def resize(array: np.ndarray, shape: tuple[int, ...], filler: Any = 0) -> np.ndarray:
    """Crops or pads the axes after the first to `shape`."""
    resized = np.full((len(array), *shape, *array.shape[1 + len(shape) :]), filler, array.dtype)
    shared = (slice(None), *map(slice, map(min, shape, array.shape[1:])))
    resized[shared] = array[shared]
    return resized
