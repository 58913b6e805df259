"""Counts, means and calibration: the fast metrics whose state is a few numbers."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.metrics.base import Count, FastMetric, WeightedMean, ratio
from tfx_bridge.evaluation.outcomes import Outcomes


class ExampleCount(Count):
    def state(self, outcomes: Outcomes, weights: np.ndarray) -> int:
        return outcomes.num_rows


class WeightedExampleCount(Count):
    def state(self, outcomes: Outcomes, weights: np.ndarray) -> float:
        return weights.sum()


class TokenCount(Count):
    def state(self, outcomes: Outcomes, weights: np.ndarray) -> int:
        return int(np.count_nonzero(weights))


class MaskedPositions(Count):
    def state(self, outcomes: Outcomes, weights: np.ndarray) -> int:
        return outcomes.masked.sum()


class SkippedLabels(Count):
    def state(self, outcomes: Outcomes, weights: np.ndarray) -> int:
        return outcomes.skipped.sum()


class Accuracy(WeightedMean):
    def values(self, outcomes: Outcomes) -> np.ndarray:
        return outcomes.correct


@dataclasses.dataclass(frozen=True)
class TopKAccuracy(WeightedMean):
    """As in Keras, a label that ties for place `k` is a hit."""

    k: int = 5

    def __post_init__(self) -> None:
        self._require_positive_integer("k")

    @property
    def needs(self) -> set[str]:
        return {"predicted", "outscored_by"}

    def values(self, outcomes: Outcomes) -> np.ndarray:
        return outcomes.columns["outscored_by"] < self.k


class MeanReciprocalRank(WeightedMean):
    @property
    def needs(self) -> set[str]:
        return {"predicted", "rank"}

    def values(self, outcomes: Outcomes) -> np.ndarray:
        return 1 / outcomes.columns["rank"]


@dataclasses.dataclass(frozen=True)
class CrossEntropy(WeightedMean):
    label_smoothing: float = 0.0
    ignore_class: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.label_smoothing, numbers.Real) or not 0 <= self.label_smoothing <= 1:
            raise BridgeError(f"label_smoothing must be from 0 to 1, not {self.label_smoothing!r}.")

    @property
    def needs(self) -> set[str]:
        return {"loss", "uniform_loss"} if self.label_smoothing else {"loss"}

    def values(self, outcomes: Outcomes) -> np.ndarray:
        loss = outcomes.columns["loss"]
        if not self.label_smoothing:
            return loss
        return loss + self.label_smoothing * (outcomes.columns["uniform_loss"] - loss)

    def state(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        if self.ignore_class is not None:
            weights = weights * (outcomes.columns["actual"] != self.ignore_class)
        return super().state(outcomes, weights)


class Perplexity(WeightedMean):
    """The exponential of the mean cross-entropy over all counted positions."""

    @property
    def needs(self) -> set[str]:
        return {"loss"}

    def values(self, outcomes: Outcomes) -> np.ndarray:
        return outcomes.columns["loss"]

    def compute(self, state: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(super().compute(state)))


class SequenceAccuracy(FastMetric):
    """The share of rows with every counted position right. A row weighs its positions' mean."""

    def state(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        row, rows, counts = outcomes.row, outcomes.num_rows, weights != 0
        row_weights = np.bincount(row, weights, rows) / np.maximum(
            np.bincount(row, counts, rows), 1
        )
        all_right = np.bincount(row, counts & ~outcomes.correct, rows) == 0
        return np.array([row_weights[all_right].sum(), row_weights.sum()])

    def compute(self, state: np.ndarray) -> float:
        return ratio(state[0], state[1])


@dataclasses.dataclass(frozen=True)
class ExpectedCalibrationError(FastMetric):
    """The mean gap between confidence and accuracy, over equal bins `(lower, upper]`."""

    num_bins: int = 10

    def __post_init__(self) -> None:
        self._require_positive_integer("num_bins")

    @property
    def needs(self) -> set[str]:
        return {"predicted", "confidence"}

    def state(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        confidence = np.nan_to_num(outcomes.columns["confidence"])
        # A float32 0.8 is a little over 0.8, and still belongs to the bin that ends there.
        bins = np.clip(np.ceil((confidence - 1e-6) * self.num_bins) - 1, 0, self.num_bins - 1)
        sums = (weights, weights * confidence, weights * outcomes.correct)
        return np.stack([np.bincount(bins.astype(int), each, self.num_bins) for each in sums])

    def compute(self, state: np.ndarray) -> float:
        weight, confidence, correct = state
        return ratio(np.abs(confidence - correct).sum(), weight.sum())

    def bins(self, state: np.ndarray) -> list[dict[str, Any]]:
        """Returns the bins that hold anything, for a reliability diagram."""
        return [
            {
                "lower": index / self.num_bins,
                "upper": (index + 1) / self.num_bins,
                "weight": weight,
                "confidence": confidence / weight,
                "accuracy": correct / weight,
            }
            for index, (weight, confidence, correct) in enumerate(state.T.tolist())
            if weight
        ]
