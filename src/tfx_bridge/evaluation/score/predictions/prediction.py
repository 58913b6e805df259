"""`Prediction`: all that the Evaluator knows about one output of one model."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfx_bridge.evaluation.score.inputs.graph_facts import Ending
from tfx_bridge.evaluation.score.inputs.predictors import Output
from tfx_bridge.evaluation.score.predictions.evidence import Evidence
from tfx_bridge.evaluation.score.targets import Targets
from tfx_bridge.labels import ResolvedLabelTransform
from tfx_bridge.metrics.outcomes import Columns, Need

Reduction = tuple[Columns, Evidence]


@dataclasses.dataclass(frozen=True)
class Prediction(abc.ABC):
    """`needs` are those of all the label's metrics. `is_stored` means that a feature holds it."""

    meaning: ClassVar[str]  # Its name in details.json.
    gives: ClassVar[Need]

    label: ResolvedLabelTransform
    needs: Need
    is_stored: bool = False
    ending: Ending = Ending.UNKNOWN

    @property
    def depth(self) -> int | None:
        """The class count, unless only the model can tell."""
        return None if self.label.depth_is_lower_bound else self.label.depth

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.label.class_names

    @property
    def label_as_read(self) -> ResolvedLabelTransform:
        return self.label

    @abc.abstractmethod
    def check_output(
        self, targets: Targets, spec: tf.TensorSpec, largest_id: Callable[[], int]
    ) -> int | None:
        """Refuses a declared output that cannot fit. Returns the numbers a position, if known."""

    @abc.abstractmethod
    def align(self, targets: Targets, output: Output) -> tuple[Targets, Any]:
        """Returns the targets, and the output with one row for each of their positions.

        A ragged output comes as a masked array.
        """

    @abc.abstractmethod
    def reduce(self, output: Any, positions: np.ndarray, label: np.ndarray) -> Reduction:
        """Returns the needed columns for the rows `positions` of an aligned output."""
