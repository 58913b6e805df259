"""Which slices each example of a batch is in, and which fold it was drawn into."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from tfx_bridge.evaluation.scoring.slicing import split_by

# As in TFMA. An interval leaves each fold out in turn.
FOLDS = 20


@dataclasses.dataclass(frozen=True)
class Groups:
    """`members[i]`, an example, is in `cells[i]`: its slice times `folds`, plus its fold.

    The cells ascend, and so do the members of one cell.
    """

    members: np.ndarray
    cells: np.ndarray
    slices: int
    folds: int

    @staticmethod
    def of(by_slice: Sequence[np.ndarray], draws: np.ndarray | None = None) -> "Groups":
        """Takes each slice's examples. `draws` are their random numbers, if there are intervals."""
        members = np.concatenate(by_slice)
        cells = np.repeat(np.arange(len(by_slice)), list(map(len, by_slice)))
        if draws is None:
            return Groups(members, cells, len(by_slice), 1)
        cells = cells * FOLDS + (draws % FOLDS).astype(int)[members]
        order = np.argsort(cells.astype(np.min_scalar_type(len(by_slice) * FOLDS)), kind="stable")
        return Groups(members[order], cells[order], len(by_slice), FOLDS)

    def spread(self, counts: np.ndarray) -> "Groups":
        """Returns the groups of what the examples hold, `counts` of it each, numbered in order."""
        if (counts == 1).all():
            return self
        sizes = counts[self.members]
        shift = np.cumsum(counts)[self.members] - np.cumsum(sizes)
        members = np.arange(sizes.sum()) + np.repeat(shift, sizes)
        return dataclasses.replace(self, members=members, cells=np.repeat(self.cells, sizes))

    def sizes(self) -> np.ndarray:
        """Returns `[slices, folds]`."""
        return np.bincount(self.cells, None, self.slices * self.folds).reshape(self.slices, -1)

    def sums(self, terms: Sequence[np.ndarray]) -> np.ndarray:
        """Adds up each of `terms`, a number for each example, into `[slices, folds, terms]`."""
        count = self.slices * self.folds
        sums = [np.bincount(self.cells, term[self.members], count) for term in terms]
        return np.stack(sums, axis=1).reshape(self.slices, self.folds, len(terms))

    def by_slice(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each slice's members, and their folds."""
        ends = np.searchsorted(self.cells, self.folds * np.arange(1, self.slices))
        folds = self.cells % self.folds
        return zip(np.split(self.members, ends), np.split(folds, ends), strict=True)

    def by_cell(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yields the slice, the fold and the members of each cell that has any."""
        for cell, places in split_by(self.cells):
            yield *divmod(cell, self.folds), self.members[places]
