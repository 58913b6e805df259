"""Totals of rows and positions."""

import numpy as np

from tfx_bridge.metrics.metric import Count
from tfx_bridge.metrics.outcomes import Outcomes


class ExampleCount(Count):
    """Rows, whether or not their labels count. As in stock, the weighted one sums their weights."""

    name = "example_count"

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> float:
        return outcomes.row_weight.sum()


class WeightedExampleCount(Count):
    name = "weighted_example_count"

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> float:
        return weights.sum()


class TokenCount(Count):
    name = "token_count"

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> float:
        return int(np.count_nonzero(weights))


class MaskedPositions(Count):
    name = "masked_positions"

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> float:
        return outcomes.masked.sum()


class SkippedLabels(Count):
    name = "skipped_labels"

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> float:
        return outcomes.skipped.sum()


class UnlabelledRows(Count):
    name = "unlabelled_rows"

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> float:
        return outcomes.unlabelled.sum()
