"""The confusion matrix at every threshold, for AUC and its kin, on scores of any scale.

Scores are counted by the leading bits of a key that keeps their order. A state with too many
distinct keys drops as few more bits as it must, so the order of merging cannot matter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_bridge.compat import combiners as compat
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, Results
from tfx_bridge.evaluation.aggregate.combiners.histograms import check_shares, split_at_each
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.groups import FOLDS, Groups
from tfx_bridge.evaluation.aggregate.pairing import Pairing
from tfx_bridge.metrics.sparse_sums import SparseSums

_MOST_KEYS = 2**15
_KEY_BITS = 56


class _Counts(NamedTuple):
    """The weights of positives and negatives, by key and fold."""

    dropped_bits: int
    sums: SparseSums

    def without(self, bits: int) -> "_Counts":
        if bits <= self.dropped_bits:
            return self
        sums = self.sums.compact()
        keys, folds = np.divmod(sums.keys, FOLDS)
        keys = (keys >> (bits - self.dropped_bits)) * FOLDS + folds
        return _Counts(bits, SparseSums(keys, sums.values).compact())

    def bounded(self) -> "_Counts":
        """Two neighbours become one key once all the bits in which they differ are dropped."""
        if self.sums.pending or len(self.sums.keys) <= _MOST_KEYS:
            return self
        keys = self.sums.keys // FOLDS
        differing = np.partition(keys[1:] ^ keys[:-1], -_MOST_KEYS)[-_MOST_KEYS]
        return self.without(self.dropped_bits + int(differing).bit_length())


class ScoreCurve(Accumulator):
    def __init__(self, key: Any, pairing: Pairing) -> None:
        self._key, self._pairing = key, pairing

    def add(self, batch: Examples, groups: Groups) -> list[_Counts]:
        label, score, weight = self._pairing.flat(batch)
        check_shares(label)
        keys = _ordered_keys(score.ravel()) * FOLDS
        terms = np.stack([(weight * label).ravel(), (weight * (1 - label)).ravel()], axis=1)
        return [
            _Counts(0, SparseSums(keys[members] + folds, terms[members]).compact()).bounded()
            for members, folds in groups.spread(np.full(len(score), score.shape[1])).by_slice()
        ]

    def merge(self, first: _Counts, second: _Counts) -> _Counts:
        bits = max(first.dropped_bits, second.dropped_bits)
        return _Counts(bits, first.without(bits).sums + second.without(bits).sums).bounded()

    def results(self, state: _Counts, leave_out: Sequence[int]) -> list[Results]:
        sums = state._replace(sums=state.sums.compact()).bounded().sums
        keys, folds = np.divmod(sums.keys, FOLDS)
        bins = np.cumsum(np.diff(keys, prepend=keys[:1]) > 0)
        cuts, results = range(bins.max(initial=0) + 2), []
        for fold in (None, *leave_out):
            positive, negative = sums.values.T * (folds != fold)
            counts = split_at_each(bins, positive, negative, len(cuts))
            results.append({self._key: compat.Matrices(cuts, *counts)})
        return results


def _ordered_keys(scores: np.ndarray) -> np.ndarray:
    """A float's bits are finest near 0. Probabilities crowd near 1 too, so that gets a second 0."""
    is_high = scores > 0.5
    bits = (scores.astype(float) - is_high + 0.0).view(np.int64)
    ordered = np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits) >> (64 - _KEY_BITS)
    return ordered + (1 << _KEY_BITS - 1) + (is_high.astype(np.int64) << _KEY_BITS)
