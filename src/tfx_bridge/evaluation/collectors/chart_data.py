"""What the report's charts are drawn from. Each is small, and the same in any order of rows."""

import dataclasses
import math
from typing import Any

import numpy as np

from tfx_bridge.metrics import ExpectedCalibrationError
from tfx_bridge.metrics.sparse_sums import SparseSums
from tfx_bridge.storage.formats import Json

# Every thousandth, and finer towards both ends, where the scores of rare events lie.
_TAIL = np.outer(np.arange(10, 100), [1e-4, 1e-5, 1e-6, 1e-7]).ravel()
_THRESHOLDS = np.unique(np.round(np.concatenate([np.arange(1001) / 1000, _TAIL, 1 - _TAIL]), 9))
_IS_ROUND = np.isin(_THRESHOLDS, np.arange(101) / 100)

# A search for each score is slow. Most of these equal cells lie in one bin, and the others have -1.
_SCORE_CELLS = 2**15
_EDGE_BINS = np.searchsorted(_THRESHOLDS[:-1], np.arange(_SCORE_CELLS + 2) / _SCORE_CELLS)
_BIN_OF_CELL = np.where(np.diff(_EDGE_BINS), -1, _EDGE_BINS[:-1])
_CELLS_KEPT, _CELLS_DRAWN = 512, 64
_INDEX_BITS = 31
_OFFSET = 1 << (_INDEX_BITS - 1)
_OUTLYING_SHARE = 0.0025


@dataclasses.dataclass(frozen=True)
class Curves:
    """The weight of negatives and of positives that score up to each threshold, from the last.

    `scores` has their weighted sum of scores.
    """

    weights: np.ndarray
    scores: np.ndarray
    positive: Any

    @staticmethod
    def of(is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray, name: Any) -> "Curves":
        cells = (scores * _SCORE_CELLS).astype(int).clip(0, _SCORE_CELLS)
        bins = _BIN_OF_CELL[cells]
        is_open = bins < 0
        bins[is_open] = np.searchsorted(_THRESHOLDS[:-1], scores[is_open].astype(float))
        weights = np.bincount(2 * bins + is_positive, weight, 2 * len(_THRESHOLDS))
        return Curves(
            weights.reshape(-1, 2), np.bincount(bins, weight * scores, len(_THRESHOLDS)), name
        )

    def __add__(self, other: Any) -> "Curves":
        return Curves(self.weights + other.weights, self.scores + other.scores, self.positive)

    def fields(self) -> Json:
        """A threshold that changes nothing is left out, unless it is a whole hundredth."""
        from_here = self.weights[::-1].cumsum(axis=0)[::-1]
        is_kept = _IS_ROUND | self.weights.any(axis=1)
        false, true = np.vstack([from_here[1:], [0, 0]])[is_kept].T.tolist()
        negatives, positives = from_here[0].tolist()
        if not math.isfinite(negatives + positives):
            return {}
        totals = {"positive_class": self.positive, "positives": positives, "negatives": negatives}
        above = {"true_positives": true, "false_positives": false}
        curves = {**totals, "thresholds": _THRESHOLDS[is_kept].tolist(), **above}
        return {"curves": curves, "calibration": self._calibration()}

    def _calibration(self) -> list[Json]:
        terms = np.stack([self.weights.sum(axis=1), self.scores, self.weights[:, 1]])
        starts = np.append(0, np.searchsorted(_THRESHOLDS, np.arange(1, 10) / 10, "right"))
        return ExpectedCalibrationError(num_bins=10).bins(np.add.reduceat(terms, starts, axis=1))


@dataclasses.dataclass(frozen=True)
class Scatter:
    """Weights in square cells. Their side is a power of two, so that a grid fits any coarser one.

    `outside` is the weight of what is not finite.
    """

    low: float
    high: float
    cells: SparseSums
    outside: float

    @staticmethod
    def of(actual: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> "Scatter":
        points = np.stack([actual, predicted]).astype(float)
        is_finite = np.isfinite(points).all(axis=0)
        points = points if is_finite.all() else points[:, is_finite]
        low, high = float(points.min(initial=np.inf)), float(points.max(initial=-np.inf))
        indices = np.floor(points * math.ldexp(1, -_exponent(low, high))).astype(np.int64)
        # Numbered from their corner, the cells are few enough to be added up with no sort.
        corner, side = indices.min(initial=_OFFSET), _CELLS_KEPT + 2
        local = (indices[0] - corner) * side + (indices[1] - corner)
        found = SparseSums(local, weight[is_finite][:, None]).compact()
        cells = SparseSums(_keys(np.stack(np.divmod(found.keys, side)) + corner), found.values)
        return Scatter(low, high, cells, float(weight[~is_finite].sum()))

    def __add__(self, other: Any) -> "Scatter":
        low, high = min(self.low, other.low), max(self.high, other.high)
        first, second = (
            _coarser(each.cells, _exponent(low, high) - _exponent(each.low, each.high))
            for each in (self, other)
        )
        return Scatter(low, high, first + second, self.outside + other.outside)

    def fields(self) -> Json:
        cells = self.cells.compact()
        if not (len(cells.keys) and np.isfinite(cells.values).all()):
            return {}
        is_inside = _without_outliers(_indices(cells.keys), cells.values[:, 0])
        inside = SparseSums(cells.keys[is_inside], cells.values[is_inside])
        halvings = int(np.ptp(_indices(inside.keys)) // _CELLS_DRAWN).bit_length()
        inside = _coarser(inside, halvings)
        actual, predicted = _indices(inside.keys).tolist()
        grid = {
            "side": math.ldexp(1, _exponent(self.low, self.high) + halvings),
            "actual": actual,
            "predicted": predicted,
            "weights": inside.values[:, 0].tolist(),
            "outside": self.outside + float(cells.values[~is_inside].sum()),
        }
        return {"scatter": grid}


Chart = Curves | Scatter


def _exponent(low: float, high: float) -> int:
    """That of the cells' side. It never falls as the range grows."""
    least = (high / _CELLS_KEPT - low / _CELLS_KEPT, max(-low, high) * 2**-24, 1e-300)
    return math.frexp(max(least))[1]


def _keys(indices: np.ndarray) -> np.ndarray:
    return (indices[0] + _OFFSET) << _INDEX_BITS | (indices[1] + _OFFSET)


def _indices(keys: np.ndarray) -> np.ndarray:
    return np.stack(np.divmod(keys, 1 << _INDEX_BITS)) - _OFFSET


def _coarser(cells: SparseSums, halvings: int) -> SparseSums:
    if not halvings:
        return cells
    cells = cells.compact()
    indices = _indices(cells.keys) >> min(halvings, _INDEX_BITS)
    return SparseSums(_keys(indices), cells.values).compact()


def _without_outliers(indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A few far points are left out, if they would squeeze the others into half the chart."""
    order = np.argsort(indices.ravel())
    shares = np.tile(np.abs(weights), 2)[order].cumsum()
    ends = np.searchsorted(shares, shares[-1] * np.array([_OUTLYING_SHARE, 1 - _OUTLYING_SHARE]))
    low, high = indices.ravel()[order[ends]]
    is_inside = ((indices >= low) & (indices <= high)).all(axis=0)
    is_squeezed = 2 * (high - low) < np.ptp(indices) and is_inside.any()
    return is_inside if is_squeezed else np.ones(len(weights), bool)
