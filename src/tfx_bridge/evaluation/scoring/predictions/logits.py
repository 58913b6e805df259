"""Outputs that a softmax, or for independent classes a sigmoid, turns into probabilities."""

import numpy as np
from scipy import special

from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.scoring.predictions.evidence import evidence_in
from tfx_bridge.evaluation.scoring.predictions.prediction import Reduction
from tfx_bridge.evaluation.scoring.predictions.probabilities import Probabilities
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.metrics.outcomes import Need


class Logits(Scores):
    meaning = "logits"

    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Reduction:
        columns, _ = self._class_columns(output, positions, label, from_logits=True)
        are_reduced = self.label.encoding == "one_hot" and output.shape[1] > 2
        if not are_reduced or self.needs & (Need.SCORES | Need.LOGITS):
            logits = output[positions]
            columns |= {Need.LOGITS: logits, Need.SCORES: self._probabilities(logits)}
        return columns, evidence_in(output, positions)

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        if not len(logits):
            return logits
        with np.errstate(all="ignore"):
            is_exclusive = self.is_exclusive(logits.shape[1])
            return self.finite(
                special.softmax(logits, 1) if is_exclusive else special.expit(logits)
            )


class LogitsBesideProbabilities(Logits):
    """Probabilities are clipped, and tie where they underflow. For a fair match, so are these."""

    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Reduction:
        scores = self._probabilities(output[positions])
        scores[scores < np.finfo(scores.dtype).tiny] = 0  # As TensorFlow does.
        twin = Probabilities(self.label, self.needs, self.is_stored, Ending.PROBABILITIES)
        columns, _ = twin.reduce(scores, np.arange(len(scores)), label)
        return columns, evidence_in(output, positions)
