"""Outputs that are taken as they are, such as a regression's."""

import numpy as np

from tfx_bridge.evaluation.score.predictions.scores import Scores
from tfx_bridge.metrics.outcomes import Columns, Need


class Values(Scores):
    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Columns:
        return {Need.SCORES: self._finite(output[positions])}
