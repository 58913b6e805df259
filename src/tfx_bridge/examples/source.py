"""`ExampleSource`: files of examples, as blocks of records or as a `tf.data.Dataset`."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.tf_example import TFExample

FORMATS: dict[str, ExampleFormat] = {each.payload_format: each for each in [TFExample()]}

BLOCK_BYTES = 8 << 20

_SAMPLE_ROWS = 1000
_SAMPLE_BYTES = 2**24
_ROWS_MEASURED = 16


class StoredFeature(NamedTuple):
    """A feature seen in a sample. `length` is None unless every row has the same one."""

    dtype: str
    length: int | None


@dataclasses.dataclass(frozen=True)
class ExampleSource:
    files: Sequence[str]
    format: ExampleFormat = FORMATS[TFExample.payload_format]

    def records(self) -> Iterator[bytes]:
        """Yields all records in order."""
        for path in self.files:
            if not storage.exists(path):
                raise BridgeError(f"The examples in {path} are gone. Run their producer again.")
            yield from self.format.read(path)

    def blocks(self, rows: int, max_bytes: int = BLOCK_BYTES) -> Iterator[list[bytes]]:
        return in_blocks(self.records(), rows, max_bytes)

    def dataset(self, shuffle: bool, seed: int | None, files_at_once: int = 1) -> tf.data.Dataset:
        """Returns all records. `shuffle` takes the files in a new order on each pass."""
        compressions = list(map(self.format.compression, self.files))
        files = tf.data.Dataset.from_tensor_slices((list(self.files), compressions))
        files = files.shuffle(len(self.files), seed) if shuffle else files
        read = tf.autograph.experimental.do_not_convert(self.format.records)
        return files.interleave(read, files_at_once, num_parallel_calls=tf.data.AUTOTUNE)

    def rows_within(self, max_bytes: int, most: int) -> int:
        """Returns how many records as large as the first ones fit in `max_bytes`."""
        row_bytes = 1 + max(map(len, next(self.blocks(_ROWS_MEASURED), [b""])))
        return max(1, min(most, max_bytes // row_bytes))

    def count_rows(self, limit: int) -> int:
        """Counts rows, and stops once there are `limit`."""
        records = itertools.chain.from_iterable(self.blocks(min(limit, 256)))
        return sum(1 for _ in itertools.islice(records, limit))

    def sample(self) -> list[bytes]:
        """Returns the first records."""
        records: list[bytes] = []
        for block in self.blocks(50):
            records += block
            if len(records) >= _SAMPLE_ROWS or sum(map(len, records)) >= _SAMPLE_BYTES:
                break
        return records

    def stored_features(self, records: Sequence[bytes]) -> dict[str, StoredFeature]:
        dtypes: dict[str, str] = {}
        lengths: dict[str, list[int]] = {}
        for record in records:
            for name, (dtype, values) in self.format.row(record).items():
                if dtype:
                    dtypes[name] = dtype
                    lengths.setdefault(name, []).append(len(values))
        return {
            name: StoredFeature(dtypes[name], seen[0] if seen == seen[:1] * len(records) else None)
            for name, seen in lengths.items()
        }


def in_blocks(records: Iterable[bytes], rows: int, max_bytes: int) -> Iterator[list[bytes]]:
    """Cuts records into blocks that fit `max_bytes` even when padded to their longest record."""
    block: list[bytes] = []
    longest = 0
    for record in records:
        if len(record) > longest:
            longest = len(record)
        if block and (len(block) == rows or (len(block) + 1) * longest > max_bytes):
            yield block
            block, longest = [], len(record)
        block.append(record)
    if block:
        yield block
