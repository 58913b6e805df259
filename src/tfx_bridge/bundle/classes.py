"""Arithmetic on a bundle's counts of classes."""

from collections.abc import Sequence

import numpy as np

from tfx_bridge.proto import bundle_pb2


def occurring(splits: Sequence[bundle_pb2.LabelCounts]) -> tuple[np.ndarray, np.ndarray]:
    """Implements `Bundle.occurring_classes`, in memory that does not grow with the depth."""
    ids = np.unique(np.concatenate([np.array(split.ids, np.int64) for split in splits]))
    counts = np.zeros((len(splits), len(ids)), np.int64)
    for row, split in zip(counts, splits, strict=True):
        row[np.searchsorted(ids, split.ids)] = split.counts
    return ids, counts


def balancing_weights(counts: np.ndarray) -> np.ndarray:
    present = counts > 0
    weights = np.zeros(len(counts))
    weights[present] = counts.sum() / (present.sum() * counts[present])
    return weights
