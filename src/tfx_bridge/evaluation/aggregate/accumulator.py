"""`Accumulator`: anything that is added up over batches, and three ways to keep its state."""

import abc
import copy
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from tfx_bridge.evaluation.aggregate.groups import FOLDS, Groups
from tfx_bridge.metrics.sparse_sums import SparseSums

# A metric's are by TFMA's key, and a collector's by field of details.json.
Results = dict[Any, Any]


@runtime_checkable
class Accumulator(Protocol):
    """A state belongs to one slice, keeps that slice's folds apart, and merges in any order.

    Its batch is a `ScoredBatch`, or within `LibraryMetrics` the `Examples` that are made of one.

    Attributes:
        features: The features that it reads as columns of the batch.
        wants_extracts: Whether it reads TFMA's extracts of each row, with all the features.
    """

    features: Collection[str] = ()
    wants_extracts: bool = False

    @abc.abstractmethod
    def add(self, batch: Any, groups: Groups) -> Sequence[Any]:
        """Returns a state for each slice."""

    def merge(self, first: Any, second: Any) -> Any:
        """May change `first`."""
        return first + second

    @abc.abstractmethod
    def results(self, state: Any, leave_out: Sequence[int]) -> list[Results]:
        """Returns the results on all folds, and then without each of `leave_out`."""


class Together(Accumulator):
    """Several as one. States go by name, since each process may list them in its own order."""

    def __init__(self, named: Mapping[Any, Any]) -> None:
        self.named = named
        self.features = {name for each in named.values() for name in each.features}
        self.wants_extracts = any(each.wants_extracts for each in named.values())

    def add(self, batch: Any, groups: Groups) -> list[dict]:
        states = {name: each.add(batch, groups) for name, each in self.named.items()}
        return [{name: each[at] for name, each in states.items()} for at in range(groups.slices)]

    def merge(self, first: dict, second: dict) -> dict:
        return {name: each.merge(first[name], second[name]) for name, each in self.named.items()}

    def results(self, state: dict, leave_out: Sequence[int]) -> list[Results]:
        joined: list[Results] = [{} for _ in range(1 + len(leave_out))]
        for name, each in self.named.items():
            for values, new in zip(joined, each.results(state[name], leave_out), strict=True):
                values.update(new)
        return joined


class Sums(Accumulator):
    """A few totals."""

    @abc.abstractmethod
    def terms(self, batch: Any) -> Sequence[np.ndarray]:
        """Returns, for each total, what each example adds to it."""

    @abc.abstractmethod
    def values(self, *totals: float) -> Results: ...

    def add(self, batch: Any, groups: Groups) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return list(groups.sums(self.terms(batch)))

    def results(self, state: np.ndarray, leave_out: Sequence[int]) -> list[Results]:
        kept = [state, *(np.delete(state, fold, axis=0) for fold in leave_out)]
        with np.errstate(all="ignore"):
            return [self.values(*each.sum(axis=0).tolist()) for each in kept]


class BinnedSums(Accumulator):
    """A few totals for each bin that occurs, as in a histogram."""

    @abc.abstractmethod
    def entries(self, batch: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns how many entries each example has, their bins, and their `[entries, terms]`."""

    @abc.abstractmethod
    def values(self, bins: np.ndarray, totals: np.ndarray) -> Results:
        """The bins ascend."""

    def add(self, batch: Any, groups: Groups) -> list[SparseSums]:
        with np.errstate(all="ignore"):
            counts, bins, terms = self.entries(batch)
        return [
            SparseSums(bins[members] * FOLDS + folds, terms[members]).compact()
            for members, folds in groups.spread(counts).by_slice()
        ]

    def results(self, state: SparseSums, leave_out: Sequence[int]) -> list[Results]:
        state = state.compact()
        bins, folds = np.divmod(state.keys, FOLDS)
        masks = (folds != fold for fold in (None, *leave_out))
        sums = (SparseSums(bins[kept], state.values[kept]).compact() for kept in masks)
        return [self.values(each.keys, each.values) for each in sums]


class CellByCell(Accumulator):
    """Any other state. It is made from the examples of one cell at a time."""

    is_resampled = True

    @abc.abstractmethod
    def state_maker(self, batch: Any) -> Callable[[np.ndarray], Any]:
        """Returns a function from some of the batch's examples to their state."""

    @abc.abstractmethod
    def join(self, first: Any, second: Any) -> Any:
        """Merges two such states, and may change either."""

    @abc.abstractmethod
    def values(self, state: Any | None) -> Results:
        """None stands for no example."""

    def add(self, batch: Any, groups: Groups) -> list[dict[int, Any]]:
        states: list[dict[int, Any]] = [{} for _ in range(groups.slices)]
        state_of = self.state_maker(batch)
        for index, fold, members in groups.by_cell():
            states[index][fold] = state_of(members)
        return states

    def merge(self, first: dict[int, Any], second: dict[int, Any]) -> dict[int, Any]:
        return first | {p: self.join(first[p], s) if p in first else s for p, s in second.items()}

    def results(self, state: dict[int, Any], leave_out: Sequence[int]) -> list[Results]:
        by_fold = [state.get(fold) for fold in range(FOLDS)]
        before = [None, *itertools.accumulate(by_fold, self._join_copies)]
        if not (leave_out and self.is_resampled):
            return [self.values(before[-1])] * (1 + len(leave_out))
        after = [*reversed(list(itertools.accumulate(by_fold[::-1], self._join_copies))), None]
        others = [self._join_copies(before[fold], after[fold + 1]) for fold in leave_out]
        return [self.values(copy.deepcopy(each)) for each in (before[-1], *others)]

    def _join_copies(self, first: Any, second: Any) -> Any:
        if first is None or second is None:
            return second if first is None else first
        return self.join(copy.deepcopy(first), copy.deepcopy(second))
