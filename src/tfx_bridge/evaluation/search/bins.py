"""`Bins`: what gives each row of a feature a small code, and the conditions that codes make."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfx_bridge.compat.slices import MISSING, Range, is_number
from tfx_bridge.evaluation.search.profiles import NumberProfile, Profile, TextProfile
from tfx_bridge.examples.columns import Column

# No slice with fewer rows is looked at.
FEWEST_ROWS = 30
_MOST_VALUES, _MOST_PAIRED_CODES = 250, 32
# With no more distinct numbers than this, each has its own bin.
_FEW_NUMBERS = 24
# Between each two of these shares of the rows, the roundest number is an edge.
_WINDOWS = np.array([1, 3, 7, 13, 21, 29, 37, 46, 54, 63, 71, 79, 87, 93, 97, 99]) / 100
_COMMON_NUMBER = 0.1
# Past this, neighbouring integers are one double.
_LARGEST_EXACT = 2**53
# How likely a range with two ends is to be a real slice, beside any other condition.
_BAND_PRIOR = 0.1


class Condition(NamedTuple):
    """The codes from `first` to `last`. `value` is for a `SlicingSpec`, and `text` for people."""

    first: int
    last: int
    value: str
    text: str
    prior: float = 1.0
    is_ordered: bool = False

    def touches(self, other: "Condition") -> bool:
        reach = self.is_ordered and other.is_ordered
        return self.first <= other.last + reach and other.first <= self.last + reach


@dataclasses.dataclass(frozen=True)
class Bins(abc.ABC):
    """The code 0 is for rows that lack the feature.

    With `is_shadowed`, a number in a spec would mean a transformed feature of the same name.
    """

    name: str
    is_shadowed: bool = dataclasses.field(default=False, kw_only=True)

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The number of codes."""

    @abc.abstractmethod
    def codes(self, column: Column) -> np.ndarray:
        """Returns a uint8 for each of the column's values."""

    @abc.abstractmethod
    def conditions(self) -> Iterator[Condition]:
        """Yields all but the one for missing values, the simplest first."""

    @property
    def paired_size(self) -> int:
        """Its number of codes in a pair, or 0 if it is in none. The last takes all higher ones."""
        return self.size

    @functools.cached_property
    def alone(self) -> list[Condition]:
        return [Condition(0, 0, MISSING, f"{self.name} is missing"), *self.conditions()]

    @functools.cached_property
    def paired(self) -> list[Condition]:
        is_cut = self.paired_size < self.size
        return [each for each in self.alone if each.last < self.paired_size - is_cut]

    def _equal_to(self, code: int, number: float) -> Condition:
        point = Range(number, number, has_high=True)
        is_plain = number.is_integer() and abs(number) < _LARGEST_EXACT and not self.is_shadowed
        value = str(int(number) if is_plain else point)
        is_ordered = isinstance(self, Ranges)
        return Condition(code, code, value, point.in_words(self.name), is_ordered=is_ordered)


@dataclasses.dataclass(frozen=True)
class Ranges(Bins):
    """Each of `edges` starts a range: a number, and whether the range starts just above it.

    `numbers` has the only number of each range, if the feature has so few.
    """

    edges: Sequence[tuple[float, bool]]
    numbers: Sequence[float] = ()

    @staticmethod
    def around(name: str, wanted: Range) -> "Ranges":
        ends = (wanted.low, not wanted.has_low), (wanted.high, wanted.has_high)
        return Ranges(name, [each for each in ends if math.isfinite(each[0])])

    @staticmethod
    def of_quantiles(name: str, profile: NumberProfile, count: int) -> "Ranges":
        """Equal numbers stay together, so there can be fewer ranges."""
        starts = profile.nearest_starts(np.arange(1, count if len(profile.keys) > 1 else 0) / count)
        return Ranges(name, sorted({(profile.edge(at, at), False) for at in starts}))

    @staticmethod
    def for_search(name: str, profile: NumberProfile) -> "Ranges":
        if len(profile.keys) <= _FEW_NUMBERS and not profile.dropped_bits:
            numbers = list(map(profile.number, range(len(profile.keys))))
            return Ranges(name, [(each, False) for each in numbers[1:]], numbers)
        # A number that many rows share, such as 0, gets a range of its own.
        common = np.flatnonzero(profile.counts >= _COMMON_NUMBER * profile.counts.sum()).tolist()
        edges = {(profile.number(at), is_above) for at in common for is_above in (False, True)}
        for first, last in itertools.pairwise(profile.nearest_starts(_WINDOWS)):
            if first < last or {first - 1, first}.isdisjoint(common):
                edges.add((profile.edge(first, last), False))
        return Ranges(name, sorted(edges))

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def codes(self, column: Column) -> np.ndarray:
        return self.codes_of(column.numbers(column.dtype))

    def codes_of(self, numbers: np.ndarray) -> np.ndarray:
        """A float32 is held against edges of its own type, so that its 0.7 is not below 0.7."""
        numbers = numbers if numbers.dtype == np.float32 else numbers.astype(float, copy=False)
        return (numbers >= self._starts[numbers.dtype]).sum(axis=0, dtype=np.uint8)

    @functools.cached_property
    def _starts(self) -> dict[np.dtype, np.ndarray]:
        """The least number of each range, as a column. NaN reaches none."""
        edges, is_above = np.array([(-math.inf, False), *self.edges]).T[..., None]
        with np.errstate(over="ignore"):
            typed = (edges.astype(np.float32), edges)
            return {
                e.dtype: np.where(is_above, np.nextafter(e, e.dtype.type("inf")), e) for e in typed
            }

    def range(self, first: int, last: int) -> Range:
        edges = [(-math.inf, True), *self.edges, (math.inf, False)]
        (low, is_above), (high, has_high) = edges[first - 1], edges[last]
        return Range(low, high, not is_above, has_high)

    def conditions(self) -> Iterator[Condition]:
        spans = itertools.combinations_with_replacement(range(1, self.size), 2)
        for first, last in sorted(spans, key=lambda span: span[1] - span[0]):
            covered = self.range(first, last)
            if first == last and (self.numbers or covered.low == covered.high):
                yield self._equal_to(
                    first, self.numbers[first - 1] if self.numbers else covered.low
                )
            else:
                prior = _BAND_PRIOR if first > 1 and last < self.size - 1 else 1.0
                text = covered.in_words(self.name)
                yield Condition(first, last, str(covered), text, prior, is_ordered=True)


@dataclasses.dataclass(frozen=True)
class Categories(Bins):
    """Strings or whole numbers, the most common first. All others share the last code."""

    values: Sequence[Any]
    is_paired: bool = True

    @property
    def size(self) -> int:
        return len(self.values) + 2

    @property
    def paired_size(self) -> int:
        return min(self.size, _MOST_PAIRED_CODES) * self.is_paired

    def codes(self, column: Column) -> np.ndarray:
        if not isinstance(self.values[0], bytes):
            numbers = column.numbers(column.dtype)
            return np.where(np.isnan(numbers), 0, self._codes_of(numbers))
        own, distinct = column.coded()
        return np.where(distinct == MISSING.encode(), 0, self._codes_of(distinct))[own]

    def conditions(self) -> Iterator[Condition]:
        for code, value in enumerate(self.values, 1):
            if not isinstance(value, bytes):
                yield self._equal_to(code, float(value))
            elif not (self.is_shadowed and is_number(value.decode())):
                text = value.decode()
                is_plain = text and text == text.strip() and " and " not in text
                shown = text if is_plain else f'"{text}"'
                yield Condition(code, code, text, f"{self.name} = {shown}")

    def _codes_of(self, values: np.ndarray) -> np.ndarray:
        places = pd.Index(self.values).get_indexer(values)
        return np.where(places < 0, self.size - 1, places + 1).astype(np.uint8)


def bins_for(name: str, profile: Profile, *, is_category: bool) -> Iterator[Bins]:
    """Yields none for a feature that is not searched, and two for whole numbers of many values."""
    if isinstance(profile, TextProfile):
        values = [each for each in profile.common(FEWEST_ROWS) if _can_be_shown(each)]
        if values and not profile.are_unique:
            yield Categories(name, values[:_MOST_VALUES])
    elif profile and len(profile.keys) and not profile.are_unique:
        profile, is_category = profile.in_order(), is_category and profile.are_whole
        if not is_category:
            yield Ranges.for_search(name, profile)
        is_many = len(profile.keys) > _FEW_NUMBERS
        if profile.are_whole and not profile.dropped_bits and (is_category or is_many):
            ranked = np.argsort(-profile.counts, kind="stable")[:_MOST_VALUES]
            numbers = [profile.number(at) for at in ranked if profile.counts[at] >= FEWEST_ROWS]
            if exact := [int(each) for each in numbers if abs(each) < _LARGEST_EXACT]:
                yield Categories(name, exact, is_paired=is_category)


def _can_be_shown(value: bytes) -> bool:
    text = value.decode("utf-8", "surrogateescape")
    return text.isprintable() and text != MISSING
