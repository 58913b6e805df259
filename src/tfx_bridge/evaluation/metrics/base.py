"""The shape of a metric on the fast path."""

import abc
import dataclasses
from typing import Any, ClassVar

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.outcomes import Outcomes


@dataclasses.dataclass(frozen=True)
class FastMetric(abc.ABC):
    """A metric as state that can be added up: `compute(state(a) + state(b))`, in any order.

    The dataclass fields are the metric's arguments in an `EvalConfig`.
    """

    encodings: ClassVar[tuple[str, ...]] = ("one_hot", "identity")
    is_count: ClassVar[bool] = False
    is_number: ClassVar[bool] = True

    @property
    def needs(self) -> set[str]:
        """The `Outcomes.columns` that `state` reads."""
        return {"predicted"}

    @abc.abstractmethod
    def state(self, outcomes: Outcomes, weights: np.ndarray) -> Any:
        """Returns float64 sums over `outcomes`, whose positions have these weights."""

    @abc.abstractmethod
    def compute(self, state: Any) -> Any:
        """Returns the metric's value, which is NaN if nothing was counted."""

    def _require_positive_integer(self, argument: str) -> None:
        value = getattr(self, argument)
        if isinstance(value, bool) or not isinstance(value, int) or value < 1:
            raise BridgeError(f"{argument} must be a positive integer, not {value!r}.")


class WeightedMean(FastMetric):
    """The weighted mean of one number a position."""

    @abc.abstractmethod
    def values(self, outcomes: Outcomes) -> np.ndarray: ...

    def state(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        # An infinite loss at weight 0 must not make the sum NaN.
        values = np.where(weights != 0, self.values(outcomes), 0.0)
        return np.array([(values * weights).sum(), weights.sum()])

    def compute(self, state: np.ndarray) -> float:
        return ratio(state[0], state[1])


class Count(FastMetric):
    """A plain total."""

    encodings = ("one_hot", "multi_hot", "identity")
    is_count = True

    @property
    def needs(self) -> set[str]:
        return set()

    def compute(self, state: float) -> float:
        return float(state)


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else float("nan")
