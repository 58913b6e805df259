"""The two combiners behind the confusion-matrix family: a histogram, and counts at thresholds."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tfx_bridge.compat import combiners as compat
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, BinnedSums, Results, Sums
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.pairing import Pairing, row_sums

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
_EPSILON = 1e-7


class _Buckets(Sequence):
    """TFMA's list of buckets, made only if it is read as one."""

    def __init__(self, ids: np.ndarray, totals: np.ndarray) -> None:
        self.ids, self.totals = ids, totals

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        return self._list[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._list)

    @functools.cached_property
    def _list(self) -> list[Any]:
        return list(map(compat.Bucket, self.ids.tolist(), *self.totals.T.tolist()))


class _Histogram(BinnedSums):
    def __init__(self, combiner: Any, key: Any) -> None:
        self._key, self._pairing = key, Pairing.of(combiner, key)
        self._settings = compat.settings_of(combiner)

    def entries(self, batch: Examples) -> _Entries:
        label, score, weight = (
            each.astype(float, copy=False) for each in self._pairing.flat(batch)
        )
        settings, is_kept = self._settings, np.ones(score.shape, bool)
        if settings.fractional_labels:
            check_shares(label)
            # TFMA makes no bucket for these.
            is_kept = weight != 0
        label, score, weight = label[is_kept], score[is_kept], weight[is_kept]
        # In TFMA's order, so that a score on an edge is rounded to the same side.
        place = (score - settings.left) / settings.range * settings.num_buckets + 1
        terms = np.stack([label * weight, score * weight, weight], axis=1)
        return is_kept.sum(axis=1), place.clip(0, settings.num_buckets + 1).astype(int), terms

    def values(self, bins: np.ndarray, totals: np.ndarray) -> Results:
        return {self._key: _Buckets(bins, totals)}


class _AtThresholds(BinnedSums):
    """A score's bin is the number of thresholds below it."""

    def __init__(self, combiner: Any, key: Any) -> None:
        self._key, self._pairing = key, Pairing.of(combiner, key)
        given = compat.settings_of(combiner).thresholds
        self._thresholds, self._repeats = np.unique(np.array(given, float), return_counts=True)

    def entries(self, batch: Examples) -> _Entries:
        label, score, weight = self._pairing.flat(batch)
        check_shares(label)
        bins = np.searchsorted(self._thresholds, score.astype(float))
        terms = np.stack([(weight * label).ravel(), (weight * (1 - label)).ravel()], axis=1)
        return np.full(len(score), score.shape[1]), bins.ravel(), terms

    def values(self, bins: np.ndarray, totals: np.ndarray) -> Results:
        counts = split_at_each(bins, totals[:, 0], totals[:, 1], len(self._thresholds) + 1)
        # TFMA counts once for each time that a threshold is given.
        matrices = map(compat.Matrix, *(each[1:] * self._repeats for each in counts))
        entries = (compat.ThresholdEntry(matrix, [], [], [], []) for matrix in matrices)
        return {self._key: dict(zip(self._thresholds.tolist(), entries, strict=True))}


@dataclasses.dataclass(frozen=True)
class AtOneThreshold(Sums):
    """For one below 0, as with `top_k`. TFMA's histogram would cut at 0, or at its first bucket."""

    key: Any
    pairing: Pairing
    threshold: float
    precision: ClassVar[type | None] = None

    def terms(self, batch: Examples) -> list[np.ndarray]:
        label, score, weight = self.pairing.flat(batch)
        check_shares(label)
        said = score.astype(self.precision or score.dtype, copy=False) > self.threshold
        positive, negative = weight * label, weight * (1 - label)
        cells = (positive * said, negative * ~said, negative * said, positive * ~said)
        return list(map(row_sums, cells))

    def values(self, *totals: float) -> Results:
        return {self.key: compat.Matrices([self.threshold], *np.array(totals)[:, None])}


class _AtTheThreshold(AtOneThreshold):
    """Gives what `_AtThresholds` would for one, and keeps four numbers."""

    precision = float

    def values(self, *totals: float) -> Results:
        entry = compat.ThresholdEntry(compat.Matrix(*totals), [], [], [], [])
        return {self.key: {self.threshold: entry}}


def quicker(derived: Any) -> Any:
    """Replaces TFMA's loop from 10,000 buckets to matrices, which takes 30 ms for each sample."""
    if (found := compat.histogram_to_matrices(derived)) is None:
        return derived
    thresholds, source, target = found
    cuts = np.array(thresholds, float)
    if len(cuts) < 2 or cuts[0] >= 0 or (np.diff(cuts) < 0).any():
        return derived
    edges = np.where(cuts == 0, 0, cuts + _EPSILON)[1:]
    lower_ends = np.concatenate([[-np.inf], np.arange(compat.BUCKETS) / compat.BUCKETS, [np.inf]])
    bin_of_bucket = np.searchsorted(edges, lower_ends, "right")
    is_past_one = cuts >= 1 + _EPSILON

    def result(values: Results) -> Results:
        if not isinstance(buckets := values[source], _Buckets):
            return dict(derived.result(values))
        positive, _, weight = buckets.totals.T
        tp, tn, fp, fn = split_at_each(
            bin_of_bucket[buckets.ids], positive, weight - positive, len(cuts)
        )
        fn[is_past_one], tn[is_past_one] = tp[0], fp[0]
        tp[is_past_one] = fp[is_past_one] = 0
        return {target: compat.Matrices(thresholds, tp, tn, fp, fn)}

    return type(derived)(derived.keys, result)


def split_at_each(
    bins: np.ndarray, positive: np.ndarray, negative: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """Returns tp, tn, fp and fn for a cut just before each of `count` bins."""
    sums = np.zeros((2, 1 + count))
    sums[:, 1:] = np.bincount(bins, positive, count), np.bincount(bins, negative, count)
    tp, fp = sums[:, :0:-1].cumsum(axis=1)[:, ::-1]
    fn, tn = sums[:, :-1].cumsum(axis=1)
    return tp, tn, fp, fn


def check_shares(label: np.ndarray) -> None:
    if not (label.min(initial=0) >= -_EPSILON and label.max(initial=0) <= 1 + _EPSILON):
        outside = label[~((label >= -_EPSILON) & (label <= 1 + _EPSILON))]
        raise BridgeError(
            f"One label is {outside[0]:g}, outside 0 to 1. Code a binary label as 0 and 1."
        )


def _histogram(combiner: Any, keys: Sequence[Any]) -> Accumulator | None:
    is_by_score = compat.settings_of(combiner).prediction_based_bucketing
    return _Histogram(combiner, keys[0]) if is_by_score else None


def _at_thresholds(combiner: Any, keys: Sequence[Any]) -> Accumulator | None:
    settings = compat.settings_of(combiner)
    if not settings.enable_fractional_labels or settings.example_id_key:
        return None
    if len(settings.thresholds) == 1:
        return _AtTheThreshold(keys[0], Pairing.of(combiner, keys[0]), float(*settings.thresholds))
    return _AtThresholds(combiner, keys[0])


COMBINERS: dict[str, Callable[..., Accumulator | None]] = {
    "_CalibrationHistogramCombiner": _histogram,
    "_BinaryConfusionMatrixCombiner": _at_thresholds,
}
