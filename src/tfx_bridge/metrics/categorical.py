"""Metrics for one class a position, whose state is a few numbers."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from tfx_bridge.errors import BridgeError, positive_integer
from tfx_bridge.metrics.metric import Direction, Level, Mean, Metric, ratio
from tfx_bridge.metrics.outcomes import Need, Outcomes
from tfx_bridge.metrics.share import Share
from tfx_bridge.metrics.ties import within_top

_HIGHER, _LOWER = Direction.HIGHER_IS_BETTER, Direction.LOWER_IS_BETTER


class CategoricalAccuracy(Mean):
    name, direction, needs = "categorical_accuracy", _HIGHER, Need.CORRECT
    is_share = True

    def values(self, outcomes: Outcomes) -> np.ndarray:
        return outcomes.correct


@dataclasses.dataclass(frozen=True)
class TopKCategoricalAccuracy(Mean):
    """A label that ties for place `k` is a hit in its share of the orders of the tied."""

    name, direction, needs = "top_k_categorical_accuracy", _HIGHER, Need.OUTSCORED_BY | Need.TIED
    is_share = True
    k: int = 5

    def __post_init__(self) -> None:
        positive_integer("k", self.k)

    def values(self, outcomes: Outcomes) -> np.ndarray:
        return within_top(self.k, outcomes.outscored_by, outcomes.tied)


@dataclasses.dataclass(frozen=True)
class CategoricalCrossentropy(Mean):
    name, direction, needs = "categorical_crossentropy", _LOWER, Need.LOSS | Need.ACTUAL
    label_smoothing: float = 0.0
    ignore_class: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.label_smoothing, numbers.Real) or not 0 <= self.label_smoothing <= 1:
            raise BridgeError(f"label_smoothing must be from 0 to 1, not {self.label_smoothing!r}.")

    def needs_for(self, encoding: str) -> Need:
        return self.needs | Need.UNIFORM_LOSS if self.label_smoothing else self.needs

    def values(self, outcomes: Outcomes) -> np.ndarray:
        if not self.label_smoothing:
            return outcomes.loss
        return outcomes.loss + self.label_smoothing * (outcomes.uniform_loss - outcomes.loss)

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        if self.ignore_class is not None:
            weights = weights * (outcomes.actual != self.ignore_class)
        return super().terms(outcomes, weights)


class Perplexity(Mean):
    """The exponential of the mean cross-entropy over all counted positions."""

    name, direction, needs = "perplexity", _LOWER, Need.LOSS

    def values(self, outcomes: Outcomes) -> np.ndarray:
        return outcomes.loss

    def compute(self, state: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(super().compute(state)))


class SequenceAccuracy(Metric[np.ndarray]):
    """The share of rows with every counted position right. A row weighs its positions' mean."""

    name, direction, level, needs = "sequence_accuracy", _HIGHER, Level.ROW, Need.CORRECT

    def empty(self) -> np.ndarray:
        return np.zeros(2)

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        row, rows, counts = outcomes.row, outcomes.num_rows, weights != 0
        row_weights = np.bincount(row, weights, rows) / np.maximum(
            np.bincount(row, counts, rows), 1
        )
        all_right = np.bincount(row, counts & ~outcomes.correct, rows) == 0
        return np.array([row_weights[all_right].sum(), row_weights.sum()])

    def compute(self, state: np.ndarray) -> float:
        return Share(ratio(state[0], state[1]), state[1])


@dataclasses.dataclass(frozen=True)
class ExpectedCalibrationError(Metric[np.ndarray]):
    """The mean gap between confidence and accuracy, over equal bins `(lower, upper]`."""

    name, direction, level = "expected_calibration_error", _LOWER, Level.POSITION
    needs = Need.CLASSES | Need.CONFIDENCE
    num_bins: int = 10

    def __post_init__(self) -> None:
        positive_integer("num_bins", self.num_bins)

    def empty(self) -> np.ndarray:
        return np.zeros((3, self.num_bins))

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        confidence = np.nan_to_num(outcomes.confidence).clip(0, 1)
        # A float32 0.8 is a little over 0.8, and still belongs to the bin that ends there.
        bins = np.clip(np.ceil((confidence - 1e-6) * self.num_bins) - 1, 0, self.num_bins - 1)
        sums = (weights, weights * confidence, weights * outcomes.correct)
        return np.stack([np.bincount(bins.astype(int), each, self.num_bins) for each in sums])

    def compute(self, state: np.ndarray) -> float:
        weight, confidence, correct = state
        value = ratio(np.abs(confidence - correct).sum(), weight.sum())
        return Share(value, weight.sum(), is_count=False, absolute_terms=int((weight > 0).sum()))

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
