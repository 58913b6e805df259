"""An output that has no label, or none that lines up with it, such as an embedding."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.models.model import Output
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.predictions.prediction import Prediction, Reduction
from tfx_bridge.evaluation.scoring.targets import Targets
from tfx_bridge.metrics import Need


class Unpaired(Prediction):
    """A row is one position, and metrics get its output as it is."""

    meaning = "values"
    gives = Need.SCORES | Need.ORDER | Need.ODDS | Need.OFFSET

    def check_output(
        self, targets: Targets, spec: tf.TensorSpec, largest_id: Callable[[], int]
    ) -> int | None:
        return None

    def align(self, targets: Targets, output: Output) -> tuple[Targets, np.ndarray]:
        array = np.asarray(output)
        if math.prod(targets.shape) > 1 or array.shape[:1] != targets.mask.shape[:1]:
            raise BridgeError(
                f"For {len(targets.mask)} rows the model gives the shape {array.shape}, which "
                f"does not line up with label {self.label.key!r}. Describe it with "
                'label_transform=, or pass engine="stock".'
            )
        return targets, array[:, None] if array.ndim == 1 else array

    def reduce(self, output: np.ndarray, positions: np.ndarray, label: np.ndarray) -> Reduction:
        kept = output[positions]
        return {
            Need.SCORES: self.finite(kept) if kept.dtype.kind == "f" else kept
        }, Evidence.NOTHING
