"""`Metric`: what a metric declares, and the four steps that compute it."""

import abc
import enum
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.metrics.outcomes import Need, Outcomes
from tfx_bridge.metrics.share import Share

State = TypeVar("State")


class Direction(enum.IntEnum):
    HIGHER_IS_BETTER = 1
    LOWER_IS_BETTER = -1
    NEITHER = 0


class Level(enum.Enum):
    """What a batch must keep together: nothing, each row's positions, or exactly one query."""

    POSITION = enum.auto()
    ROW = enum.auto()
    QUERY = enum.auto()


_DECLARED = {"name": str, "direction": Direction, "level": Level, "needs": Need}


class Metric(abc.ABC, Generic[State]):
    """State that merges in any order. The constructor takes the `MetricConfig`'s arguments.

    Attributes:
        name: Its name in the results, unless the config gives another.
        needs: The columns of `Outcomes` that it reads.
        is_count: It is a total, which gets no interval and is shown as a whole number.
        is_number: False for a `ClassTable`, which takes no threshold.
    """

    name: ClassVar[str]
    direction: ClassVar[Direction]
    level: ClassVar[Level]
    needs: ClassVar[Need]
    is_count: ClassVar[bool] = False
    is_number: ClassVar[bool] = True

    def needs_for(self, encoding: str) -> Need:
        """Override this if the needs depend on an argument, or on the label's encoding."""
        return self.needs

    @abc.abstractmethod
    def empty(self) -> State:
        """Returns the state of no rows."""

    @abc.abstractmethod
    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> State:
        """Returns the state of `outcomes`, whose positions have these float64 weights."""

    def merge(self, first: State, second: State) -> State:
        return first + second  # type: ignore[operator]

    @abc.abstractmethod
    def compute(self, state: State) -> Any:
        """Returns the metric's value, which is NaN if nothing was counted."""

    def parts(self, state: State) -> dict[str, float]:
        """Returns further numbers, which are reported as "<name>/<part>" and take thresholds."""
        return {}

    def part_names(self, class_names: Sequence[str]) -> Collection[str]:
        """Returns all the parts that there can be, given the label's classes."""
        return ()

    def check_classes(self, class_names: Sequence[str]) -> None:
        """With `Need.NAMES`, raises a BridgeError if the arguments do not fit these classes."""


class Ratio(Metric[np.ndarray]):
    """One sum over another. Its terms are found once for all slices, which makes it the fastest.

    With `is_share`, each position's value is from 0 to 1, and small slices get exact intervals.
    """

    is_share: ClassVar[bool] = False

    @abc.abstractmethod
    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        """Returns what each position adds to the numerator, and to the denominator."""

    def empty(self) -> np.ndarray:
        return np.zeros(2)

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        return np.array([term.sum() for term in self.terms(outcomes, weights)])

    def compute(self, state: np.ndarray) -> float:
        value = ratio(state[0], state[1])
        return (
            Share(value, state[1], is_count=self.level is Level.POSITION)
            if self.is_share
            else value
        )


class Mean(Ratio):
    """The weighted mean of one number a position."""

    level = Level.POSITION

    @abc.abstractmethod
    def values(self, outcomes: Outcomes) -> np.ndarray:
        """Returns one number for each position."""

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        values = np.asarray(self.values(outcomes))
        if values.shape != weights.shape:
            raise BridgeError(
                f"{type(self).__name__}.values gave the shape {values.shape}, and must give one "
                f"number a position: {weights.shape}. Reduce the other axes."
            )
        # An infinite loss at weight 0 must not make the sum NaN.
        return [np.where(weights != 0, values, 0.0) * weights, weights]


class Count(Metric[float]):
    """A plain total."""

    direction, level, needs, is_count = Direction.NEITHER, Level.ROW, Need.NOTHING, True

    def empty(self) -> float:
        return 0.0

    def compute(self, state: float) -> float:
        return float(state)


def part_name(*names: str) -> str:
    return "/".join(filter(None, names))


def is_part_of(name: str, whole: str) -> bool:
    return name.startswith(whole + "/")


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else float("nan")


def check_declarations(metric: Metric) -> None:
    for attribute, kind in _DECLARED.items():
        if not isinstance(getattr(metric, attribute, None), kind):
            raise BridgeError(f"The class must declare `{attribute}`, as a {kind.__name__}.")
