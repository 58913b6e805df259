"""`ExampleSource`: files of examples, as blocks of records or as a `tf.data.Dataset`."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import tensorflow as tf

from tfx_bridge import storage
from tfx_bridge.errors import BridgeError
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.parquet import MAGIC, Parquet
from tfx_bridge.examples.sequence_example import TFSequenceExample
from tfx_bridge.examples.tf_example import TFExample

FORMATS: dict[str, ExampleFormat] = {
    each.payload_format: each for each in [TFExample(), TFSequenceExample(), Parquet()]
}

BLOCK_BYTES = 8 << 20
_PLACES_A_FILE = 2**40

# Records, and the *origin* of each: one number for its file and its place there, rising with both.
Block = tuple[list[bytes], list[int]]


@dataclasses.dataclass(frozen=True)
class ExampleSource:
    files: Sequence[str]
    format: ExampleFormat = FORMATS[TFExample.payload_format]
    compressions: Sequence[str] = ()  # Of each file, if they are known.

    @staticmethod
    def of(files: Sequence[str]) -> "ExampleSource":
        """Goes by the first file's own mark, since Transform's output does not name its format."""
        first = next((path for path in files if storage.size(path)), None)
        is_parquet = first and storage.read(first, len(MAGIC)) == MAGIC
        return ExampleSource(
            files, FORMATS[(Parquet if is_parquet else TFSequenceExample).payload_format]
        )

    def records(self) -> Iterator[bytes]:
        """Yields all records in order."""
        for path in self.files:
            if not storage.exists(path):
                raise BridgeError(f"The examples in {path} are gone. Run their producer again.")
            yield from self.format.read(path)

    def blocks(self, rows: int, max_bytes: int = BLOCK_BYTES) -> Iterator[list[bytes]]:
        return in_blocks(self.records(), rows, max_bytes)

    def pieces(self, rows: int, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """Like `blocks`, but with origins, and each from one file."""
        for index, path in enumerate(self.files):
            yield from file_pieces(index, path, self.format, rows, max_bytes)

    def file_and_place(self, origin: int) -> tuple[str, int]:
        index, place = divmod(origin, _PLACES_A_FILE)
        return self.files[index], place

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
        return sum(1 for _ in itertools.islice(self.records(), limit))


def file_pieces(
    index: int, path: str, format: ExampleFormat, rows: int, max_bytes: int
) -> Iterator[Block]:
    """`index` is the file's place among those of its source."""
    origins = itertools.count(index * _PLACES_A_FILE)
    for records in ExampleSource([path], format).blocks(rows, max_bytes):
        yield records, list(itertools.islice(origins, len(records)))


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
