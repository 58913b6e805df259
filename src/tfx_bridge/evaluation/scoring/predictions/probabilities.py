"""Outputs that are probabilities. Wherever a metric depends on that, every position is checked."""

import numpy as np
from scipy import special

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.scoring.predictions.evidence import (
    Evidence,
    evidence_in,
    evidence_in_sums,
)
from tfx_bridge.evaluation.scoring.predictions.prediction import Reduction
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.metrics.outcomes import Need
from tfx_bridge.metrics.reductions import SUM_TOLERANCE

# These are wrong for other scores, whatever the label says.
EXACT = Need.LOSS | Need.UNIFORM_LOSS | Need.CONFIDENCE | Need.LOGITS
_EPSILON = 1e-7


class Probabilities(Scores):
    meaning = "probabilities"

    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Reduction:
        columns, total = self._class_columns(output, positions, label, from_logits=False)
        if self.label.encoding != "one_hot" or self.needs & (Need.SCORES | Need.LOGITS):
            columns[Need.SCORES] = self.finite(output[positions])
            total = columns[Need.SCORES].sum(axis=1)
        elif output.shape[1] <= 2:
            columns[Need.SCORES] = output[positions]
        is_known = self.ending is Ending.PROBABILITIES
        evidence = evidence_in_sums(total, output) if is_known else evidence_in(output, positions)
        is_exclusive = self.is_exclusive(output.shape[1])
        if Evidence.NOT_A_DISTRIBUTION in evidence and is_exclusive:
            self._check_distributions(output, positions, total)
        elif Evidence.OUTSIDE_UNIT_RANGE in evidence and self._is_checked(True):
            scores = output[positions]
            raise self._not_probabilities(f"one is {scores[(scores < 0) | (scores > 1)][0]:.4g}")
        if Need.LOGITS in self.needs:
            clipped = columns[Need.SCORES].clip(_EPSILON, 1 - _EPSILON)
            columns[Need.LOGITS] = np.log(clipped) if is_exclusive else special.logit(clipped)
        return columns, evidence

    def _is_checked(self, values_matter: bool) -> bool:
        return bool(self.needs & EXACT) or (values_matter and self.label.from_logits is not False)

    def _check_distributions(
        self, output: np.ndarray, positions: np.ndarray, totals: np.ndarray
    ) -> None:
        # The order of rival classes is the same for logits as for probabilities.
        if not self._is_checked(Need.UNIT_RANGE in self.needs):
            return
        if (lowest := output[positions].min()) < 0:
            raise self._not_probabilities(f"one is {lowest:.4g}")
        as_they_are = self.label.from_logits is False
        off = totals[totals <= 0 if as_they_are else np.abs(totals - 1) > SUM_TOLERANCE]
        if off.size:
            raise self._not_probabilities(f"one position's sum to {off[0]:.4g}")

    def _not_probabilities(self, evidence: str) -> BridgeError:
        fix = "If they are logits, set from_logits=True in the LabelTransform"
        if self.ending is Ending.PROBABILITIES:
            fix = 'If the classes are independent, set encoding="multi_hot" in the LabelTransform'
        elif self.label.from_logits:
            fix = "Those of the first rows were. Export the model so that it ends in its last layer"
        if self.label.from_logits is not False:
            fix += "; to take them as they are, set from_logits=False"
        return BridgeError(
            f"The scores for label {self.label.key!r} are not probabilities: {evidence}. {fix}."
        )
