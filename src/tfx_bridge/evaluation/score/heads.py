"""A head: accounts for each position of one output, and gives the counted ones as `Outcomes`."""

import dataclasses

import numpy as np

from tfx_bridge.evaluation.score.inputs.scaling import Scaling
from tfx_bridge.evaluation.score.predictions import Prediction
from tfx_bridge.evaluation.score.targets import Targets
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics import Need, Outcomes


@dataclasses.dataclass(frozen=True)
class Head:
    """One output of one model."""

    name: str  # Its output name in the results: "" for a model's only label.
    output: str  # The name of the model's output, or of the feature that holds it.
    prediction: Prediction
    weight_key: str | None
    scaling: Scaling | None = None
    id_map: np.ndarray | None = None  # From ids in the examples to this model's, if they differ.

    @property
    def label(self) -> ResolvedLabelTransform:
        return self.prediction.label

    def outcomes(self, targets: Targets, output: np.ndarray) -> Outcomes:
        targets, output = self.prediction.align(targets, output)
        is_counted = targets.mask != 0
        label = targets.values[is_counted]
        if self.id_map is not None:
            label = np.where(label < 0, label, self.id_map[label])
        columns = self.prediction.reduce(output, np.flatnonzero(is_counted), label)
        if self.scaling:
            label, columns[Need.SCORES] = map(self.scaling.undo, (label, columns[Need.SCORES]))
        counted = is_counted.reshape(len(is_counted), -1).sum(axis=1)
        skipped_positions = 0 if self.label.encoding == "multi_hot" else targets.skipped
        # The report takes the cheap columns, whatever the metrics need.
        return Outcomes(
            counted=counted,
            masked=np.maximum(targets.positions - counted - skipped_positions, 0),
            skipped=targets.skipped,
            mask=targets.mask[is_counted].astype(float),
            example_weight=targets.example_weight[is_counted].astype(float),
            label=label,
            columns=columns,
        ).only(self.prediction.needs | Need.ONE_CLASS)
