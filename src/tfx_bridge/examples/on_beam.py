"""Reads an `ExampleSource` in a Beam pipeline."""

import collections
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.transforms.window import GlobalWindows

from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.hashing import hashes
from tfx_bridge.examples.source import BLOCK_BYTES, Block, ExampleSource, file_pieces

# Small enough that a small file, too, is shared among workers.
_SHUFFLED_ROWS = 16
_MOST_BLOCK_ROWS = 2048
_CONTENT_KEYS = 1024


def file_blocks(path: str, format: ExampleFormat) -> Iterator[list[bytes]]:
    return ExampleSource([path], format).blocks(_MOST_BLOCK_ROWS)


def is_alone(pipeline: Any) -> bool:
    """Whether one worker, in this process or beside it, does everything."""
    is_local = type(pipeline.runner).__name__.endswith(("FnApiRunner", "DirectRunner"))
    return is_local and pipeline.options.view_as(DirectOptions).direct_num_workers == 1


def read_blocks(
    pipeline: Any,
    source: ExampleSource,
    rows: int,
    max_bytes: int = BLOCK_BYTES,
    *,
    by_content: bool = False,
) -> Any:
    """Returns a collection of `Block`s within the limits of `in_blocks`, spread over workers.

    With `by_content`, all copies of a record come in one bundle.
    """
    join = "Join" >> beam.ParDo(_JoinPieces(rows, max_bytes))
    if is_alone(pipeline):
        # A shuffle would hold every record in memory, to no gain.
        start = pipeline | "Start" >> beam.Impulse()
        return start | "Read" >> beam.FlatMap(lambda _: source.pieces(rows, max_bytes)) | join
    files = pipeline | "ListFiles" >> beam.Create(list(enumerate(source.files)))
    size = min(_SHUFFLED_ROWS, rows)
    read_rows = size * _CONTENT_KEYS if by_content else size
    format = source.format
    read = beam.FlatMapTuple(lambda at, path: file_pieces(at, path, format, read_rows, max_bytes))
    pieces = files | "Read" >> read
    # A compressed file cannot be split, so without a shuffle one worker would get all of it.
    if not by_content:
        return pieces | "Spread" >> beam.Reshuffle() | join
    return (
        pieces
        | "KeyByContent" >> beam.FlatMap(_keyed_by_content, size)
        | "Spread" >> beam.GroupByKey()
        | "DropKeys" >> beam.FlatMapTuple(lambda _, pieces: pieces)
        | join
    )


def _keyed_by_content(block: Block, rows: int) -> Iterator[tuple[int, Block]]:
    records, origins = block
    by_key = collections.defaultdict(list)
    for row, key in enumerate((hashes(np.array(records, object)) % _CONTENT_KEYS).tolist()):
        by_key[key].append(row)
    for key, members in by_key.items():
        for start in range(0, len(members), rows):
            chosen = members[start : start + rows]
            yield key, ([records[row] for row in chosen], [origins[row] for row in chosen])


class _JoinPieces(beam.DoFn):
    """Joins small blocks, so that many small files cost no more than one large one."""

    def __init__(self, rows: int, max_bytes: int) -> None:
        self._rows, self._max_bytes = rows, max_bytes

    def start_bundle(self) -> None:
        self._records: list[bytes] = []
        self._origins: list[int] = []
        self._longest = 0

    def process(self, piece: Block) -> Iterator[Block]:
        records, origins = piece
        rows, longest = len(self._records) + len(records), max(map(len, records))
        too_large = rows > self._rows or rows * max(longest, self._longest) > self._max_bytes
        if self._records and too_large:
            yield self._records, self._origins
            self.start_bundle()
        self._records += records
        self._origins += origins
        self._longest = max(longest, self._longest)

    def finish_bundle(self) -> Iterator[Any]:
        if self._records:
            yield GlobalWindows.windowed_value((self._records, self._origins))
