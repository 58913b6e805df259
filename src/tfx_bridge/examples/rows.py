"""`Rows`: some examples, as records or as columns, and cutting them into blocks."""

import abc
import collections
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfx_bridge.examples.example_format import ExampleFormat, FeatureValues, StepValues, TypedName
from tfx_bridge.examples.hashing import hashes


class Lengths(NamedTuple):
    """One feature in some rows: its types, and how many rows have each number of values."""

    dtypes: set[str]
    rows_by_length: collections.Counter[int]
    is_in_steps: bool = False


class Rows(abc.ABC):
    """`origins` has one number for each row's file and its place there, rising with both.

    It is empty where TFMA's extractors have lost them.
    """

    origins: np.ndarray

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, chosen: slice | np.ndarray) -> "Rows": ...

    @abc.abstractmethod
    def joined(self, others: Sequence[Any]) -> "Rows":
        """Returns these rows and then the others, which `can_join` them."""

    def can_join(self, other: Any) -> bool:
        return True

    @property
    @abc.abstractmethod
    def sizes(self) -> np.ndarray:
        """The bytes of each row."""

    @abc.abstractmethod
    def digests(self, columns: Collection[str] | None = None) -> np.ndarray:
        """Returns a uint64 for each row, by its content: of a table, that of any `columns`."""

    @abc.abstractmethod
    def parse(self, specs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns tensors, given `tf.io` feature specs."""

    @abc.abstractmethod
    def serialized(self, parsed: Collection[TypedName] = ()) -> tf.Tensor:
        """Returns records. `parsed` are the features that their reader takes, if that is known."""

    @abc.abstractmethod
    def lengths(self, names: Collection[str] | None) -> dict[str, Lengths]:
        """Describes all features, or those of `names` that some row has."""


@dataclasses.dataclass(frozen=True)
class Records(Rows):
    format: ExampleFormat
    records: Sequence[bytes]
    origins: np.ndarray

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Records":
        origins = self.origins[chosen] if len(self.origins) else self.origins
        if isinstance(chosen, slice):
            return Records(self.format, self.records[chosen], origins)
        return Records(self.format, [self.records[row] for row in chosen], origins)

    def joined(self, others: Sequence["Records"]) -> "Records":
        records = list(self.records)
        for each in others:
            records += each.records
        return Records(self.format, records, np.concatenate([r.origins for r in (self, *others)]))

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return np.fromiter(map(len, self.records), int, len(self))

    def digests(self, columns: Collection[str] | None = None) -> np.ndarray:
        return hashes(np.array(self.records, object))

    def parse(self, specs: Mapping[str, Any]) -> dict[str, Any]:
        return self.format.parse(self._tensor, specs)

    def serialized(self, parsed: Collection[TypedName] = ()) -> tf.Tensor:
        return self._tensor

    def lengths(self, names: Collection[str] | None) -> dict[str, Lengths]:
        by_name: dict[str, list[FeatureValues]] = collections.defaultdict(list)
        for record in self.records:
            for name, feature in self.format.row(record, names).items():
                if feature.dtype:
                    by_name[name].append(feature)
        return {
            name: Lengths(
                {str(each.dtype) for each in found},
                collections.Counter(len(each.values) for each in found),
                any(isinstance(each, StepValues) for each in found),
            )
            for name, found in by_name.items()
        }

    @functools.cached_property
    def _tensor(self) -> tf.Tensor:
        return tf.constant(self.records, tf.string)


class BlockCutter:
    """Cuts and joins rows into blocks that fit `max_bytes` even when padded to their longest."""

    def __init__(self, most_rows: int, max_bytes: int) -> None:
        self._most_rows, self._max_bytes = most_rows, max_bytes
        self._held: list[Rows] = []
        self._count = self._longest = 0

    def add(self, rows: Rows) -> Iterator[Rows]:
        """Yields the blocks that are full."""
        if self._held and not self._held[0].can_join(rows):
            yield from self.flush()
        start = 0
        while start < len(rows):
            sizes = rows.sizes[start : start + self._most_rows - self._count]
            if fitting := self._fitting(sizes):
                self._held.append(rows if fitting == len(rows) else rows[start : start + fitting])
                self._count += fitting
                self._longest = max(self._longest, int(sizes[:fitting].max()))
                start += fitting
            if start < len(rows) or self._count == self._most_rows:
                yield from self.flush()

    def flush(self) -> Iterator[Rows]:
        held, self._held, self._count, self._longest = self._held, [], 0, 0
        if held:
            yield held[0].joined(held[1:]) if len(held) > 1 else held[0]

    def _fitting(self, sizes: np.ndarray) -> int:
        """How many more rows the block can take. An empty one takes a row of any size."""
        if (self._count + len(sizes)) * max(self._longest, sizes.max()) <= self._max_bytes:
            return len(sizes)
        longest = np.maximum(self._longest, np.maximum.accumulate(sizes))
        padded = longest * (self._count + np.arange(1, len(sizes) + 1))
        return max(int(np.count_nonzero(padded <= self._max_bytes)), int(not self._count))
