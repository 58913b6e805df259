"""Exact label counts, in memory that grows with the classes and not with the rows."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.labels import LabelTransform, reading
from tfx_bridge.labels.arguments import check_depth
from tfx_bridge.metrics.sparse_sums import SparseSums
from tfx_bridge.proto import bundle_pb2

# Reading labels makes about ten copies of them, padded.
_MOST_PADDED_VALUES = 1 << 21


class LabelTally(NamedTuple):
    """One label's counts. Tallies can be added in any order."""

    # Sparse, since with no known depth an id can be any size. Float64 is exact up to 2**53.
    counts: SparseSums = SparseSums.empty(1)
    positions: int = 0
    unknown: int = 0
    continuous: int = 0
    unlabelled: int = 0

    @staticmethod
    def of(ids: ArrayLike, counts: ArrayLike, *totals: int) -> "LabelTally":
        sums = SparseSums(np.asarray(ids, np.int64), np.asarray(counts, float)[:, None])
        return LabelTally(sums, *map(int, totals))

    @staticmethod
    def from_proto(c: bundle_pb2.LabelCounts) -> "LabelTally":
        totals = c.num_positions, c.num_unknown, c.is_continuous, c.num_unlabelled
        return LabelTally.of(c.ids, c.counts, *totals)

    def plus(self, other: "LabelTally") -> "LabelTally":
        return LabelTally(*map(operator.add, self, other))

    def to_proto(self) -> bundle_pb2.LabelCounts:
        sums = SparseSums.empty(1) if self.continuous else self.counts.compact()
        return bundle_pb2.LabelCounts(
            ids=sums.keys.tolist(),
            counts=sums.values[:, 0].astype(np.int64).tolist(),
            num_positions=self.positions,
            num_unknown=self.unknown,
            is_continuous=bool(self.continuous),
            num_unlabelled=self.unlabelled,
        )


class LabelCounter:
    """Counts the labels in batches of serialized examples, parsing no other feature."""

    def __init__(
        self, labels: Sequence[LabelTransform], specs: Mapping[str, Any], format: ExampleFormat
    ) -> None:
        self._labels, self._format = labels, format
        keys = {key for label in labels for key in (label.key, label.mask_key) if key}
        self._specs = {key: specs[key] for key in keys}
        signature = [tf.TensorSpec([None], tf.string)]
        self._reduce = tf.function(self._reduce_batch, input_signature=signature, autograph=False)
        self._measure = tf.function(self._padded_size, input_signature=signature, autograph=False)

    def count(self, records: Sequence[bytes]) -> list[LabelTally]:
        """Returns each label's tally. An unknown label is an error unless it is skipped."""
        if not self._labels:
            return []
        batch = tf.constant(records)
        if len(records) > 1 and self._measure(batch) > _MOST_PADDED_VALUES:
            by_size, middle = sorted(records, key=len), len(records) // 2
            halves = self.count(by_size[:middle]), self.count(by_size[middle:])
            return list(map(LabelTally.plus, *halves))
        return list(map(_tally, self._labels, self._reduce(batch)))

    def _padded_size(self, records: tf.Tensor) -> tf.Tensor:
        return tf.add_n(list(map(_padded_size, self._format.parse(records, self._specs).values())))

    def _reduce_batch(self, records: tf.Tensor) -> list[tuple[tf.Tensor, ...]]:
        features = self._format.parse(records, self._specs)
        return [_reduce(label, features) for label in self._labels]


def _tally(label: LabelTransform, reduced: Sequence[tf.Tensor]) -> LabelTally:
    ids, counts, positions, unknown, continuous, unlabelled = (t.numpy() for t in reduced)
    if len(unknown) and label.on_unknown == "error":
        raise reading.unknown_label_error(label, unknown[:1].tolist()[0])
    if label.depth is None and len(ids):
        check_depth(label.key, int(ids.max()) + 1, f"the id {ids.max()} would make")
    return LabelTally.of(ids, counts, positions, len(unknown), continuous, unlabelled)


def _reduce(label: LabelTransform, features: Mapping[str, Any]) -> tuple[tf.Tensor, ...]:
    batch = reading.read_labels(label, features)
    counted = batch.mask != 0
    values = tf.boolean_mask(batch.values, counted)
    continuous = tf.constant(label.raw_key is not None)
    if label.is_of_any_item or values.dtype == tf.string:
        continuous, values = tf.constant(True), tf.zeros([0], tf.int64)
    elif label.encoding == "multi_hot":
        # A class that a position lists twice is still one class of that position.
        values = tf.sort(values, axis=-1)
        previous = tf.pad(values, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
        values = values[values != previous]
    elif label.encoding == "identity":
        binary = (values == 0) | (values == 1)
        continuous |= ~tf.reduce_all(binary)
        values = values[binary]
    ids, _, counts = tf.unique_with_counts(tf.cast(values, tf.int64))
    unknown = tf.boolean_mask(batch.source, batch.unknown)
    return (
        ids,
        counts,
        tf.math.count_nonzero(counted),
        unknown,
        continuous,
        _unlabelled(label, features[label.key]),
    )


def _unlabelled(label: LabelTransform, feature: Any) -> tf.Tensor:
    """Counts the rows that have no value. For "multi_hot" that is a label: none of the classes."""
    if label.encoding == "multi_hot":
        return tf.constant(0, tf.int64)
    present = reading.densify(feature)[1]
    return tf.math.count_nonzero(~tf.reduce_any(present, range(1, present.shape.rank)))


def _padded_size(feature: Any) -> tf.Tensor:
    is_ragged = isinstance(feature, tf.RaggedTensor)
    shape = feature.bounding_shape() if is_ragged else tf.shape(feature, tf.int64)
    return tf.reduce_prod(tf.cast(shape, tf.float64))
