"""Sums by id or by name, in memory that follows the keys seen and not the keys possible."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class SparseSums:
    """`values[i]`, a row of float64 sums, belongs to `keys[i]`. A key may repeat until `compact`.

    Attributes:
        capacity: Past this many distinct keys, those with the smallest first sum are dropped.
        undercount: The most that a key's first sum can have lost by that.
    """

    keys: np.ndarray
    values: np.ndarray
    capacity: int | None = None
    undercount: float = 0.0
    pending: tuple["SparseSums", ...] = ()

    @staticmethod
    def empty(width: int, capacity: int | None = None) -> "SparseSums":
        return SparseSums(np.zeros(0, np.int64), np.zeros((0, width)), capacity)

    def __add__(self, other: "SparseSums") -> "SparseSums":
        total = dataclasses.replace(self, pending=(*self.pending, other.compact()))
        # Sorting the keys for each small addition would cost more than the model does.
        waiting = sum(len(part.keys) for part in total.pending)
        return total.compact() if waiting > len(self.keys) or len(total.pending) > 64 else total

    def __getstate__(self) -> dict:
        """What goes to another worker is as small as it can be."""
        return vars(self.compact() if self.pending else self)

    def compact(self) -> "SparseSums":
        """Returns the same sums with ascending, distinct keys."""
        parts = (self, *self.pending)
        keys, slots = _distinct(np.concatenate([part.keys for part in parts]))
        columns = np.concatenate([part.values for part in parts]).T
        values = np.stack([np.bincount(slots, column, len(keys)) for column in columns], axis=1)
        undercount = sum(part.undercount for part in parts)
        if self.capacity is not None and len(keys) > self.capacity:
            cut = np.median(values[:, 0])
            kept = values[:, 0] > cut
            keys, values, undercount = keys[kept], values[kept], undercount + float(cut)
        return SparseSums(keys, values, self.capacity, undercount)


def _distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with the inverse. Keys from a small range need no sort."""
    if not len(keys) or keys.dtype == object or keys.min() < 0 or keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_present = np.bincount(keys) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[keys]
