"""What is kept of a model's scores: a few numbers for each counted position."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

_PER_ROW = ("counted", "masked", "skipped")


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """One head's results on some rows. Positions are in row order; all are counted ones.

    Attributes:
        counted, masked, skipped: For each row, how many of its positions are so.
        mask: The mask's value, which is 1 unless a mask feature holds fractions.
        example_weight: The example weight, or 1.
        label: A class id; for multi-hot, ids padded with -1; for identity, the target values.
        columns: What `reduction.reduce_scores` gives, by name. For metrics that need all of a
            position's scores, also "scores" (probabilities, or plain outputs) and "logits".
    """

    counted: np.ndarray
    masked: np.ndarray
    skipped: np.ndarray
    mask: np.ndarray
    example_weight: np.ndarray
    label: np.ndarray
    columns: dict[str, np.ndarray]

    @property
    def num_rows(self) -> int:
        return len(self.counted)

    @property
    def row(self) -> np.ndarray:
        """The row of each position."""
        return np.repeat(np.arange(self.num_rows), self.counted)

    @property
    def correct(self) -> np.ndarray:
        return self.columns["predicted"] == self.columns["actual"]

    def weights(self, example_weighted: bool) -> np.ndarray:
        return self.mask * self.example_weight if example_weighted else self.mask

    def take(self, rows: np.ndarray) -> "Outcomes":
        """Returns the outcomes of the given rows, which are distinct and ascending."""
        if len(rows) == self.num_rows:
            return self
        counted = self.counted[rows]
        shift = self._row_ends[rows] - np.cumsum(counted)
        positions = np.arange(counted.sum()) + np.repeat(shift, counted)
        return Outcomes(
            **{name: getattr(self, name)[rows] for name in _PER_ROW},
            mask=self.mask[positions],
            example_weight=self.example_weight[positions],
            label=self.label[positions],
            columns={name: column[positions] for name, column in self.columns.items()},
        )

    @staticmethod
    def concatenate(parts: Sequence["Outcomes"]) -> "Outcomes":
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*_PER_ROW, "mask", "example_weight", "label")
        }
        columns = {
            name: np.concatenate([part.columns[name] for part in parts])
            for name in parts[0].columns
        }
        return Outcomes(**arrays, columns=columns)

    @functools.cached_property
    def _row_ends(self) -> np.ndarray:
        return np.cumsum(self.counted)
