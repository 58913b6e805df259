"""Metrics of a ranking: of classes by their scores, of a row's documents, or of returned ids."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfx_bridge.errors import BridgeError, positive_integer
from tfx_bridge.metrics import ties
from tfx_bridge.metrics.by_class import multi_hot
from tfx_bridge.metrics.metric import Direction, Level, Ratio
from tfx_bridge.metrics.outcomes import Need, Outcomes

_HIGHER = Direction.HIGHER_IS_BETTER
_PLACES = Need.PLACES | Need.OUTSCORED_BY | Need.TIED


def _worth(of_place: Callable[[np.ndarray], np.ndarray], outcomes: Outcomes) -> np.ndarray:
    """Applies a function to `places`. Only scores tie, and they have one true item a position."""
    if not outcomes.tied.any():
        return of_place(outcomes.places)
    return ties.mean_worth(of_place, outcomes.outscored_by, outcomes.tied)[:, None]


class _Lists(NamedTuple):
    """Documents, list by list and from the best score down.

    Attributes:
        owner: Each one's list, as the position at which that list is counted.
        place: Each one's place in its list, from 1.
        tie: A number that each shares with those that it ties with.
        weights: For each position, the weight of the list that is counted there, or 0.
    """

    owner: np.ndarray
    place: np.ndarray
    gain: np.ndarray
    tie: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(outcomes: Outcomes, weights: np.ndarray) -> "_Lists":
        """A position with several scores is a list. With one each, a row's positions are."""
        scores, gains, width = outcomes.order, outcomes.label, outcomes.order.shape[1]
        gains = multi_hot(gains, width) if gains.dtype.kind == "i" else gains
        counted = owner = np.flatnonzero(weights)
        if width == 1:
            owner = (np.cumsum(outcomes.counted) - outcomes.counted)[outcomes.row[counted]]
        sizes = np.bincount(owner, minlength=len(weights))
        weights = np.bincount(owner, weights[counted], len(weights)) / np.maximum(sizes, 1)
        owner, score, gain = owner.repeat(width), scores[counted].ravel(), gains[counted].ravel()
        if (gain < 0).any():
            raise BridgeError(
                f"A document has the relevance {gain.min():g}, and a ranking needs it to be at "
                "least 0. If this is padding, set it as the label's ignore_id."
            )
        order = np.lexsort((-score, owner))
        place = 1 + np.arange(len(owner)) - np.searchsorted(owner, owner)
        tie = ties.groups_of(place == 1, score[order])
        return _Lists(owner, place, gain[order].astype(float), tie, weights)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, values, len(self.weights))


class _OfRanking(Ratio):
    direction, level, is_share = _HIGHER, Level.ROW, True

    def needs_for(self, encoding: str) -> Need:
        return self.needs if encoding == "one_hot" else Need.ORDER


class MeanReciprocalRank(_OfRanking):
    """The mean of 1 / the place of the first true item, which is 0 if there is none."""

    name, needs = "mean_reciprocal_rank", _PLACES

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        if Need.ORDER not in outcomes.columns:
            return [
                weights * np.fmax.reduce(_worth(np.reciprocal, outcomes), axis=1, initial=0),
                weights,
            ]
        lists = _Lists.of(outcomes, weights)
        is_relevant = lists.gain > 0
        owners, best = np.unique(lists.owner[is_relevant], return_index=True)
        is_first = np.isin(lists.tie, lists.tie[is_relevant][best])
        chance = is_first * ties.chance_of_being_first(is_relevant, lists.tie)
        # In labels that are already one-hot, padding is a row of zeros.
        counts = outcomes.order.shape[1] == 1 or np.isin(np.arange(len(weights)), owners)
        return [lists.weights * lists.sums(chance / lists.place), lists.weights * counts]


@dataclasses.dataclass(frozen=True)
class NDCG(_OfRanking):
    """As scikit-learn's: gains are linear, tied scores share them, and a list with none gives 0."""

    name, needs = "ndcg", _PLACES
    top_k: int | None = None

    def __post_init__(self) -> None:
        positive_integer("top_k", 1 if self.top_k is None else self.top_k)

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        if Need.ORDER in outcomes.columns:
            lists = _Lists.of(outcomes, weights)
            shared, discounts = ties.shared(lists.gain, lists.tie), self._discounts(lists.place)
            ideal = lists.gain[np.lexsort((-lists.gain, lists.owner))]
            found, best = lists.sums(shared * discounts), lists.sums(ideal * discounts)
            weights = lists.weights
        else:
            is_item = ~np.isnan(outcomes.places)
            found = np.nansum(_worth(self._discounts, outcomes), axis=1)
            best = (self._discounts(np.cumsum(is_item, axis=1).clip(1)) * is_item).sum(axis=1)
        return [weights * found / np.where(best > 0, best, 1), weights]

    def _discounts(self, places: np.ndarray) -> np.ndarray:
        return (places <= (self.top_k or np.inf)) / np.log2(1 + places)


@dataclasses.dataclass(frozen=True)
class _AtK(Ratio):
    direction, level, needs = _HIGHER, Level.POSITION, _PLACES
    is_share = True
    top_k: int

    def __post_init__(self) -> None:
        positive_integer("top_k", self.top_k)

    def _counts(self, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        """Returns each position's true items among the first k, and in all."""
        hits = _worth(lambda places: 1.0 * (places <= self.top_k), outcomes)
        return hits.sum(axis=1), (~np.isnan(outcomes.places)).sum(axis=1)


class RecallAtK(_AtK):
    """The mean over rows of the share of their true items that are among the first k."""

    name = "recall_at_k"

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        hits, items = self._counts(outcomes)
        return [weights * hits / items, weights]


class PooledRecall(_AtK):
    """TFMA's `Recall` with `top_k`, on ranked ids: the true items of all rows are pooled."""

    name = "recall"

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        return [weights * each for each in self._counts(outcomes)]


class PooledPrecision(_AtK):
    """Likewise, its `Precision`."""

    name = "precision"

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        return [weights * self._counts(outcomes)[0], weights * self.top_k]
