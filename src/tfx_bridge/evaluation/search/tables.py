"""`Tally`: the search's state. Some sums for each code of a feature, and of a pair of features.

Rows wait until there are enough to add up at once. Those with the largest losses wait for good, so
that at the end they can be counted both as they are and capped.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from tfx_bridge.evaluation.search.bins import Bins
from tfx_bridge.examples.hashing import hashes
from tfx_bridge.threads import in_threads

MOST_PAIRED, MOST_CAPPED, MOST_SAMPLED = 40, 4096, 2**16
# Past the rows that can wait, the values of an `interval_key` are dealt into this many folds.
FOLDS = 20
# Its sums need no squares, since it is only shown.
ACCURACY = "accuracy"
_MOST_WAITING, _MOST_PIECES = 2**17, 256
# One product gives three pairs' tables, while its own fits the processor's cache.
_MOST_CELLS = 10_000
_MOST_THREADS = 4

# A kind of loss, and whether this is its change from the baseline.
Target = tuple[Any, bool]
# One feature or two, by their places.
Group = tuple[int, ...]
# For each group, `[its codes..., folds, terms]`.
Tables = dict[Group, np.ndarray]


class Coded(NamedTuple):
    """Some rows. `codes` is `[features, rows]`, and `keys` are the hashes of an `interval_key`."""

    codes: np.ndarray
    weight: np.ndarray
    keys: np.ndarray
    targets: dict[Target, np.ndarray]

    @staticmethod
    def joined(pieces: Sequence["Coded"]) -> "Coded":
        """Keeps the targets that all have."""
        *arrays, targets = zip(*pieces, strict=True)
        shared = (name for name in targets[0] if all(name in each for each in targets))
        codes, weight, keys = (np.concatenate(each, axis=-1) for each in arrays)
        return Coded(
            codes, weight, keys, {t: np.concatenate([e[t] for e in targets]) for t in shared}
        )

    def take(self, rows: np.ndarray) -> "Coded":
        targets = {name: each[rows] for name, each in self.targets.items()}
        return Coded(self.codes.take(rows, axis=1), self.weight[rows], self.keys[rows], targets)

    @property
    def folds(self) -> np.ndarray:
        return (self.keys % np.uint64(FOLDS)).astype(np.int32)


def terms(weight: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """What each row adds to the `Sums` that give a weighted mean and its standard error."""
    parts = weight * values
    return [np.ones(len(weight)), weight, parts, weight * weight, weight * parts, parts * parts]


class Sample(NamedTuple):
    """The distinct rows of codes whose hashes are lowest, with all the weight that each has."""

    hashes: np.ndarray
    codes: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(rows: Coded) -> "Sample":
        mixed = np.zeros(len(rows.weight), np.uint64)
        for start in range(0, len(rows.codes), 8):
            word = np.zeros((len(mixed), 8), np.uint8)
            word[:, : len(rows.codes) - start] = rows.codes[start : start + 8].T
            mixed = hashes(mixed + word.view(np.uint64)[:, 0])
        return Sample(mixed, rows.codes, rows.weight)

    @staticmethod
    def joined(samples: Sequence["Sample"]) -> "Sample":
        mixed, codes, weight = (np.concatenate(e, axis=-1) for e in zip(*samples, strict=True))
        slots, distinct = pd.factorize(mixed)
        kept, places = np.argsort(distinct)[:MOST_SAMPLED], np.zeros(len(distinct), int)
        places[slots] = np.arange(len(slots))
        return Sample(distinct[kept], codes.take(places[kept], 1), np.bincount(slots, weight)[kept])


class Added(NamedTuple):
    """The rows that no longer wait. `columns` says where each target's terms are in `tables`."""

    columns: dict[Target, list[int]]
    tables: Tables

    @staticmethod
    def of(
        features: Sequence[Bins], rows: Coded, groups: Sequence[Group], *, by_fold: bool
    ) -> "Added":
        """Equal terms, such as all those of weights that are 1, are added up once."""
        distinct: list[np.ndarray] = []

        def place(term: np.ndarray) -> int:
            alike = (at for at, e in enumerate(distinct) if np.array_equal(e[:64], term[:64]))
            found = next((at for at in alike if np.array_equal(distinct[at], term)), len(distinct))
            if found == len(distinct):
                distinct.append(term)
            return found

        columns = {
            target: list(map(place, terms(rows.weight, values)[: _width(target, by_fold)]))
            for target, values in rows.targets.items()
        }
        folds = rows.folds if by_fold else None
        return Added(columns, _tables(features, groups, rows.codes, np.stack(distinct, 1), folds))

    def __add__(self, other: "Added") -> "Added":  # type: ignore[override]
        pairs = {
            target: list(zip(own, other.columns[target], strict=True))
            for target, own in self.columns.items()
            if target in other.columns
        }
        distinct = sorted({pair for each in pairs.values() for pair in each})
        own, theirs = zip(*distinct, strict=True) if distinct else ((), ())
        return Added(
            {target: list(map(distinct.index, each)) for target, each in pairs.items()},
            {g: t.take(own, -1) + other.tables[g].take(theirs, -1) for g, t in self.tables.items()},
        )

    def table(self, group: Group, target: Target) -> np.ndarray:
        return self.tables[group].take(self.columns[target], -1)


@dataclasses.dataclass(frozen=True)
class Tally:
    """While all rows wait, `added` and `samples` are empty. Then each has one entry.

    With related rows, `added` has a second, which keeps the folds of `interval_key` apart.
    """

    features: Sequence[Bins]
    are_related: bool
    waiting: Sequence[Coded]
    added: Sequence[Added] = ()
    samples: Sequence[Sample] = ()

    def __add__(self, other: "Tally") -> "Tally":
        waiting, samples = [*self.waiting, *other.waiting], [*self.samples, *other.samples]
        return dataclasses.replace(
            self,
            waiting=[Coded.joined(waiting)] if len(waiting) > _MOST_PIECES else waiting,
            added=_sum(self.added, other.added),
            samples=[Sample.joined(samples)] if len(samples) > 1 else samples,
        ).bounded()

    def bounded(self) -> "Tally":
        if sum(len(each.weight) for each in self.waiting) <= _MOST_WAITING:
            return self
        rows = Coded.joined(self.waiting)
        if not rows.targets:
            return Tally(self.features, self.are_related, [rows.take(np.arange(0))])
        waits = np.zeros(len(rows.weight), bool)
        for values in (each for target, each in rows.targets.items() if target[0] != ACCURACY):
            waits[np.argpartition(-np.abs(values), MOST_CAPPED)[:MOST_CAPPED]] = True
        done, groups = rows.take(np.flatnonzero(~waits)), groups_of(self.features, self.paired)
        by_fold = (False, True) if self.are_related else (False,)
        added = [Added.of(self.features, done, groups, by_fold=each) for each in by_fold]
        return dataclasses.replace(
            self,
            waiting=[rows.take(np.flatnonzero(waits))],
            added=_sum(self.added, added),
            samples=[Sample.joined([Sample.of(done), *self.samples])],
        )

    @functools.cached_property
    def pairable(self) -> list[int]:
        return [at for at, each in enumerate(self.features) if each.paired_size]

    @property
    def paired(self) -> list[int]:
        """The features whose pairs are in `added`."""
        return self.pairable[:MOST_PAIRED]


def groups_of(features: Sequence[Bins], paired: Sequence[int]) -> list[Group]:
    return [*((at,) for at in range(len(features))), *itertools.combinations(sorted(paired), 2)]


def _sum(first: Sequence[Added], second: Sequence[Added]) -> Sequence[Added]:
    return (
        [a + b for a, b in zip(first, second, strict=True)] if first and second else first or second
    )


def _width(target: Target, by_fold: bool) -> int | None:
    return 3 if by_fold or target[0] == ACCURACY else None


def _tables(
    features: Sequence[Bins],
    groups: Sequence[Group],
    codes: np.ndarray,
    terms: np.ndarray,
    folds: np.ndarray | None,
) -> Tables:
    """A sparse product adds up all the terms in one pass, where `bincount` takes one for each."""
    count, tables = 1 if folds is None else FOLDS, Tables()
    ones, starts = np.ones(len(terms)), np.arange(len(terms) + 1, dtype=np.int32)
    sizes = {at: features[at].paired_size for group in groups if len(group) > 1 for at in group}
    clipped = {at: np.minimum(codes[at], size - 1) for at, size in sizes.items()}

    def table(columns: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
        cells = columns[0].astype(np.int32)
        for column, size in zip([*columns[1:], folds], [*shape[1:], count], strict=True):
            if column is not None:
                cells *= size
                cells += column
        spread = sparse.csc_array((ones, cells, starts), (np.prod(shape) * count, len(terms)))
        return (spread @ terms).reshape(*shape, count, -1)

    def of_pairs(members: Group) -> Tables:
        whole = table([clipped[at] for at in members], [sizes[at] for at in members])
        pairs = enumerate(reversed(list(itertools.combinations(members, 2))))
        return {pair: whole.sum(axis) if len(members) > 2 else whole for axis, pair in pairs}

    covering = list(_covering([group for group in groups if len(group) > 1], sizes, count))
    for each in in_threads(of_pairs, covering, _MOST_THREADS):
        tables |= each
    partners = {at: (pair, 1 - axis) for pair in tables for axis, at in enumerate(pair)}
    for (at,) in (group for group in groups if len(group) == 1):
        if sizes.get(at) == features[at].size:
            tables[at,] = tables[partners[at][0]].sum(partners[at][1])
        else:
            tables[at,] = table([codes[at]], [features[at].size])
    return tables


def _covering(pairs: Sequence[Group], sizes: Mapping[int, int], folds: int) -> Iterator[Group]:
    """Yields groups of two or three features that hold every pair once."""
    left = set(pairs)
    for a, b in (each for each in pairs if each in left):
        fitting = (c for c in sizes if sizes[a] * sizes[b] * sizes[c] * folds <= _MOST_CELLS)
        members = next(((a, b, c) for c in fitting if (a, c) in left and (b, c) in left), (a, b))
        left -= set(itertools.combinations(members, 2))
        yield members
