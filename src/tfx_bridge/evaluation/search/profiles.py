"""`Profile`: how often one feature has each value. It is bounded, and merges in any order."""

import dataclasses
import math
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tfx_bridge.examples.hashing import hashes

_MAGNITUDE, _LARGEST = np.int64(2**63 - 1), 2**63 - 2**40
_MOST_TEXTS, _LONGEST_TEXT = 2**15, 100
_SAMPLED_VALUES = 2048


@dataclasses.dataclass(frozen=True)
class NumberProfile:
    """Finite numbers, counted by the leading bits of a key that keeps their order.

    With more than `most` distinct keys, as few more bits are dropped as must be. The keys are in
    any order until `in_order` is called, since hashing them is much faster than sorting.

    Attributes:
        sample: The lowest hashes of whole numbers, with their counts. It is None after a fraction.
        is_narrow: Whether all were float32.
    """

    keys: np.ndarray
    counts: np.ndarray
    sample: tuple[np.ndarray, np.ndarray] | None
    is_narrow: bool
    most: int
    dropped_bits: int = 0

    @staticmethod
    def of(numbers: np.ndarray, most: int, earlier: "Profile" = None) -> "NumberProfile":
        """`earlier` is one that it will be added to. It spares sorting keys that would go."""
        is_finite = np.isfinite(numbers)
        finite = numbers if is_finite.all() else numbers[is_finite]
        sample = None
        if numbers.dtype.kind != "f" or all((e == np.rint(e)).all() for e in (finite[:9], finite)):
            whole, counts = _counted(finite.clip(-_LARGEST, _LARGEST).astype(int))
            sample = _lowest(hashes(whole), counts)
        # Adding 0 makes -0.0 the same key as 0.0.
        keys = _sortable((finite.astype(float, copy=False) + 0.0).view(int))
        bits = earlier.dropped_bits if isinstance(earlier, NumberProfile) else 0
        is_narrow = numbers.dtype == np.float32
        return NumberProfile(*_counted(keys >> bits), sample, is_narrow, most, bits)._bounded()

    def __add__(self, other: "NumberProfile") -> "NumberProfile":
        bits = max(self.dropped_bits, other.dropped_bits)
        pair = [(each.keys >> bits - each.dropped_bits, each.counts) for each in (self, other)]
        sample = self.sample and other.sample and _lowest(*_joined(self.sample, other.sample))
        is_narrow = self.is_narrow and other.is_narrow
        return NumberProfile(*_joined(*pair), sample, is_narrow, self.most, bits)._bounded()

    def in_order(self) -> "NumberProfile":
        order = np.argsort(self.keys)
        return dataclasses.replace(self, keys=self.keys[order], counts=self.counts[order])

    @property
    def are_whole(self) -> bool:
        return self.sample is not None

    @property
    def are_unique(self) -> bool:
        """Whether they are whole, and next to none occurs twice."""
        return self.sample is not None and bool((self.sample[1] > 1).mean() < 0.002)

    def number(self, at: int) -> float:
        """The number of one key. If bits were dropped, it is the roundest that has that key."""
        low = self._lowest_of(self.keys[at])
        if not self.dropped_bits:
            return low
        return roundest(
            math.nextafter(low, -sys.float_info.max), self._lowest_of(self.keys[at] + 1)
        )

    def edge(self, first: int, last: int) -> float:
        """The roundest number at which one of the keys from `first` to `last` starts a range."""
        return roundest(self._lowest_of(self.keys[first - 1]), self._lowest_of(self.keys[last]))

    def nearest_starts(self, shares: np.ndarray) -> np.ndarray:
        """For each share, the key with most nearly that share below it, but never the first."""
        below = self.counts.cumsum()[:-1]
        return 1 + np.searchsorted((below[:-1] + below[1:]) / 2, shares * self.counts.sum())

    def _lowest_of(self, key: np.int64) -> float:
        """A float32 is taken as people write it: 0.7, and not 0.699999988."""
        number = _sortable(np.array([key << self.dropped_bits])).view(float)[0]
        kind: Any = np.float32 if self.is_narrow else np.float64
        return float(str(kind(number.clip(np.finfo(kind).min, np.finfo(kind).max))))

    def _bounded(self) -> "NumberProfile":
        if len(self.keys) <= self.most:
            return self
        # Two neighbours become one key once all the bits in which they differ are dropped.
        ordered = np.sort(self.keys)
        differing = (ordered[1:] ^ ordered[:-1]).view(np.uint64)
        more = int(np.partition(differing, -self.most)[-self.most]).bit_length()
        keys, counts = _counted(self.keys >> more, self.counts)
        return dataclasses.replace(
            self, keys=keys, counts=counts, dropped_bits=self.dropped_bits + more
        )


@dataclasses.dataclass(frozen=True)
class TextProfile:
    """`table` has the columns `values` and `counts`. Longer strings are only counted."""

    table: pa.Table
    long: int

    @staticmethod
    def of(distinct: np.ndarray, counts: np.ndarray) -> "TextProfile | None":
        values = pa.array(distinct, pa.large_binary())
        is_short = np.asarray(compute.binary_length(values)) <= _LONGEST_TEXT
        table = pa.table({"values": values, "counts": counts}).filter(is_short & (counts > 0))
        return TextProfile(table, int(counts[~is_short].sum()))._bounded()

    def __add__(self, other: "TextProfile") -> "TextProfile | None":
        groups = pa.concat_tables([self.table, other.table]).group_by("values")
        sums = groups.aggregate([("counts", "sum")])
        table = pa.table({"values": sums["values"], "counts": sums["counts_sum"]})
        return TextProfile(table, self.long + other.long)._bounded()

    @property
    def are_unique(self) -> bool:
        """Whether most rows have a string of their own, apart from a default such as "none"."""
        counts = np.sort(np.asarray(self.table["counts"]))
        own = self.long + np.count_nonzero(counts == 1)
        return bool(own >= 30 and 2 * own > self.long + counts[:-1].sum())

    def common(self, fewest_rows: int) -> Iterator[bytes]:
        """Yields the most common first."""
        table = self.table.filter(compute.greater_equal(self.table["counts"], fewest_rows))
        ranked = table.sort_by([("counts", "descending"), ("values", "ascending")])
        yield from ranked["values"].to_pylist()

    def _bounded(self) -> "TextProfile | None":
        return self if len(self.table) <= _MOST_TEXTS else None


# None is a feature that cannot be binned: a list, text with too many values, or of both kinds.
Profile = NumberProfile | TextProfile | None


def merged(first: Profile, second: Profile) -> Profile:
    if first is None or type(first) is not type(second):
        return None
    return first + second  # type: ignore[operator]


def roundest(low: float, high: float) -> float:
    """Returns the number with the fewest digits that is above `low`, and at most `high`."""
    if low < 0 <= high or low >= high:
        return 0.0 if low < 0 <= high else high
    start, end = Decimal(repr(low)), Decimal(repr(high))
    step = Decimal(1).scaleb(max(start.adjusted(), end.adjusted()))
    while True:
        for each in (step, step / 2):
            if (first := math.floor(start / each) + 1) <= (last := math.floor(end / each)):
                return float((first + last) // 2 * each)
        step /= 10


def _sortable(bits: np.ndarray) -> np.ndarray:
    """Makes doubles' bits into integers that sort as the doubles do, and back again."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _counted(keys: np.ndarray, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    slots, distinct = pd.factorize(keys)
    return distinct, np.bincount(slots, counts, len(distinct)).astype(int)


def _joined(*counted: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return _counted(*map(np.concatenate, zip(*counted, strict=True)))


def _lowest(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(keys) <= _SAMPLED_VALUES:
        return keys, counts
    kept = np.argpartition(keys, _SAMPLED_VALUES)[:_SAMPLED_VALUES]
    return keys[kept], counts[kept]
