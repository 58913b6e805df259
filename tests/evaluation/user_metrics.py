"""Fast metrics as a user would write them."""

import numpy as np

from tfx_bridge.metrics import Count, Direction, Level, Mean, Metric, Need, ratio


class SparseErrorCount(Mean):
    """A name that suggests integer labels, a count, and that lower is better. None of it is so."""

    name, direction, needs = "error_count", Direction.HIGHER_IS_BETTER, Need.SCORES

    def __init__(self, within):
        self.within = within

    def values(self, outcomes):
        return (np.abs(outcomes.scores - outcomes.label) <= self.within).all(axis=1)


class MacroF1(Count):
    """One of our names."""

    name = "mine"

    def from_batch(self, outcomes, weights):
        return 7 * outcomes.num_rows


class LargestLogit(Mean):
    name, direction, needs = "largest_logit", Direction.NEITHER, Need.LOGITS

    def values(self, outcomes):
        return outcomes.logits.max(axis=1)


class Nameless(Count):
    def from_batch(self, outcomes, weights):
        return 0


class FirstIsRelevant(Metric):
    name, direction = "first_is_relevant", Direction.HIGHER_IS_BETTER
    level, needs = Level.QUERY, Need.SCORES

    def empty(self):
        return np.zeros(2)

    def from_batch(self, outcomes, weights):
        return weights.mean() * np.array([outcomes.label[outcomes.scores.argmax(), 0], 1])

    def compute(self, state):
        return ratio(*state)
