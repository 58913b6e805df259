"""Reads an `ExampleSource` in a Beam pipeline."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.transforms.window import GlobalWindows

from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.rows import BlockCutter, Rows
from tfx_bridge.examples.source import BLOCK_BYTES, ExampleSource
from tfx_bridge.examples.tables import BATCH_ROWS

# Small enough that a small file, too, is shared among workers.
_SHUFFLED_RECORDS = 16
_MOST_BLOCK_ROWS = 2048
_CONTENT_KEYS = 1024


def file_blocks(path: str, format: ExampleFormat) -> Iterator[list[bytes]]:
    blocks = ExampleSource([path], format).record_blocks(_MOST_BLOCK_ROWS)
    return (list(each.records) for each in blocks)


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
    by_digest: Callable[[Rows], np.ndarray] | None = None,
) -> Any:
    """Returns a collection of `Rows` within the limits of a `BlockCutter`, spread over workers.

    With `by_digest`, all rows that have one digest come in one bundle.
    """
    if is_alone(pipeline):
        # A shuffle would hold every record in memory, to no gain.
        start = pipeline | "Start" >> beam.Impulse()
        return start | "Read" >> beam.FlatMap(lambda _: source.blocks(rows, max_bytes))
    shares = pipeline | "ListShares" >> beam.Create(list(source.shares()))
    size = rows if source.table else min(_SHUFFLED_RECORDS, rows)
    read_rows = min(size * _CONTENT_KEYS, BATCH_ROWS) if by_digest else size
    reader = dataclasses.replace(source, files=())
    pieces = shares | "Read" >> beam.FlatMap(lambda s: reader.blocks_of([s], read_rows, max_bytes))
    if by_digest:
        pieces = (
            pieces
            | "KeyByContent" >> beam.FlatMap(_keyed_by_content, by_digest, size)
            | "Spread" >> beam.GroupByKey()
            | "DropKeys" >> beam.FlatMapTuple(lambda _, pieces: pieces)
        )
    elif not source.table:
        # A compressed file cannot be split, so without a shuffle one worker would get all of it.
        pieces |= "Spread" >> beam.Reshuffle()
    return pieces | "Join" >> beam.ParDo(_JoinPieces(rows, max_bytes))


def _keyed_by_content(
    rows: Rows, digests: Callable[[Rows], np.ndarray], size: int
) -> Iterator[tuple[int, Any]]:
    keys = (digests(rows) % _CONTENT_KEYS).astype(np.int16)
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))):
        for start in range(0, len(members), size):
            yield int(keys[members[0]]), rows[members[start : start + size]]


class _JoinPieces(beam.DoFn):
    """Joins small blocks, so that many small files cost no more than one large one."""

    def __init__(self, rows: int, max_bytes: int) -> None:
        self._limits = rows, max_bytes

    def start_bundle(self) -> None:
        self._cutter = BlockCutter(*self._limits)

    def process(self, piece: Any) -> Iterator[Any]:
        return self._cutter.add(piece)

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._cutter.flush())
