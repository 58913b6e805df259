"""Tests all the slices of one feature, or of one pair, from its table of sums."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tfx_bridge.evaluation.search.bins import FEWEST_ROWS, Condition
from tfx_bridge.evaluation.search.significance import Sums, above
from tfx_bridge.evaluation.search.tables import Group

MOST_LISTED = 10
_MOST_OF_A_PAIR = 3
# A larger slice says that the rest is easy, and not that it is weak.
_LARGEST_SHARE = 0.75


class Slice(NamedTuple):
    """`gap` is from the rest's mean. `merit` ranks it, and `z` has reached `needed`."""

    group: Group
    conditions: tuple[Condition, ...]
    gap: float
    merit: float
    z: float
    needed: float

    def is_fringe_of(self, other: "Slice") -> bool:
        """A true edge seldom is one of the bins', and then the next bin is a little weak too."""
        pairs = zip(self.conditions, other.conditions, strict=False)
        is_next = self.group == other.group and all(a.touches(b) for a, b in pairs)
        return is_next and self.gap < other.gap


@dataclasses.dataclass(frozen=True)
class Choices:
    """The conditions on a feature that has `size` codes."""

    conditions: Sequence[Condition]
    size: int

    @functools.cached_property
    def spans(self) -> np.ndarray:
        return np.array([(each.first, each.last) for each in self.conditions])

    @functools.cached_property
    def masks(self) -> np.ndarray:
        codes = np.arange(self.size)
        return ((self.spans[:, :1] <= codes) & (codes <= self.spans[:, 1:])).astype(float)

    @functools.cached_property
    def priors(self) -> np.ndarray:
        priors = np.array([each.prior for each in self.conditions])
        return priors / priors.sum()

    def overlap(self, chosen: np.ndarray, one: int) -> np.ndarray:
        (first, last), spans = self.spans[one], self.spans[chosen]
        return (spans[:, 0] <= last) & (first <= spans[:, 1])


# A lone feature's partner.
_ANY = Choices([Condition(0, 0, "", "")], 1)


@dataclasses.dataclass(frozen=True)
class Test:
    """With `is_change`, a slice's mean must be above 0 too.

    Attributes:
        whole: The sums of all rows.
        apart: The z by which a pair must stand out from the rest of each of its two parents.
    """

    whole: Sums
    is_change: bool
    apart: float

    def z(self, inside: Sums, outside: Sums, whole: Sums) -> np.ndarray:
        z = above(inside, outside, whole)
        return np.minimum(z, above(inside, None, whole)) if self.is_change else z

    def scores(self, table: np.ndarray, choices: Sequence[Choices]) -> np.ndarray:
        """Each slice's z by the variance of all rows. It ranks best, and `z` is never higher."""
        whole, (first, second, *_) = self.whole, (*choices, _ANY)
        weight, total, squares = (first.masks @ each @ second.masks.T for each in table[1:4])
        share = weight / whole.weight
        spread = squares * (1 - 2 * share) + share**2 * whole.squares
        scores = (total - share * whole.total) / np.sqrt(whole.variance * spread)
        if self.is_change:
            scores = np.minimum(scores, total / np.sqrt(whole.variance * squares))
        return np.where((share <= _LARGEST_SHARE) & np.isfinite(scores), scores, 0)

    def best(
        self, group: Group, table: np.ndarray, choices: Sequence[Choices], level: float
    ) -> Iterator[Slice]:
        """Yields a few slices that pass. `table` is `[terms, codes, codes]`.

        `level` is shared among the slices by their priors.
        """
        scores, (first, second, *_) = self.scores(table, choices), (*choices, _ANY)
        least = -special.ndtri(level * first.priors.max() * second.priors.max())
        i, j = np.nonzero(scores >= least)
        if not len(i):
            return
        sums = first.masks @ table @ second.masks.T
        inside, priors = Sums(*sums[:, i, j]), first.priors[i] * second.priors[j]
        outside, needed = self.whole.without(inside), -special.ndtri(level * priors)
        z, gaps = self.z(inside, outside, self.whole), inside.mean - outside.mean
        passes = (z >= needed) & (inside.count >= FEWEST_ROWS)
        merits = scores[i, j] ** 2 / 2 + np.log(level * priors)
        rankings = [(merits, MOST_LISTED)]
        if len(group) > 1:
            parents = table.sum(2) @ first.masks.T, table.sum(1) @ second.masks.T
            apart = np.minimum(
                *(_apart(inside, Sums(*p[:, at])) for p, at in zip(parents, (i, j), strict=True))
            )
            passes &= apart >= self.apart
            # The best by merit may be most of a weak parent, and would hide a much worse part.
            rankings = [(merits, _MOST_OF_A_PAIR), (apart, 1)]
        for ranking, most in rankings:
            is_left = passes.copy()
            while (most := most - 1) >= 0 and is_left.any():
                at = np.where(is_left, rounded(ranking), -np.inf).argmax()
                conditions = (first.conditions[i[at]], second.conditions[j[at]])[: len(group)]
                yield Slice(group, conditions, gaps[at], rounded(merits[at]), z[at], needed[at])
                is_left &= ~(first.overlap(i, i[at]) & second.overlap(j, j[at]))


def rounded(numbers: Any) -> Any:
    """So that the order of adding up does not choose between equal slices."""
    return np.float32(numbers)


def _apart(inside: Sums, parent: Sums) -> np.ndarray:
    others = parent.without(inside)
    return np.where(others.count > 0, above(inside, others, parent), 0)
