"""Combiners whose examples are queries. Those of one batch have equally many rows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfx_bridge.compat.combiners import settings_of
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, CellByCell, Results, Sums
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.pairing import Pairing
from tfx_bridge.metrics import ratio, ties
from tfx_bridge.metrics.share import Share


class _Ranked(Sums):
    def __init__(self, combiner: Any, keys: Sequence[Any], feature: str | None) -> None:
        self._keys, self._feature = keys, feature
        self._pairing = Pairing.of(combiner, keys[0], sub_key=None, reads_no_label=bool(feature))
        self.features = [feature] if feature else []

    def ranked(self, batch: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each query's relevances from its best score down, their ties, and its weight."""
        relevance, scores, _ = pairs = self._pairing.whole(batch)
        if scores.ndim > 2:
            raise BridgeError("Ranking needs one score for each row.")
        if self._feature:
            relevance = batch.features[self._feature]
        relevance = relevance.reshape(*scores.shape, -1).astype(float)
        if not np.isfinite(relevance).all():
            raise BridgeError("Some row's relevance is NaN or infinite.")
        order = np.argsort(scores, axis=1)[:, ::-1]
        is_first = np.arange(scores.size) % scores.shape[1] == 0
        tie = ties.groups_of(is_first, np.take_along_axis(scores, order, axis=1).ravel())
        return np.take_along_axis(relevance, order[..., None], axis=1), tie, pairs.single_weight()

    def values(self, *totals: float) -> Results:
        *sums, weight = totals
        return {
            key: ratio(each, max(weight, 0)) for key, each in zip(self._keys, sums, strict=True)
        }


class _NDCG(_Ranked):
    def terms(self, batch: Examples) -> list[np.ndarray]:
        gains, tie, weight = self.ranked(batch)
        gains = gains[..., 0]
        weight = np.where(gains.max(axis=1) <= 0, 0, weight)
        shared = ties.shared(gains.ravel(), tie).reshape(gains.shape)
        discounts = np.log2(np.arange(2, gains.shape[1] + 2))
        found, best = (np.cumsum(g / discounts, axis=1) for g in (shared, np.sort(gains)[:, ::-1]))
        ndcg = np.where(best > 0, found / best, 0)
        places = (min(key.sub_key.top_k, len(discounts)) - 1 for key in self._keys)
        return [*(ndcg[:, place] * weight for place in places), weight]

    def values(self, *totals: float) -> Results:
        means = super().values(*totals)
        return {key: Share(mean, totals[-1], is_count=False) for key, mean in means.items()}


class _MinLabelPosition(_Ranked):
    def terms(self, batch: Examples) -> list[np.ndarray]:
        labels, tie, weight = self.ranked(batch)
        is_relevant = labels.sum(axis=2) > 0
        weight = weight * is_relevant.any(axis=1)
        # The first of r relevant rows among n tied ones comes at (n + 1) / (r + 1), on average.
        first = tie.reshape(is_relevant.shape)[np.arange(len(weight)), is_relevant.argmax(axis=1)]
        size, found = (np.bincount(tie, each)[first] for each in (None, is_relevant.ravel()))
        before = np.searchsorted(tie, first) % is_relevant.shape[1]
        return [(before + (size + 1) / (found + 1)) * weight, weight]


class _QueryStatistics(CellByCell):
    """The state is the four values: queries, and the total, least and most of their rows."""

    def __init__(self, combiner: Any, keys: Sequence[Any]) -> None:
        self._keys, self._pairing = keys, Pairing.of(combiner, keys[0], reads_no_label=True)

    def state_maker(self, batch: Examples) -> Callable[[np.ndarray], tuple]:
        weight = self._pairing.whole(batch).single_weight()
        return functools.partial(_statistics, weight, weight * batch.weight.shape[1])

    def join(self, first: tuple, second: tuple) -> tuple:
        queries, rows = first[0] + second[0], first[1] + second[1]
        return queries, rows, min(first[2], second[2]), max(first[3], second[3])

    def values(self, state: tuple | None) -> Results:
        return dict(zip(self._keys, state or (0.0, 0.0, np.inf, 0.0), strict=True))


def _statistics(weight: np.ndarray, rows: np.ndarray, members: np.ndarray) -> tuple:
    sizes = rows[members]
    return weight[members].sum(), sizes.sum(), sizes.min(), sizes.max(initial=0)


COMBINERS: dict[str, Callable[..., Accumulator | None]] = {
    "_NDCGCombiner": lambda c, keys: _NDCG(c, keys, settings_of(c).gain_key),
    "_MinLabelPositionCombiner": lambda c, keys: _MinLabelPosition(
        c, keys, settings_of(c).label_key
    ),
    "_QueryStatisticsCombiner": _QueryStatistics,
}
