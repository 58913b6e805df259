"""`ExampleSource`: files of examples, as blocks of `Rows` or as a `tf.data.Dataset`."""

import dataclasses
import itertools
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.parquet import MAGIC, Parquet
from tfx_bridge.examples.rows import BlockCutter, Records, Rows
from tfx_bridge.examples.sequence_example import TFSequenceExample
from tfx_bridge.examples.tables import Part, TableFormat
from tfx_bridge.examples.tf_example import TFExample

FORMATS: dict[str, ExampleFormat] = {
    each.payload_format: each for each in [TFExample(), TFSequenceExample(), Parquet()]
}
BLOCK_BYTES = 8 << 20
_PLACES_A_FILE = 2**40
_SAMPLED_RECORDS, _CHECKSUM_BYTES = 256, 4

# What one reader takes: a file's index and its path, and a part of it, or None for all.
Share = tuple[int, str, Part | None]


@dataclasses.dataclass(frozen=True)
class ExampleSource:
    files: Sequence[str]
    format: ExampleFormat = FORMATS[TFExample.payload_format]
    compressions: Sequence[str] = ()  # Of each file, if they are known.
    columns: Collection[str] | None = None  # The features to read of a table. None is all.
    as_records: bool = False  # A table's rows are wanted as Examples.

    @staticmethod
    def of(files: Sequence[str]) -> "ExampleSource":
        """Goes by the first file's own mark, since Transform's output does not name its format."""
        first = next((path for path in files if storage.size(path)), None)
        if first and storage.read(first, len(MAGIC)) == MAGIC:
            return ExampleSource(files, Parquet.of(files))
        return ExampleSource(files, FORMATS[TFSequenceExample.payload_format])

    @property
    def table(self) -> TableFormat | None:
        """The format, if rows stay in its columns."""
        format = self.format
        if not isinstance(format, TableFormat) or self.as_records or format.schema:
            return None
        return format

    def narrowed(self, columns: Collection[str] | None) -> "ExampleSource":
        return dataclasses.replace(self, columns=columns)

    def records(self) -> Iterator[bytes]:
        """Yields all records in order."""
        for path in self.files:
            yield from itertools.chain.from_iterable(self.format.read(self._found(path)))

    def blocks(self, most_rows: int, max_bytes: int = BLOCK_BYTES) -> Iterator[Rows]:
        """Yields all rows in order, within the limits of a `BlockCutter`."""
        return self.blocks_of(self.shares(), most_rows, max_bytes)

    def record_blocks(self, most_rows: int) -> Iterator[Records]:
        """Likewise, with a table's rows as Examples."""
        blocks = dataclasses.replace(self, as_records=True).blocks(most_rows)
        return (each for each in blocks if isinstance(each, Records))

    def shares(self) -> Iterator[Share]:
        for index, path in enumerate(self.files):
            parts = self.table.parts(self._found(path)) if self.table else [None]
            yield from ((index, path, part) for part in parts)

    def sized_shares(self) -> list[tuple[Share, int]]:
        """Returns each share with its rows. Those of a file of records are an estimate."""
        if isinstance(format := self.format, TableFormat):
            parts = ((s, [s[2]] if s[2] else format.parts(s[1])) for s in self.shares())
            return [(share, sum(part.size for part in own)) for share, own in parts]
        if (first := next(self.record_blocks(_SAMPLED_RECORDS), None)) is None:
            return [(share, 0) for share in self.shares()]
        sample = b"".join(first.records)
        is_compressed = format.compression(self.file_and_place(first.origins[0])[0])
        size = len(zlib.compress(sample)) if is_compressed else len(sample)
        row_bytes = size / len(first) + _CHECKSUM_BYTES
        return [(s, round((storage.size(s[1]) or 0) / row_bytes)) for s in self.shares()]

    def blocks_of(self, shares: Iterable[Share], most_rows: int, max_bytes: int) -> Iterator[Rows]:
        cutter = BlockCutter(most_rows, max_bytes)
        for rows in (rows for share in shares for rows in self._read(*share)):
            yield from cutter.add(rows)
        yield from cutter.flush()

    def file_and_place(self, origin: int) -> tuple[str, int]:
        index, place = divmod(origin, _PLACES_A_FILE)
        return self.files[index], place

    def rows_by_file(self, origins: np.ndarray) -> dict[str, int]:
        indices, counts = np.unique(origins // _PLACES_A_FILE, return_counts=True)
        return {self.files[index]: int(n) for index, n in zip(indices, counts, strict=True)}

    def rows_at(self, origins: Collection[int]) -> Iterator[Rows]:
        """Yields the rows with these origins. Of a table, it reads only the parts with some."""
        wanted = np.array(sorted(origins), np.int64)
        for index, path, part in self.shares():
            first = index * _PLACES_A_FILE + (part.first if part else 0)
            last = first + (part.size if part else _PLACES_A_FILE)
            if np.diff(np.searchsorted(wanted, [first, last])).any():
                for rows in self._read(index, path, part):
                    yield rows[np.flatnonzero(np.isin(rows.origins, wanted))]

    def dataset(self, shuffle: bool, seed: int | None, files_at_once: int = 1) -> tf.data.Dataset:
        """Returns all records. `shuffle` takes the files in a new order on each pass."""
        compressions = list(self.compressions or map(self.format.compression, self.files))
        files = tf.data.Dataset.from_tensor_slices((list(self.files), compressions))
        files = files.shuffle(len(self.files), seed) if shuffle else files
        read = tf.autograph.experimental.do_not_convert(self.format.records)
        # One file at a time is read in step, since reading ahead opens several more.
        threads = files_at_once if files_at_once > 1 else None
        return files.interleave(read, files_at_once, 1, threads, True if threads else None)

    def count_rows(self, limit: int) -> int:
        """Counts rows, and stops once there are `limit`."""
        if not self.table:
            return sum(1 for _ in itertools.islice(self.records(), limit))
        count = 0
        for *_, part in self.shares():
            if (count := count + (part.size if part else 0)) >= limit:
                return limit
        return count

    def _read(self, index: int, path: str, part: Part | None) -> Iterator[Rows]:
        first = index * _PLACES_A_FILE
        if self.table and part:
            yield from self.table.rows(path, part, self.columns, first)
            return
        for records in self.format.read(self._found(path)):
            yield Records(self.format, records, first + np.arange(len(records)))
            first += len(records)

    def _found(self, path: str) -> str:
        if not self.format.exists(path):
            raise BridgeError(f"The examples in {path} are gone. Run their producer again.")
        return path
