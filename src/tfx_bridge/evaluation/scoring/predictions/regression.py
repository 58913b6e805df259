"""Outputs that are taken as they are, such as a regression's."""

import numpy as np

from tfx_bridge.evaluation.scoring.predictions.evidence import evidence_in
from tfx_bridge.evaluation.scoring.predictions.prediction import Reduction
from tfx_bridge.evaluation.scoring.predictions.scores import Scores
from tfx_bridge.metrics.outcomes import Need


class Regression(Scores):
    meaning = "values"

    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Reduction:
        return {Need.SCORES: self.finite(output[positions])}, evidence_in(output, positions)
