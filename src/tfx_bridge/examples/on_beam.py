"""Reads an `ExampleSource` in a Beam pipeline."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.transforms.window import GlobalWindows

from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.source import BLOCK_BYTES, ExampleSource

# Small enough that a small file, too, is shared among workers.
_SHUFFLED_ROWS = 16
_MOST_BLOCK_ROWS = 2048


def file_blocks(
    path: str, format: ExampleFormat, rows: int = _MOST_BLOCK_ROWS, max_bytes: int = BLOCK_BYTES
) -> Iterator[list[bytes]]:
    return ExampleSource([path], format).blocks(rows, max_bytes)


def read_blocks(
    pipeline: Any, source: ExampleSource, rows: int, max_bytes: int = BLOCK_BYTES
) -> Any:
    """Returns a collection of blocks as `ExampleSource.blocks` cuts them, spread over workers."""
    is_local = type(pipeline.runner).__name__.endswith(("FnApiRunner", "DirectRunner"))
    is_alone = is_local and pipeline.options.view_as(DirectOptions).direct_num_workers == 1
    size = rows if is_alone else min(_SHUFFLED_ROWS, rows)
    files = pipeline | "ListFiles" >> beam.Create(source.files)
    pieces = files | "Read" >> beam.FlatMap(file_blocks, source.format, size, max_bytes)
    # A compressed file cannot be split, so without a shuffle one worker would get all of it.
    # With only one worker, a shuffle would hold every record in memory, to no gain.
    if not is_alone:
        pieces |= "Spread" >> beam.Reshuffle()
    return pieces | "Join" >> beam.ParDo(_JoinPieces(rows, max_bytes))


class _JoinPieces(beam.DoFn):
    """Joins small blocks, so that many small files cost no more than one large one."""

    def __init__(self, rows: int, max_bytes: int) -> None:
        self._rows, self._max_bytes = rows, max_bytes

    def start_bundle(self) -> None:
        self._block: list[bytes] = []
        self._longest = 0

    def process(self, piece: list[bytes]) -> Iterator[list[bytes]]:
        rows, longest = len(self._block) + len(piece), max(map(len, piece))
        too_large = rows > self._rows or rows * max(longest, self._longest) > self._max_bytes
        if self._block and too_large:
            yield self._block
            self.start_bundle()
        self._block += piece
        self._longest = max(longest, self._longest)

    def finish_bundle(self) -> Iterator[Any]:
        if self._block:
            yield GlobalWindows.windowed_value(self._block)
