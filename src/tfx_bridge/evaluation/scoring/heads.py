"""A head: accounts for each position of one output, and gives the counted ones as `Outcomes`."""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.scaling import Scaling
from tfx_bridge.evaluation.scoring.predictions import Prediction
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.targets import Targets, read_targets
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.labels.lists import densify
from tfx_bridge.metrics import Need, Outcomes

# The key of the label of a head that has none. Its metrics read only the output.
NO_LABEL = "<none>"


@dataclasses.dataclass(frozen=True)
class Head:
    """One output of one model."""

    name: str  # Its output name in the results: "" for a model's only label.
    output: str  # The name of the model's output, or of the feature that holds it.
    prediction: Prediction
    weight_key: str | None
    scaling: Scaling | None = None
    id_map: np.ndarray | None = None  # From ids in the examples to this model's, if they differ.
    vector_length: int | None = None  # As `read_targets` takes it.
    width: int | None = None  # The numbers that the output has for a position, if that is declared.

    @property
    def label(self) -> ResolvedLabelTransform:
        return self.prediction.label

    def has_confidence(self, seen: Evidence) -> bool:
        """With only accuracy asked for, what is taken for probabilities may be any scores."""
        if self.prediction.meaning == "logits" or self.prediction.needs & Need.LOSS:
            return True
        is_vouched_for = self.label.from_logits is False or self.label.encoding != "one_hot"
        return not seen & (
            Evidence.OUTSIDE_UNIT_RANGE if is_vouched_for else Evidence.NOT_A_DISTRIBUTION
        )

    def targets(self, block: Block) -> Targets:
        """Leaves the weights out if they are no feature, since TFMA's extractors may give them."""
        weight_key = self.weight_key if self.weight_key in block.computed_first else None
        names = filter(None, (self.label.mask_key, weight_key))
        columns = {name: block.by_row(name, block.computed_first) for name in names}
        sizes = [math.prod(densify(each)[0].shape[1:]) for each in columns.values()]
        if (key := self.label.key) == NO_LABEL:
            columns[key] = tf.zeros(len(block))
        else:
            columns[key] = block.aligned(key, block.computed_first)
        targets = read_targets(
            self.prediction.label_as_read, columns, weight_key, self.vector_length
        )
        return dataclasses.replace(targets, most_weights=max(sizes, default=1))

    def outcomes(self, targets: Targets, output: Any) -> tuple[Outcomes, Evidence]:
        """`output` is in whatever form the head's prediction takes."""
        prediction, has_several = self.prediction, targets.positions.max() > 1
        if self.id_map is not None:
            targets = targets.renumbered(self.id_map)
        targets, output = prediction.align(targets, output)
        is_counted = targets.mask != 0
        label, positions = targets.values[is_counted], np.flatnonzero(is_counted)
        columns, evidence = prediction.reduce(output, positions, label)
        if Need.ORDER in prediction.needs:
            columns[Need.ORDER] = output[positions]
        if Need.OFFSET in prediction.needs:
            columns[Need.OFFSET] = positions % max(1, math.prod(targets.shape))
        if self.label.encoding == "identity":
            evidence |= Evidence.LABEL_NOT_BINARY.given(((label != 0) & (label != 1)).any())
            evidence |= Evidence.SEVERAL_TARGETS.given(label.shape[1] > 1)
        evidence |= Evidence.SEVERAL_LABELS.given(has_several)
        evidence |= Evidence.SEVERAL_OUTPUTS.given(math.prod(targets.shape) > 1)
        evidence |= Evidence.SEVERAL_WEIGHTS.given(targets.most_weights > 1)
        if self.scaling:
            label, columns[Need.SCORES] = map(self.scaling.undo, (label, columns[Need.SCORES]))
        counted = is_counted.sum(axis=tuple(range(1, is_counted.ndim)))
        skipped_positions = 0 if self.label.is_a_set else targets.skipped
        has_names = Need.NAMES in prediction.needs or prediction.first_local_id is not None
        outcomes = Outcomes(
            counted=counted,
            masked=targets.positions - counted - skipped_positions,
            skipped=targets.skipped,
            mask=targets.mask[is_counted].astype(float),
            example_weight=targets.example_weight[is_counted].astype(float),
            label=label,
            columns=columns,
            unlabelled=(targets.positions == 0).astype(int),
            row_weight=targets.row_weight,
            class_names=prediction.class_names if has_names else (),
            first_local_id=prediction.first_local_id,
        )
        # The report takes the cheap columns, whatever the metrics need.
        cheap = Need.ONE_CLASS | Need.PAIR
        if self.width in (1, 2) and self.label.encoding != "multi_hot":
            cheap |= Need.SCORES
        return outcomes.only(prediction.needs | cheap), evidence
