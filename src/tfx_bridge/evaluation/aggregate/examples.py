"""`Examples`: what TFMA's and Keras's metrics are given, before TFMA would split it up."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma


@dataclasses.dataclass(frozen=True)
class Examples:
    """Each array has an axis of examples, and at least one more.

    Attributes:
        predictions: By model name, for the metrics that compare `model` with another.
        row_extracts: For each example, what only a metric that is fed one by one reads.
        is_sequence: Each example is a whole row, whose axis of positions stays even if it is 1.
        is_padded: The weights mark padding, whether or not there are example weights.
    """

    model: str
    output: str
    label: np.ndarray
    predictions: Mapping[str, np.ndarray]
    weight: np.ndarray
    features: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    row_extracts: Sequence[dict[str, Any]] = ()
    has_label: bool = True
    is_sequence: bool = False
    is_padded: bool = False

    def __len__(self) -> int:
        return len(self.weight)

    def extracts(self, index: int) -> dict[str, Any]:
        """Returns one example as TFMA has it, by model or output only where those have names."""

        def one(array: np.ndarray) -> Any:
            # A copy, so that what a metric keeps does not keep the whole batch alive.
            return {self.output: array[index].copy()} if self.output else array[index].copy()

        predictions = {name: one(each) for name, each in self.predictions.items()}
        return {
            tfma.LABELS_KEY: one(self.label) if self.has_label else None,
            tfma.PREDICTIONS_KEY: predictions.get("", predictions),
            tfma.EXAMPLE_WEIGHTS_KEY: one(self.weight),
            tfma.FEATURES_KEY: {name: each[index].copy() for name, each in self.features.items()},
            **(self.row_extracts[index] if self.row_extracts else {}),
        }

    def by_query(self, length: int) -> "Examples":
        """Makes one example of every `length`, as TFMA does of a query's rows."""

        def merged(array: np.ndarray) -> np.ndarray:
            row_shape = () if array.shape[1:] == (1,) else array.shape[1:]
            return array.reshape(len(array) // length, length, *row_shape)

        return dataclasses.replace(
            self,
            label=merged(self.label),
            predictions={name: merged(each) for name, each in self.predictions.items()},
            weight=merged(self.weight),
            features={name: merged(each) for name, each in self.features.items()},
        )
