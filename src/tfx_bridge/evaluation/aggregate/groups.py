"""Which slices each example of a batch is in, and which fold it was drawn into."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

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

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        """Where each cell starts among the members, and where the last one ends."""
        return np.searchsorted(self.cells, np.arange(self.slices * self.folds + 1))

    def sizes(self) -> np.ndarray:
        """Returns `[slices, folds]`."""
        return np.diff(self._starts).reshape(self.slices, -1)

    def sums(self, terms: Sequence[np.ndarray]) -> np.ndarray:
        """Adds up each of `terms`, a number for each example, into `[slices, folds, terms]`."""
        filled = np.flatnonzero(np.diff(self._starts))
        sums = np.zeros((self.slices * self.folds, len(terms)))
        for index, term in enumerate(terms if len(filled) else ()):
            values = term.astype(float, copy=False).take(self.members)
            sums[filled, index] = np.add.reduceat(values, self._starts[filled])
        return sums.reshape(self.slices, self.folds, len(terms))

    def spans(self) -> Iterator[slice]:
        """Yields where each slice is among the members."""
        return itertools.starmap(slice, itertools.pairwise(self._starts[:: self.folds].tolist()))

    def by_slice(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each slice's members, and their folds."""
        folds = self.cells % self.folds
        return ((self.members[span], folds[span]) for span in self.spans())

    def by_cell(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yields the slice, the fold and the members of each cell that has any."""
        for cell, (start, end) in enumerate(itertools.pairwise(self._starts.tolist())):
            if start < end:
                yield *divmod(cell, self.folds), self.members[start:end]
