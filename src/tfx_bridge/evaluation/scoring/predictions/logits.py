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
            # Of a yes-or-no question, 1 - p is read too, and float32 has few digits of that.
            precise = logits if are_reduced else logits.astype(float)
            columns |= {Need.LOGITS: logits, Need.SCORES: self._probabilities(precise)}
        return columns, evidence_in(output, positions)

    def odds(self, scores: np.ndarray) -> np.ndarray:
        if not (self.is_exclusive(scores.shape[1]) and len(scores)):
            return scores
        best, logits = (np.arange(len(scores)), scores.argmax(axis=1)), scores.astype(float)
        with np.errstate(all="ignore"):
            log_p = special.log_softmax(logits, axis=1)
            odds, logits[best] = log_p - np.log1p(-np.exp(log_p)), -np.inf
            odds[best] = scores[best] - special.logsumexp(logits, axis=1)
        return odds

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
