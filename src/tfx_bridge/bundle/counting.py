"""Exact label counts, in memory that grows with the classes and not with the rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfx_bridge.labels import LabelTransform, reading
from tfx_bridge.proto import bundle_pb2
from tfx_bridge.sparse_sums import SparseSums


class LabelTally:
    """One label's running counts. Tallies can be merged in any order."""

    def __init__(self) -> None:
        # Sparse, since with no known depth an id can be any size. Float64 is exact up to 2**53.
        self.counts = SparseSums(np.zeros(0, np.int64), np.zeros((0, 1)))
        self.num_positions = 0
        self.num_unknown = 0
        self.is_continuous = False

    def add(
        self,
        ids: ArrayLike,
        counts: ArrayLike,
        num_positions: int,
        num_unknown: int,
        is_continuous: bool,
    ) -> None:
        self.counts += SparseSums(np.asarray(ids, np.int64), np.asarray(counts, float)[:, None])
        self.num_positions += num_positions
        self.num_unknown += num_unknown
        self.is_continuous |= is_continuous

    def merge(self, other: bundle_pb2.LabelCounts) -> None:
        ids, counts = list(other.ids), list(other.counts)
        self.add(ids, counts, other.num_positions, other.num_unknown, other.is_continuous)

    def to_proto(self) -> bundle_pb2.LabelCounts:
        sums = self.counts.compact()
        return bundle_pb2.LabelCounts(
            ids=[] if self.is_continuous else sums.keys.tolist(),
            counts=[] if self.is_continuous else sums.values[:, 0].astype(np.int64).tolist(),
            num_positions=self.num_positions,
            num_unknown=self.num_unknown,
            is_continuous=self.is_continuous,
        )


class LabelCounter:
    """Counts the labels in batches of serialized examples, parsing no other feature."""

    def __init__(self, labels: Sequence[LabelTransform], specs: Mapping[str, Any]) -> None:
        self._labels = labels
        keys = {key for label in labels for key in (label.key, label.mask_key) if key}
        self._specs = {key: specs[key] for key in keys}
        signature = [tf.TensorSpec([None], tf.string)]
        self._reduce = tf.function(self._reduce_batch, input_signature=signature, autograph=False)

    def count(self, records: tf.Tensor, tallies: Sequence[LabelTally]) -> None:
        """Adds a batch to each label's tally. An unknown label is an error unless it is skipped."""
        if not self._labels:
            return
        for label, tally, reduced in zip(self._labels, tallies, self._reduce(records), strict=True):
            ids, counts, positions, unknown, continuous = (t.numpy() for t in reduced)
            if len(unknown) and label.on_unknown == "error":
                raise reading.unknown_label_error(label, unknown.tolist()[0])
            tally.add(ids, counts, int(positions), len(unknown), bool(continuous))

    def _reduce_batch(self, records: tf.Tensor) -> list[tuple[tf.Tensor, ...]]:
        features = tf.io.parse_example(records, self._specs)
        return [_reduce(label, reading.read_labels(label, features)) for label in self._labels]


def _reduce(label: LabelTransform, batch: reading.LabelBatch) -> tuple[tf.Tensor, ...]:
    counted = batch.mask != 0
    values = tf.boolean_mask(batch.values, counted)
    continuous = tf.constant(label.raw_key is not None)
    if label.encoding == "multi_hot":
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
    return ids, counts, tf.math.count_nonzero(counted), unknown, continuous
