"""`RowResults`: a batch's labels and predictions, under one reading of what they are."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from tfx_bridge.evaluation.collectors import json_values
from tfx_bridge.evaluation.collectors.chart_data import Chart, Curves, Scatter
from tfx_bridge.metrics.reductions import SUM_TOLERANCE, clipped_loss
from tfx_bridge.storage.formats import Json

_POSITIONS_SHOWN, _BEFORE_THE_MISTAKE = 256, 16


class Counted(NamedTuple):
    """The positions that count: the row of each, in ascending order, and its weight."""

    num_rows: int
    row: np.ndarray
    weight: np.ndarray

    @staticmethod
    def among(sizes: np.ndarray, weight: np.ndarray) -> tuple["Counted", np.ndarray | slice]:
        """Leaves out what weighs nothing, given each row's size. Also returns what it keeps."""
        kept = slice(None) if weight.all() else np.flatnonzero(weight)
        row = np.repeat(np.arange(len(sizes)), sizes)
        return Counted(len(sizes), row[kept], weight[kept]), kept

    def sums(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.row, values, self.num_rows)


@dataclasses.dataclass(frozen=True)
class RowResults(abc.ABC):
    """`label` and `prediction` have an entry for each position. `names` names class ids."""

    measure: ClassVar[str]

    counted: Counted
    label: np.ndarray
    prediction: np.ndarray
    names: Callable[[list[int]], list[Any]]

    def chart(self) -> Chart | None:
        return None

    @functools.cached_property
    def row_loss(self) -> np.ndarray:
        """What rows are ranked by: infinite if it is not a number, and NaN if nothing counts."""
        with np.errstate(all="ignore"):
            by_row = self._by_row()
        return np.where(self.sizes, np.where(np.isnan(by_row), np.inf, by_row), np.nan)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return self.counted.sums()

    @functools.cached_property
    def row_weight(self) -> np.ndarray:
        return self.counted.sums(self.counted.weight)

    @property
    def mean_loss(self) -> np.ndarray:
        """Each row's loss for a position. By `row_weight`, they average to all positions'."""
        return self.row_loss

    @property
    def accuracy(self) -> np.ndarray | None:
        """Likewise the share of right answers, where a position has one."""
        return None

    def shown(self, row: int) -> Json:
        """Of a long sequence, this has a part that starts shortly before the first mistake."""
        start, end = np.searchsorted(self.counted.row, [row, row + 1]).tolist()
        wrong = self._are_wrong(slice(start, end))
        first = int(wrong.argmax()) - _BEFORE_THE_MISTAKE if wrong.any() else 0
        first = max(0, min(first, len(wrong) - _POSITIONS_SHOWN))
        part = slice(start + first, min(end, start + first + _POSITIONS_SHOWN))
        return {
            "loss": json_values.number(self._loss(row)),
            "label": self._plain(self.label[part]),
            "prediction": self._plain_prediction(self.prediction[part]),
            "wrong": wrong[first : first + _POSITIONS_SHOWN].tolist(),
            "first_position": first,
            "positions": len(wrong),
        }

    @abc.abstractmethod
    def _by_row(self) -> np.ndarray: ...

    def _mean(self, errors: np.ndarray) -> np.ndarray:
        counted = self.counted
        return counted.sums(errors * (counted.weight / self.row_weight[counted.row]))

    def _loss(self, row: int) -> float:
        return float(self.row_loss[row])

    def _are_wrong(self, part: slice) -> np.ndarray:
        return self.label[part] != self.prediction[part]

    def _plain(self, values: np.ndarray) -> list[Any]:
        return self._named(values)

    def _named(self, values: np.ndarray) -> list[Any]:
        """Strings stand for themselves, and a negative id for nothing."""
        items = values.tolist()
        names = iter(self.names([i for i in items if not isinstance(i, bytes) and i >= 0]))
        return [
            json_values.token(i)
            if isinstance(i, bytes)
            else json_values.token(next(names))
            if i >= 0
            else None
            for i in items
        ]

    def _plain_prediction(self, values: np.ndarray) -> list[Any]:
        return self._plain(values)


@dataclasses.dataclass(frozen=True)
class ClassProbabilities(RowResults):
    """Probabilities of rival classes. Of two, `positive` is one's id and its probabilities."""

    measure = "cross-entropy"

    losses: np.ndarray
    positive: tuple[int, np.ndarray] | None = None

    def chart(self) -> Chart | None:
        if self.positive is None:
            return None
        index, scores = self.positive
        return Curves.of(self.label == index, scores, self.counted.weight, *self.names([index]))

    @property
    def accuracy(self) -> np.ndarray:
        return self._mean(self.label == self.prediction)

    def _by_row(self) -> np.ndarray:
        return self._mean(self.losses)


@dataclasses.dataclass(frozen=True)
class IdPredictions(RowResults):
    """Ids or strings. With `are_references`, a row is right if any of its labels is matched."""

    measure = "mistakes"

    correct: np.ndarray
    are_references: bool = False

    @property
    def mean_loss(self) -> np.ndarray:
        return self.row_loss if self.are_references else self._mean(~self.correct)

    @property
    def accuracy(self) -> np.ndarray:
        return 1 - self.mean_loss

    def _by_row(self) -> np.ndarray:
        mistakes = self.counted.sums(~self.correct)
        return (mistakes == self.sizes).astype(float) if self.are_references else mistakes

    def _are_wrong(self, part: slice) -> np.ndarray:
        return ~self.correct[part]


@dataclasses.dataclass(frozen=True)
class Rankings(RowResults):
    """Lists of ids or strings. `places` are as in `Outcomes`."""

    measure = "missed items"

    places: np.ndarray

    @property
    def mean_loss(self) -> np.ndarray:
        return np.floor(self.row_loss)

    def _by_row(self) -> np.ndarray:
        """Of rows that miss equally many items, the worse has its first hit further down."""
        lateness = 1 - 1 / np.fmin.reduce(self.places, axis=1, initial=np.inf)
        return self.counted.sums(np.isinf(self.places).sum(axis=1) + lateness / 2)

    def _loss(self, row: int) -> float:
        return float(np.floor(self.row_loss[row]))

    def _are_wrong(self, part: slice) -> np.ndarray:
        return ~(self.places[part] == 1).any(axis=1)

    def _plain(self, values: np.ndarray) -> list[Any]:
        return [[i for i in self._named(each) if i is not None] for each in values]


@dataclasses.dataclass(frozen=True)
class BinaryProbabilities(RowResults):
    """Independent classes: `label` is a mask, and `prediction` has their probabilities."""

    measure = "cross-entropy"

    logits: np.ndarray | None = None

    def chart(self) -> Chart | None:
        is_one = self.label.shape[1] == 1
        weight = self.counted.weight
        return Curves.of(self.label[:, 0], self.prediction[:, 0], weight, 1) if is_one else None

    @property
    def accuracy(self) -> np.ndarray | None:
        return self._mean(~self._are_wrong(slice(None))) if self.label.shape[1] == 1 else None

    def _by_row(self) -> np.ndarray:
        if self.logits is not None:
            losses = np.logaddexp(0, np.where(self.label, -self.logits, self.logits))
        else:
            losses = clipped_loss(np.where(self.label, self.prediction, 1 - self.prediction))
        return self._mean(losses.mean(axis=1, dtype=float))

    def _are_wrong(self, part: slice) -> np.ndarray:
        return (self.label[part] != (self.prediction[part] > 0.5)).any(axis=1)

    def _plain(self, values: np.ndarray) -> list[Any]:
        if values.shape[1] == 1:
            return values[:, 0].astype(int).tolist()
        return [json_values.cut(np.flatnonzero(each), self._named) for each in values]

    def _plain_prediction(self, values: np.ndarray) -> list[Any]:
        return (
            json_values.numbers(values[:, 0]) if values.shape[1] == 1 else self._plain(values > 0.5)
        )


class RegressionErrors(RowResults):
    measure = "absolute error"

    def chart(self) -> Chart | None:
        is_one = self.label.shape[1] == 1
        weight = self.counted.weight
        return Scatter.of(self.label[:, 0], self.prediction[:, 0], weight) if is_one else None

    def _by_row(self) -> np.ndarray:
        return self._mean(np.abs(self.prediction - self.label).mean(axis=1, dtype=float))

    def _are_wrong(self, part: slice) -> np.ndarray:
        return np.zeros(len(self.label[part]), bool)

    def _plain(self, values: np.ndarray) -> list[Any]:
        if values.shape[1] == 1:
            return json_values.numbers(values[:, 0])
        return [json_values.cut(each, json_values.numbers) for each in values]


def readings_of(
    counted: Counted,
    label: np.ndarray,
    scores: np.ndarray,
    *,
    logits: np.ndarray | None,
    must_be_shares: bool,
    names: Callable[[list[int]], list[Any]],
) -> Iterator[RowResults]:
    """Yields what `[positions, width]` scores can be, the most telling first.

    `label` has the same shape. With `must_be_shares`, a metric takes the scores for probabilities,
    so their distance from the label means nothing if they are not.
    """
    is_binary, width = bool(((label == 0) | (label == 1)).all()), scores.shape[1]
    is_one_hot = is_binary and width > 1 and bool((label.sum(axis=1) == 1).all())
    are_shares = scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1 + 1e-6
    if is_one_hot:
        ids, predicted = label.argmax(axis=1), scores.argmax(axis=1)
        if are_shares and (np.abs((totals := scores.sum(axis=1)) - 1) <= SUM_TOLERANCE).all():
            own = np.arange(len(ids)), ids
            if logits is None:
                losses = clipped_loss(scores[own].astype(float) / totals)
            else:
                losses = special.logsumexp(logits, axis=1) - logits[own]
            positive = (1, scores[:, 1]) if width == 2 else None
            yield ClassProbabilities(counted, ids, predicted, names, losses, positive)
    if is_binary and are_shares:
        yield BinaryProbabilities(counted, label == 1, scores, names, logits)
    if is_one_hot:
        yield IdPredictions(counted, ids, predicted, names, ids == predicted)
    if are_shares or not must_be_shares:
        yield RegressionErrors(counted, label, scores, names)
