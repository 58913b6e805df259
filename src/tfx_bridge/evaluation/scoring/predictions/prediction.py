"""`Prediction`: all that the Evaluator knows about one output of one model."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.graphs.facts import Ending
from tfx_bridge.evaluation.models.model import Output
from tfx_bridge.evaluation.scoring.predictions.evidence import Evidence
from tfx_bridge.evaluation.scoring.targets import Targets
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

    @property
    def first_local_id(self) -> int | None:
        """As in `Outcomes`."""
        return None

    def odds(self, scores: np.ndarray) -> np.ndarray:
        """Returns `Need.ODDS`, given some positions' scores."""
        return scores

    def finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise BridgeError(
                f"The model gives NaN or infinite scores for label {self.label.key!r}. Its "
                "training may have diverged, or a feature may be NaN."
            )
        return values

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
