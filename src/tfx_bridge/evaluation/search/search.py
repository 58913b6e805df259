"""`Search`: finds, in a `Tally`, the slices whose loss or whose change of loss is clearly high.

Every slice is tested on all rows, with Bonferroni's correction for all that were tried. Holding
half the rows out would find less, and no hash can split identical rows between the halves.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import special

from tfx_bridge.evaluation.search.bins import Condition
from tfx_bridge.evaluation.search.candidates import Choices, Slice, Test, rounded
from tfx_bridge.evaluation.search.significance import Sums, above
from tfx_bridge.evaluation.search.tables import (
    FOLDS,
    MOST_CAPPED,
    MOST_PAIRED,
    MOST_SAMPLED,
    Added,
    Coded,
    Group,
    Sample,
    Tally,
    Target,
    groups_of,
)

_CAPPED_SHARE, _CAP_FACTOR = 0.01, 3
# With fewer rows in the sample, a slice may lie inside any other.
_FEWEST_SAMPLED = 10

# A condition for each feature of a group. None is any value.
_Conditions = Sequence[Condition | None]


class Totals:
    """The sums of one target in any slice. `rows` are those of the tally that wait."""

    def __init__(self, tally: Tally, rows: Coded, target: Target) -> None:
        self._added, self._rows, self._target = tally.added, rows, target
        self._terms = rows.weight, rows.weight * rows.targets[target]

    def by_row(self, group: Group = (0,), conditions: _Conditions = (None,)) -> Sums:
        """Of a target that has no squares, only the mean is right."""
        members = _members(self._rows.codes, group, conditions)
        sums = np.array(Sums.of_units(*(each[members] for each in self._terms)))
        if self._added:
            (added,) = self._part(self._added[0], group, conditions)
            sums[: len(added)] += added
        return Sums(*sums)

    def by_unit(self, group: Group = (0,), conditions: _Conditions = (None,)) -> np.ndarray:
        """Returns the weight and the total of each `interval_key`, or else of each fold of them."""
        members, (units, count) = _members(self._rows.codes, group, conditions), self._units
        own = np.array([np.bincount(units[members], each[members], count) for each in self._terms])
        return own + self._part(self._added[1], group, conditions).T[1:] if self._added else own

    @functools.cached_property
    def _units(self) -> tuple[np.ndarray, int]:
        if self._added:
            return self._rows.folds, FOLDS
        units, distinct = pd.factorize(self._rows.keys, sort=True)
        return units, len(distinct)

    def _part(self, added: Added, group: Group, conditions: _Conditions) -> np.ndarray:
        spans = (slice(each.first, each.last + 1) if each else slice(None) for each in conditions)
        return added.table(group, self._target)[tuple(spans)].sum(tuple(range(len(group))))


class Search:
    """One kind of slice. `level` is the chance of finding any where there is none."""

    def __init__(self, tally: Tally, rows: Coded, target: Target, level: float) -> None:
        count = Totals(tally, rows, target).by_row().count
        self._rows = rows._replace(targets={target: _capped(rows.targets[target], count)})
        self._totals = Totals(tally, self._rows, target)
        # Lone features have half of it, and pairs the other half.
        self._tally, self._target, self._level = tally, target, level / 2
        second_conditions = sum(len(each.alone) for each in tally.features)
        apart = -special.ndtri(self._level / second_conditions)
        self._test = Test(self._totals.by_row(), target[1], apart)

    def slices(self, sample: Sample) -> Iterator[Slice]:
        """Yields the best first. The ones before it explain at most half of each one's gap."""
        explained, listed = np.zeros(len(sample.weight)), list[Slice]()
        all_weight, all_explained = sample.weight.sum(), 0.0
        for each in sorted(self._candidates(), key=lambda each: -each.merit):
            members = _members(sample.codes, each.group, each.conditions)
            weight = sample.weight[members]
            level = known = max((better.gap for better in listed), default=0)
            if len(weight) >= _FEWEST_SAMPLED or len(sample.weight) < MOST_SAMPLED:
                part, inside = weight @ explained[members], weight.sum()
                level = part / inside
                known = level - (all_explained - part) / (all_weight - inside)
            # `level` is what better slices add to its mean, and `known` what they add to its gap.
            left = 1 - known / each.gap
            is_new = left >= 0.5 and left * each.gap >= level / 2
            is_new &= not any(map(each.is_fringe_of, listed))
            if is_new and left * each.z >= each.needed and self._holds_by_unit(each):
                explained[members] += left * each.gap
                all_explained = sample.weight @ explained
                listed.append(each)
                yield each

    def _candidates(self) -> Iterator[Slice]:
        tally, test, features = self._tally, self._test, self._tally.features
        highest = {}
        for (at,), table in self._tables(groups_of(features, ())):
            alone = [Choices(features[at].alone, features[at].size)]
            highest[at] = rounded(test.scores(table, alone).max())
            yield from test.best((at,), table, alone, self._level / len(features))
        paired, among = tally.paired, len(tally.paired)
        if not tally.added:
            # With all rows at hand, the features that show most on their own can be paired.
            paired = sorted(tally.pairable, key=lambda at: -highest[at])[:MOST_PAIRED]
            among = len(tally.pairable)
        choices = {at: Choices(features[at].paired, features[at].paired_size) for at in paired}
        for group, table in self._tables(groups_of((), paired)):
            level = self._level / math.comb(among, 2)
            yield from test.best(group, table, [choices[at] for at in group], level)

    def _tables(self, groups: Sequence[Group]) -> Iterator[tuple[Group, np.ndarray]]:
        waiting = Added.of(self._tally.features, self._rows, groups, by_fold=False)
        for group in groups:
            parts = [e.table(group, self._target) for e in (waiting, *self._tally.added[:1])]
            table = np.sum(parts, axis=0).reshape(len(parts[0]), -1, parts[0].shape[-1])
            yield group, np.moveaxis(table, -1, 0).copy()

    def _holds_by_unit(self, found: Slice) -> bool:
        """Repeats the tests, with each group of related rows taken as one row."""
        if not self._tally.are_related:
            return True

        def split(parent: np.ndarray) -> tuple[Sums, Sums, Sums]:
            return Sums.of_units(*own), Sums.of_units(*parent - own), Sums.of_units(*parent)

        group, conditions, test = found.group, found.conditions, self._test
        own = self._totals.by_unit(group, conditions)
        parents = [(conditions[0], None), (None, conditions[-1])] if len(group) > 1 else []
        return bool(test.z(*split(self._all_units)) >= found.needed) and all(
            above(*split(self._totals.by_unit(group, each))) >= test.apart for each in parents
        )

    @functools.cached_property
    def _all_units(self) -> np.ndarray:
        return self._totals.by_unit()


def _capped(values: np.ndarray, rows: float) -> np.ndarray:
    """A few huge losses would hide every slice, so they count as a few times a large one."""
    count = max(1, min(MOST_CAPPED, int(_CAPPED_SHARE * rows)))
    cap = _CAP_FACTOR * np.partition(np.abs(values), -count)[-count]
    return values.clip(-cap, cap) if cap else values


def _members(codes: np.ndarray, group: Group, conditions: _Conditions) -> np.ndarray:
    is_inside = np.ones(codes.shape[1], bool)
    for at, each in zip(group, conditions, strict=True):
        is_inside &= each is None or (codes[at] >= each.first) & (codes[at] <= each.last)
    return np.flatnonzero(is_inside)
