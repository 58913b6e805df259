"""Outputs that a softmax, or for independent classes a sigmoid, turns into probabilities."""

import numpy as np
from scipy import special

from tfx_bridge.evaluation.score.predictions.scores import Scores
from tfx_bridge.metrics.outcomes import Columns, Need


class Logits(Scores):
    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Columns:
        columns, _ = self._class_columns(output, positions, label, from_logits=True)
        if self.label.encoding != "one_hot" or self.needs & (Need.SCORES | Need.LOGITS):
            logits, is_exclusive = output[positions], self._is_exclusive(output.shape[1])
            scores = special.softmax(logits, axis=1) if is_exclusive else special.expit(logits)
            columns |= {Need.LOGITS: logits, Need.SCORES: self._finite(scores)}
        return columns
