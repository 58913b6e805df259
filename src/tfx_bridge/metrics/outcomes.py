"""What is kept of a model's scores: a few numbers for each counted position."""

import dataclasses
import enum
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_bridge.errors import BridgeError

_PER_ROW = ("counted", "masked", "skipped", "unlabelled", "row_weight")
_PER_POSITION = ("mask", "example_weight", "label")
_MOSTLY_ALIKE = (*_PER_ROW, "mask", "example_weight")
_UNSET = functools.partial(np.zeros, 0)


class Need(enum.Flag):
    """What a metric reads: the columns of `Outcomes` of the same names. Combine them with `|`."""

    NOTHING = 0
    ACTUAL = enum.auto()  # The label's class.
    PREDICTED = enum.auto()  # The first class with the highest score, or the id given; -1 for none.
    CONFIDENCE = enum.auto()  # That class's probability.
    LOSS = enum.auto()  # The cross-entropy.
    UNIFORM_LOSS = enum.auto()  # The cross-entropy against a uniform label.
    OUTSCORED_BY = enum.auto()  # How many classes score strictly higher than the label.
    RANK = enum.auto()  # The label's place from 1, with ties in id order.
    SCORES = enum.auto()  # All of a position's outputs, with logits turned into probabilities.
    LOGITS = enum.auto()  # All of them as the model gives them, which must be as logits.
    CORRECT = enum.auto()  # Whether the prediction is the label.
    PLACES = enum.auto()  # Each true item's place from 1: inf if it is not returned, NaN for none.
    ORDER = enum.auto()  # All of a position's outputs as they are. Only their order means anything.
    TEXT = enum.auto()  # A reference and the generated text; None at a row's later tokens.
    PAIR = enum.auto()  # The label and the id that is predicted, as strings if both are.
    OFFSET = enum.auto()  # How many positions of its row come before it, counted or not.
    TIED = enum.auto()  # How many other classes score the same as the label.
    ODDS = (
        enum.auto()
    )  # For each class, a number that rises with its probability and never saturates.
    # Not a column, but `Outcomes.class_names`.
    NAMES = enum.auto()
    # Not columns, but what `scores` are held to: being from 0 to 1, and being of rival classes.
    UNIT_RANGE = enum.auto()
    EXCLUSIVE = enum.auto()

    CLASSES = ACTUAL | PREDICTED | CORRECT
    PROBABILITIES = SCORES | UNIT_RANGE
    DISTRIBUTION = PROBABILITIES | EXCLUSIVE
    # All that takes a label of one class a position.
    ONE_CLASS = CLASSES | CONFIDENCE | LOSS | UNIFORM_LOSS | OUTSCORED_BY | RANK | PLACES | TIED


Columns = dict[Need, np.ndarray]


class _Column:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._need = name, Need[name.upper()]

    def __get__(self, outcomes: "Outcomes", owner: type) -> np.ndarray:
        if outcomes is None:
            return self
        if self._need not in outcomes.columns:
            raise BridgeError(f"outcomes.{self._name} is read, so add {self._need} to `needs`.")
        return outcomes.columns[self._need]


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """One head's results on some rows. Positions are in row order; all are counted ones.

    Attributes:
        counted, masked, skipped: For each row, how many of its positions are so.
        mask: The mask's value, which is 1 unless a mask feature holds fractions.
        example_weight: The example weight, or 1.
        label: A class id; for multi-hot, ids padded with -1; for identity, the target values.
        unlabelled: For each row, 1 if it has no label at all. By default 0.
        row_weight: For each row, the sum of its example weights, counted or not. By default 1.
        class_names: By id. Empty if the classes have none, or `Need.NAMES` is not declared.
        first_local_id: For a model that gives strings. Ids from this one up are of strings that
            the label does not name, and may mean others in another batch: keep them by name.
    """

    counted: np.ndarray
    masked: np.ndarray
    skipped: np.ndarray
    mask: np.ndarray
    example_weight: np.ndarray
    label: np.ndarray
    columns: Mapping[Need, np.ndarray]
    unlabelled: np.ndarray = dataclasses.field(default_factory=_UNSET)
    row_weight: np.ndarray = dataclasses.field(default_factory=_UNSET)
    class_names: tuple[str, ...] = ()
    first_local_id: int | None = None

    actual = _Column()
    predicted = _Column()
    confidence = _Column()
    loss = _Column()
    uniform_loss = _Column()
    outscored_by = _Column()
    rank = _Column()
    scores = _Column()
    logits = _Column()
    places = _Column()
    order = _Column()
    text = _Column()
    pair = _Column()
    offset = _Column()
    tied = _Column()
    odds = _Column()

    def __post_init__(self) -> None:
        for name, default in (("unlabelled", 0), ("row_weight", 1.0)):
            if len(getattr(self, name)) != self.num_rows:
                object.__setattr__(self, name, np.full(self.num_rows, default))

    def __getstate__(self) -> dict[str, Any]:
        """The rows of queries are shuffled, and most of their counts and weights are alike."""
        fields = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return fields | {name: _packed(fields[name]) for name in _MOSTLY_ALIKE}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, **{name: np.repeat(*state[name]) for name in _MOSTLY_ALIKE})

    @property
    def num_rows(self) -> int:
        return len(self.counted)

    @property
    def row(self) -> np.ndarray:
        """The row of each position."""
        return np.repeat(np.arange(self.num_rows), self.counted)

    @property
    def correct(self) -> np.ndarray:
        known = self.columns.get(Need.CORRECT)
        return self.predicted == self.actual if known is None else known

    def weights(self, example_weighted: bool) -> np.ndarray:
        return self.mask * self.example_weight if example_weighted else self.mask

    def unweighted(self) -> "Outcomes":
        return dataclasses.replace(self, row_weight=_UNSET())

    def only(self, needs: Need) -> "Outcomes":
        """Hides the other columns, so that no metric works only in the company of another."""
        kept = {need: column for need, column in self.columns.items() if need in needs}
        names = self.class_names if Need.NAMES in needs or self.first_local_id is not None else ()
        return dataclasses.replace(self, columns=kept, class_names=names)

    def take(self, rows: np.ndarray) -> "Outcomes":
        """Returns the outcomes of the given rows, in that order."""
        if len(rows) == self.num_rows and (np.diff(rows) == 1).all():
            return self
        counted = self.counted[rows]
        shift = self._row_ends[rows] - np.cumsum(counted)
        positions = np.arange(counted.sum()) + np.repeat(shift, counted)
        return Outcomes(
            **{name: getattr(self, name)[rows] for name in _PER_ROW},
            **{name: getattr(self, name)[positions] for name in _PER_POSITION},
            columns={need: column[positions] for need, column in self.columns.items()},
            class_names=self.class_names,
            first_local_id=self.first_local_id,
        )

    @staticmethod
    def concatenate(parts: Sequence["Outcomes"]) -> "Outcomes":
        names, first = (*_PER_ROW, *_PER_POSITION), parts[0]
        arrays: dict[str, Any] = {
            name: _joined([getattr(part, name) for part in parts]) for name in names
        }
        columns = {
            need: _joined([part.columns[need] for part in parts], are_places=need is Need.PLACES)
            for need in first.columns
        }
        # Names are only ever added.
        named = max(parts, key=lambda part: len(part.class_names))
        return dataclasses.replace(named, **arrays, columns=columns)

    @functools.cached_property
    def _row_ends(self) -> np.ndarray:
        return np.cumsum(self.counted)


def _packed(array: np.ndarray) -> tuple[np.ndarray, int]:
    """Returns the arguments of `np.repeat`."""
    return (array[:1], len(array)) if (array == array[:1]).all() else (array, 1)


def _joined(arrays: list[np.ndarray], *, are_places: bool = False) -> np.ndarray:
    """Each block pads its lists of ids, and of their places, to its own longest."""
    are_lists = arrays[0].ndim == 2 and (are_places or arrays[0].dtype.kind == "i")
    if are_lists and len(widths := {each.shape[1] for each in arrays}) > 1:
        filler = np.nan if are_places else -1
        gaps = ([(0, 0), (0, max(widths) - each.shape[1])] for each in arrays)
        arrays = [
            np.pad(a, gap, constant_values=filler) for a, gap in zip(arrays, gaps, strict=True)
        ]
    return np.concatenate(arrays)
