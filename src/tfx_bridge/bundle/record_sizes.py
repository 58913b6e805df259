"""A histogram of the sizes of all of a split's records, by which readers bound their memory."""

import collections
from collections.abc import Iterable

from tfx_bridge.proto import bundle_pb2

_SIGNIFICANT_BITS = 3
# What a string costs in a tensor of its own, beyond its bytes.
_OVERHEAD_BYTES = 128


class RecordSizes:
    """Each size is rounded up, by less than a quarter."""

    def __init__(self) -> None:
        self._rows: collections.Counter[int] = collections.Counter()

    @staticmethod
    def of(stored: Iterable[bundle_pb2.RecordSize], records: Iterable[bytes]) -> "RecordSizes":
        """Reads the `records` only for a bundle that is too old to have their sizes."""
        sizes = RecordSizes()
        sizes.merge(stored)
        if not sizes.largest:
            sizes.add(map(len, records))
        return sizes

    def add(self, sizes: Iterable[int]) -> None:
        for size, rows in collections.Counter(sizes).items():
            step = 1 << max(0, size.bit_length() - _SIGNIFICANT_BITS)
            self._rows[-(-size // step) * step] += rows

    def merge(self, stored: Iterable[bundle_pb2.RecordSize]) -> None:
        for each in stored:
            self._rows[each.size_bytes] += each.num_examples

    def to_protos(self) -> list[bundle_pb2.RecordSize]:
        pairs = sorted(self._rows.items())
        return [bundle_pb2.RecordSize(size_bytes=size, num_examples=rows) for size, rows in pairs]

    @property
    def largest(self) -> int:
        return max(self._rows, default=0)

    @property
    def total_bytes(self) -> int:
        return sum((size + _OVERHEAD_BYTES) * rows for size, rows in self._rows.items())

    def rows_within(self, max_bytes: int, most: int) -> int:
        """Returns how many records fit in `max_bytes`, whichever they are, and at most `most`.

        The largest is free: any reader must hold it, and it should not crowd out all the others.
        """
        held, free = 0, 1
        for size, rows in sorted(self._rows.items(), reverse=True):
            fitting = min(rows - free, max_bytes // (size + _OVERHEAD_BYTES))
            held += fitting + free
            if fitting + free < rows:
                break
            max_bytes, free = max_bytes - fitting * (size + _OVERHEAD_BYTES), 0
        return max(1, min(most, held))
