"""The combiners that count pairs of classes, for one label an example and for several."""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfx_bridge.compat import combiners as compat
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, BinnedSums, Results
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.groups import FOLDS
from tfx_bridge.evaluation.aggregate.pairing import Pairing, Pairs, by_example, one_hot

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
_MOST_CLASSES = 2**24


class _ClassPairs(BinnedSums):
    """A bin is two classes, and how many of the thresholds a score has passed."""

    def __init__(self, combiner: Any, keys: Sequence[Any]) -> None:
        self.combiner, self.key = combiner, keys[0]
        self.thresholds = compat.settings_of(combiner).thresholds
        self._pairing = Pairing.of(combiner, keys[0])
        self._levels = len(self.thresholds) + 1

    def read(self, batch: Examples) -> Pairs:
        pairs = self._pairing.whole(batch)
        if pairs.prediction.ndim > 2 or pairs.prediction.shape[1] < 2:
            raise BridgeError("A matrix of classes needs one score for each class in an example.")
        return pairs

    def passed(self, thresholds: np.ndarray, scores: np.ndarray) -> np.ndarray:
        # TFMA compares one score with a Python float, which only NumPy 1 does in 64 bits.
        dtype = type(scores.dtype.type(0) + 0.0)
        return np.searchsorted(thresholds.astype(dtype), scores.astype(dtype))

    def packed(self, actual: np.ndarray, other: np.ndarray, passed: np.ndarray) -> np.ndarray:
        if (int(np.abs(actual).max(initial=0)) + 1) * _MOST_CLASSES * self._levels * FOLDS >= 2**63:
            raise BridgeError("There are too many classes and thresholds for a matrix of classes.")
        return (actual * _MOST_CLASSES + other) * self._levels + passed

    def unpacked(self, bins: np.ndarray, totals: np.ndarray) -> Iterator[tuple[Any, ...]]:
        pairs, passed = np.divmod(bins, self._levels)
        columns = (*np.divmod(pairs, _MOST_CLASSES), passed, *totals.T)
        return zip(*(each.tolist() for each in columns), strict=True)


class _MultiClass(_ClassPairs):
    def entries(self, batch: Examples) -> _Entries:
        label, scores, _ = pairs = self.read(batch)
        label = by_example(label)
        actual = label.argmax(axis=1) if label.shape[1] > 1 else label[:, 0].astype(int)
        # In TFMA, a score that misses one threshold misses all that are listed after it.
        passed = self.passed(np.maximum.accumulate(self.thresholds), scores.max(axis=1))
        bins = self.packed(actual, scores.argmax(axis=1), passed)
        return np.ones(len(bins), int), bins, pairs.single_weight()[:, None]

    def values(self, bins: np.ndarray, totals: np.ndarray) -> Results:
        matrices = self.combiner.create_accumulator()
        for actual, predicted, passed, weight in self.unpacked(bins, totals):
            for index, threshold in enumerate(self.thresholds):
                cell = compat.ClassPair(actual, predicted if index < passed else compat.NO_CLASS)
                matrix = matrices.setdefault(threshold, {})
                matrix[cell] = matrix.get(cell, 0.0) + weight
        return {self.key: matrices}


class _MultiLabel(_ClassPairs):
    def entries(self, batch: Examples) -> _Entries:
        label, scores, _ = pairs = self.read(batch)
        is_true = (label if label.shape == scores.shape else one_hot(label, scores)) != 0
        example, actual = np.nonzero(is_true)
        passed = self.passed(np.sort(self.thresholds), scores)[example]
        bins = self.packed(actual[:, None], np.arange(scores.shape[1]), passed)
        weight, has_it = pairs.single_weight()[example, None], is_true[example]
        terms = np.stack([(weight * has_it).ravel(), (weight * ~has_it).ravel()], axis=1)
        return is_true.sum(axis=1) * scores.shape[1], bins.ravel(), terms

    def values(self, bins: np.ndarray, totals: np.ndarray) -> Results:
        matrices: dict[float, Any] = {
            t: collections.defaultdict(compat.LabelCounts) for t in self.thresholds
        }
        for actual, other, passed, positive, negative in self.unpacked(bins, totals):
            for index, threshold in enumerate(sorted(self.thresholds)):
                counts = matrices[threshold][compat.ClassPair(actual, other)]
                if index < passed:
                    counts.true_positives += positive
                    counts.false_positives += negative
                else:
                    counts.false_negatives += positive
                    counts.true_negatives += negative
        return dict(self.combiner.extract_output(matrices))


COMBINERS: dict[str, Callable[..., Accumulator | None]] = {
    "_MultiClassConfusionMatrixCombiner": _MultiClass,
    "_MultiLabelConfusionMatrixPlotCombiner": _MultiLabel,
}
