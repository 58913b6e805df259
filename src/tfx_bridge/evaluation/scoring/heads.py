"""A head: accounts for each position of one output, and gives the counted ones as `Outcomes`."""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.graphs.scaling import Scaling
from tfx_bridge.evaluation.models.last_layer.deferred import Deferred
from tfx_bridge.evaluation.scoring.predictions import Prediction
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.question import Question
from tfx_bridge.evaluation.scoring.targets import Targets, as_numerals, read_targets
from tfx_bridge.evaluation.scoring.translation import Translation
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.labels.lists import densify
from tfx_bridge.metrics import Need, Outcomes
from tfx_bridge.metrics.reductions import SUM_TOLERANCE

# The key of the label of a head that has none. Its metrics read only the output.
NO_LABEL = "<none>"


@dataclasses.dataclass(frozen=True)
class Head:
    """One output of one model. Its prediction's label describes the output's classes.

    Attributes:
        name: Its output name in the results: "" for a model's only label.
        output: The name of the model's output, or of the feature that holds it.
        scaling: Undone on the label and on the output, to report in raw units.
        vector_length: As `read_targets` takes it.
        width: The numbers that the output has for a position, if that is declared.
        has_one_class: An identity label was taken for one-hot, so each row is checked.
        positive_class: The name of the class that a yes-or-no metric is about.
        named_by: An output that names the columns of this one, or "" for the model, and the names.
        has_numerals: The label's numbers are the names of classes, and not their ids.
        read_as: How its labels are read from a block, where that is otherwise.
        question: For the candidate, what makes both models' labels of those that it reads.
        translation, units: What puts its output in the terms of those labels.
    """

    name: str
    output: str
    prediction: Prediction
    weight_key: str | None
    scaling: Scaling | None = None
    vector_length: int | None = None
    width: int | None = None
    has_one_class: bool = False
    positive_class: str | None = None
    named_by: tuple[str, tuple[bytes, ...]] | None = None
    has_numerals: bool = False
    read_as: ResolvedLabelTransform | None = None
    question: Question | None = None
    translation: Translation | None = None
    units: Scaling | None = None

    @property
    def label(self) -> ResolvedLabelTransform:
        return self.prediction.label

    def label_read(self, on_unknown: str | None = None) -> ResolvedLabelTransform:
        label = self.read_as or self.prediction.label_as_read
        is_same = on_unknown in (None, label.on_unknown)
        return label if is_same else dataclasses.replace(label, on_unknown=str(on_unknown))

    @property
    def positive_as_read(self) -> int | None:
        return None if self.positive_class is None else self.label_read().id_of(self.positive_class)

    @property
    def positive(self) -> int | None:
        """The positive class's id in the results. Of two named classes it is always the second."""
        label = self.label_read()
        if len(label.tokens) == 2 and (self.positive_class is not None or label.depth == 2):
            return label.id_offset + 1
        return 1 if self.positive_class is None and label.depth == 2 else self.positive_as_read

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
        names = filter(None, (self.label_read().mask_key, weight_key))
        columns = {name: block.by_row(name, block.computed_first) for name in names}
        sizes = [math.prod(densify(each)[0].shape[1:]) for each in columns.values()]
        if (key := self.label_read().key) == NO_LABEL:
            columns[key] = tf.zeros(len(block))
        else:
            columns[key] = block.aligned(key, block.computed_first)
        if self.has_numerals:
            columns[key] = as_numerals(columns[key])
        targets = read_targets(self.label_read(), columns, weight_key, self.vector_length)
        return dataclasses.replace(targets, most_weights=max(sizes, default=1))

    def outcomes(self, targets: Targets, output: Any) -> tuple[Outcomes, Evidence]:
        """`output` is in whatever form the head's prediction takes."""
        prediction, has_several = self.prediction, targets.positions.max() > 1
        targets, output = prediction.align(targets, self._translated(output))
        output = output if self.units is None else self.units.undo(output)
        is_counted = targets.mask != 0
        label, positions = targets.values[is_counted], np.flatnonzero(is_counted)
        columns, evidence = prediction.reduce(output, positions, label)
        if self.translation and (self.label.encoding, self.label.prediction) == (
            "one_hot",
            "scores",
        ):
            columns = self.translation.with_misses(columns, label)
        if Need.ORDER in prediction.needs:
            columns[Need.ORDER] = output[positions]
        if Need.ODDS in prediction.needs:
            columns[Need.ODDS] = prediction.odds(output[positions])
        if self.has_one_class and (label.sum(axis=1) > 1 + SUM_TOLERANCE).any():
            raise BridgeError(
                f"Label {self.label.key!r} is one-hot in the first rows, and has two classes in "
                'a later one. Store the ids of its classes, and set encoding="multi_hot".'
            )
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

    def _translated(self, output: Any) -> Any:
        """Scores that are not made yet are translated as they are reduced."""
        if self.translation is None or isinstance(output, Deferred):
            return output
        if self.label.prediction != "scores":
            return self.translation.of_ids(output)
        return self.translation.of_scores(output, are_logits=self.prediction.meaning == "logits")
