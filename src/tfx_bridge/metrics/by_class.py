"""Metrics by class. Their state grows with the classes seen, never with their square."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from tfx_bridge.errors import BridgeError, positive_integer, unknown_name
from tfx_bridge.metrics.metric import Direction, Level, Metric, Ratio, part_name, ratio
from tfx_bridge.metrics.outcomes import Need, Outcomes
from tfx_bridge.metrics.share import Share
from tfx_bridge.metrics.sparse_sums import SparseSums

_ID_BITS = 32
_MOST_PAIRS = 2**20
_CHOSEN_ABOVE = 0.5
# What a model of ids predicts where it gives none.
NO_CLASS = -1
_NEVER_AN_ID = 2**62


class ClassTable(abc.ABC):
    """A result by class: by id, or by name where ids hold only within a batch."""

    @abc.abstractmethod
    def named(self, class_names: Sequence[str]) -> dict[str, Any]:
        """Returns the table as JSON values."""


@dataclasses.dataclass(frozen=True)
class PerClassTable(ClassTable):
    totals: SparseSums

    def named(self, class_names: Sequence[str]) -> dict[str, Any]:
        keys = self.totals.keys.tolist()
        ids = keys
        if self.totals.keys.dtype == object:
            known = {name: at for at, name in enumerate(dict.fromkeys([*class_names, *keys]))}
            ids = [known[name] for name in keys]
        rows = sorted(zip(ids, keys, self.totals.values.tolist(), strict=True))
        return {
            _name(class_names, key): {
                "id": class_id,
                "precision": hits / predicted if predicted else None,
                "recall": hits / support if support else None,
                "f1": 2 * hits / (support + predicted),
                "support": support,
                "predicted": predicted,
            }
            for class_id, key, (support, predicted, hits) in rows
        }


@dataclasses.dataclass(frozen=True)
class ConfusionTable(ClassTable):
    pairs: list[tuple[int | str, int | str, float]]
    undercount: float

    def named(self, class_names: Sequence[str]) -> dict[str, Any]:
        pairs = [
            {
                "actual": _name(class_names, actual),
                "predicted": _name(class_names, predicted),
                "count": count,
            }
            for actual, predicted, count in self.pairs
        ]
        return {"pairs": pairs, "undercount": self.undercount}


class _ClassTotals(Metric[SparseSums]):
    level, needs = Level.POSITION, Need.CLASSES

    def needs_for(self, encoding: str) -> Need:
        return Need.PROBABILITIES if encoding == "multi_hot" else self.needs

    def empty(self) -> SparseSums:
        return SparseSums.empty(3)

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> SparseSums:
        return _kept(self._by_id(outcomes, weights), outcomes, _name)

    def _by_id(self, outcomes: Outcomes, weights: np.ndarray) -> SparseSums:
        if Need.PREDICTED in outcomes.columns:
            labelled = guessed = np.arange(len(weights))
            actual, predicted, hit = outcomes.actual, outcomes.predicted, outcomes.correct
        else:
            truth = multi_hot(outcomes.label, outcomes.scores.shape[1]) > 0
            chosen = outcomes.scores > _CHOSEN_ABOVE
            (labelled, actual), (guessed, predicted) = np.nonzero(truth), np.nonzero(chosen)
            hit = chosen[labelled, actual]
        return class_totals(actual, weights[labelled], hit, predicted, weights[guessed])


@dataclasses.dataclass(frozen=True)
class MacroF1(_ClassTotals):
    """The mean F1 over the classes that occur as a label or a prediction, but for `exclude`."""

    name, direction = "macro_f1", Direction.HIGHER_IS_BETTER
    exclude: Sequence[str | int] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.exclude, list | tuple):
            raise BridgeError(f"exclude must be a list of classes, not {self.exclude!r}.")

    def needs_for(self, encoding: str) -> Need:
        return super().needs_for(encoding) | (Need.NAMES if self.exclude else Need.NOTHING)

    def check_classes(self, class_names: Sequence[str]) -> None:
        for each in self.exclude:
            _check_class(each, class_names)

    def _by_id(self, outcomes: Outcomes, weights: np.ndarray) -> SparseSums:
        totals = super()._by_id(outcomes, weights)
        if not self.exclude:
            return totals
        kept = ~np.isin(totals.keys, [_id(each, outcomes.class_names) for each in self.exclude])
        return SparseSums(totals.keys[kept], totals.values[kept])

    def compute(self, state: SparseSums) -> float:
        support, predicted, hits = state.compact().values.T
        value = ratio((2 * hits / (support + predicted)).sum(), len(hits))
        # As many rows as would give one share the same variance.
        size = ratio(len(hits) ** 2, (2 / (support + predicted)).sum())
        return Share(value, size, is_count=False, is_biased=True)


class PerClassReport(_ClassTotals):
    name, direction, is_number = "per_class_report", Direction.NEITHER, False

    def compute(self, state: SparseSums) -> PerClassTable:
        return PerClassTable(state.compact())


@dataclasses.dataclass(frozen=True)
class _OfOneClass(Ratio):
    """`class_name` is a class's name, or its id. It is reported as "class_recall/cat" and so on."""

    direction, level = Direction.HIGHER_IS_BETTER, Level.POSITION
    needs, is_share = Need.CLASSES | Need.NAMES, True
    measure: ClassVar[str]
    # How much the labels and the predictions of the class weigh in the denominator.
    shares: ClassVar[tuple[float, float]]
    class_name: str | int

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", part_name(f"class_{self.measure}", str(self.class_name)))

    def needs_for(self, encoding: str) -> Need:
        return Need.PROBABILITIES | Need.NAMES if encoding == "multi_hot" else self.needs

    def check_classes(self, class_names: Sequence[str]) -> None:
        _check_class(self.class_name, class_names)

    def terms(self, outcomes: Outcomes, weights: np.ndarray) -> list[np.ndarray]:
        own = _id(self.class_name, outcomes.class_names)
        if Need.PREDICTED in outcomes.columns:
            is_label, is_chosen = outcomes.actual == own, outcomes.predicted == own
        else:
            is_label = (outcomes.label == own).any(axis=1)
            is_chosen = (outcomes.scores[:, own:][:, :1] > _CHOSEN_ABOVE).any(axis=1)
        of_labels, of_chosen = self.shares
        among = of_labels * is_label + of_chosen * is_chosen
        return [weights * (is_label & is_chosen), weights * among]


class ClassPrecision(_OfOneClass):
    measure, shares = "precision", (0, 1)


class ClassRecall(_OfOneClass):
    measure, shares = "recall", (1, 0)


class ClassF1(_OfOneClass):
    measure, shares = "f1", (0.5, 0.5)


@dataclasses.dataclass(frozen=True)
class TopConfusions(Metric[SparseSums]):
    """The `k` commonest pairs of a label and a wrong prediction."""

    name, direction, is_number = "top_confusions", Direction.NEITHER, False
    level, needs = Level.POSITION, Need.CLASSES
    k: int = 20

    def __post_init__(self) -> None:
        positive_integer("k", self.k)

    def empty(self) -> SparseSums:
        return SparseSums.empty(1, _MOST_PAIRS)

    def from_batch(self, outcomes: Outcomes, weights: np.ndarray) -> SparseSums:
        wrong = ~outcomes.correct & (weights != 0)
        pairs = (outcomes.actual << _ID_BITS) + outcomes.predicted - NO_CLASS
        sums = SparseSums(pairs[wrong], weights[wrong, None], capacity=_MOST_PAIRS)
        return _kept(sums, outcomes, lambda names, key: tuple(_name(names, i) for i in _pair(key)))

    def compute(self, state: SparseSums) -> ConfusionTable:
        state = state.compact()
        top = np.argsort(-state.values[:, 0], kind="stable")[: self.k]
        rows = zip(state.keys[top].tolist(), state.values[top, 0].tolist(), strict=True)
        pairs = [(*_pair(key), count) for key, count in rows]
        return ConfusionTable(pairs, state.undercount)


def class_totals(
    actual: np.ndarray,
    support: np.ndarray,
    hit: np.ndarray,
    predicted: np.ndarray,
    votes: np.ndarray,
) -> SparseSums:
    """Sums by class the labels' weights (`support`), the predictions' (`votes`) and the hits'."""
    values = np.zeros((len(actual) + len(predicted), 3))
    values[: len(actual), 0] = support
    values[len(actual) :, 1] = votes * (predicted != NO_CLASS)
    values[: len(actual), 2] = support * hit
    counts = values.any(axis=1)
    return SparseSums(np.concatenate([actual, predicted])[counts], values[counts])


def multi_hot(ids: np.ndarray, depth: int) -> np.ndarray:
    """Expands `[positions, L]` ids, padded with -1, to float32 `[positions, depth]`."""
    dense = np.zeros((len(ids), depth), np.float32)
    positions, slots = np.nonzero(ids >= 0)
    dense[positions, ids[positions, slots]] = 1
    return dense


def _kept(sums: SparseSums, outcomes: Outcomes, name: Callable[[Any, int], Any]) -> SparseSums:
    """Returns sums that can be merged with any batch's: by name, if the ids are local."""
    if outcomes.first_local_id is None:
        return sums
    sums = sums.compact()
    names = (name(outcomes.class_names, key) for key in sums.keys.tolist())
    return dataclasses.replace(sums, keys=np.fromiter(names, object))


def _pair(key: int | tuple[str, str]) -> tuple[Any, Any]:
    return key if isinstance(key, tuple) else (key >> _ID_BITS, key % (1 << _ID_BITS) + NO_CLASS)


def _name(class_names: Sequence[str], class_id: int | str) -> str:
    if isinstance(class_id, str):
        return class_id
    if class_id == NO_CLASS:
        return "<none>"
    return class_names[class_id] if 0 <= class_id < len(class_names) else str(class_id)


def _id(given: str | int, class_names: Sequence[str]) -> int:
    """Classes with no names go by their ids. A baseline may lack a class."""
    if given in class_names:
        return class_names.index(str(given))
    is_id = str(given).isdecimal() and not (class_names and isinstance(given, str))
    return int(given) if is_id and not isinstance(given, bool) else _NEVER_AN_ID


def _check_class(given: str | int, class_names: Sequence[str]) -> None:
    if _id(given, class_names) >= (len(class_names) or _NEVER_AN_ID):
        error = unknown_name("A class", str(given), "classes", class_names)
        raise BridgeError(f"{error}{'' if class_names else ' Give the label class_names=.'}")
