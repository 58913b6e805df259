"""`MetricSet`: all the metrics of a config, from scored batches to each slice's samples."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.aggregate import queries
from tfx_bridge.evaluation.aggregate.accumulator import Results, Together
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.examples.hashing import hashes

# One slice's state, by query_key: the examples in each fold, and what the accumulators keep.
State = dict[str, tuple[np.ndarray, Any]]


class Samples(NamedTuple):
    """One slice's results on its `size` examples, and without each fold that it has examples in.

    `without` is empty if there are no intervals, or too few folds for one.
    """

    size: int
    whole: Results
    without: Mapping[int, Results]


class Stream(NamedTuple):
    """The metrics that share a query_key, or have none, and so have the same examples.

    The last three are TFMA's computations that come after all the accumulators.
    """

    accumulator: Together
    derived: Sequence[Any] = ()
    across_slices: Sequence[Any] = ()
    after_intervals: Sequence[Any] = ()

    def samples(self, sizes: np.ndarray, state: Any) -> Samples:
        folds = np.flatnonzero(sizes).tolist() if np.count_nonzero(sizes) > 1 else []
        whole, *others = self.accumulator.results(state, folds)
        for results in (whole, *others):
            for computation in self.derived:
                results.update(computation.result(results))
        if not (self.across_slices or self.after_intervals):
            whole, *others = map(public, (whole, *others))
        return Samples(int(sizes.sum()), whole, dict(zip(folds, others, strict=True)))


@dataclasses.dataclass(frozen=True)
class MetricSet:
    """Each process makes its own streams, by query_key, since Keras's metrics hold variables."""

    make_streams: Callable[[], dict[str, Stream]]
    has_intervals: bool
    interval_key: str = ""

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @functools.cached_property
    def streams(self) -> dict[str, Stream]:
        return self.make_streams()

    @property
    def query_keys(self) -> list[str]:
        return sorted(filter(None, self.streams))

    def of_rows(
        self, batch: ScoredBatch, draws: np.ndarray | None
    ) -> Iterator[tuple[tuple, State]]:
        """Yields each slice's key and state, for the metrics with no query_key."""
        if "" in self.streams:
            yield from self._add("", batch, self._by_key(batch) if self.interval_key else draws)

    def of_queries(
        self, query_key: str, pieces: Sequence[queries.Piece]
    ) -> Iterator[tuple[tuple, State]]:
        """Likewise, given all the rows of some queries."""
        for batch, draws in queries.whole_queries(pieces):
            draws = self._by_key(batch) if self.interval_key else draws
            yield from self._add(query_key, batch, draws if self.has_intervals else None)

    def merge(self, first: State, second: State) -> State:
        merged = first | second
        for key in first.keys() & second.keys():
            (sizes, state), (more, other) = first[key], second[key]
            merged[key] = sizes + more, self.streams[key].accumulator.merge(state, other)
        return merged

    def add_to(self, states: dict[tuple, State], more: Iterable[tuple[tuple, State]]) -> None:
        for key, state in more:
            states[key] = self.merge(states.get(key, {}), state)

    def samples(self, state: State) -> dict[str, Samples]:
        return {key: self.streams[key].samples(*each) for key, each in sorted(state.items())}

    def _by_key(self, batch: ScoredBatch) -> np.ndarray:
        """Draws for each row, or for each query by the least of its rows'."""
        draws = hashes(batch.features[self.interval_key].ravel())
        return draws.reshape(-1, batch.query_rows or 1).min(axis=1)

    def _add(
        self, query_key: str, batch: ScoredBatch, draws: np.ndarray | None
    ) -> Iterator[tuple[tuple, State]]:
        if batch.slices:
            groups = Groups.of(list(batch.slices.values()), draws)
            states = self.streams[query_key].accumulator.add(batch, groups)
            for key, sizes, state in zip(batch.slices, groups.sizes(), states, strict=True):
                yield key, {query_key: (sizes, state)}


def public(results: Results) -> Results:
    return {key: value for key, value in results.items() if not analysis.is_private(key)}
