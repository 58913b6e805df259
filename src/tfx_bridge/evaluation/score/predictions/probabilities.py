"""Outputs that are probabilities. Unless the label vouches for them, that is checked."""

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.score.predictions.scores import Scores
from tfx_bridge.metrics.outcomes import Columns, Need

# Loose enough for a softmax in half precision.
_SUM_TOLERANCE = 0.02
# These are wrong for other scores, whatever the label says.
_EXACT = Need.LOSS | Need.UNIFORM_LOSS | Need.CONFIDENCE


class Probabilities(Scores):
    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Columns:
        columns, total = self._class_columns(output, positions, label, from_logits=False)
        if self.label.encoding == "one_hot":
            self._check_distribution(output[positions[:8]], total)
        if self.label.encoding != "one_hot" or Need.SCORES in self.needs:
            scores = columns[Need.SCORES] = self._finite(output[positions])
            is_checked = self.label.from_logits is None or self.needs & _EXACT
            if self._is_exclusive(scores.shape[1]):
                self._check_distribution(scores[:8], scores.sum(axis=1))
            elif is_checked and (outside := (scores < 0) | (scores > 1)).any():
                raise self._not_probabilities(f"one is {scores[outside][0]:.4g}")
        return columns

    def _check_distribution(self, first_scores: np.ndarray, totals: np.ndarray) -> None:
        is_declared = self.label.from_logits is False
        if is_declared and not self.needs & _EXACT:
            return
        if (first_scores < 0).any():
            raise self._not_probabilities(f"one is {first_scores.min():.4g}")
        off = totals[totals <= 0 if is_declared else np.abs(totals - 1) > _SUM_TOLERANCE]
        if off.size:
            raise self._not_probabilities(f"one position's sum to {off[0]:.4g}")

    def _not_probabilities(self, evidence: str) -> BridgeError:
        return BridgeError(
            f"The scores for label {self.label.key!r} are not probabilities: {evidence}. If they "
            "are logits, set from_logits=True in the LabelTransform; to take them as they are, "
            "set from_logits=False."
        )
