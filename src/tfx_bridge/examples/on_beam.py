"""Reads an `ExampleSource` in a Beam pipeline."""

import itertools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions

from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.source import ExampleSource

# Small enough that a small file, too, is shared among workers.
_SHUFFLED_ROWS = 16
_BLOCK_BYTES = 8 << 20
_MOST_BLOCK_ROWS = 2048


def file_blocks(path: str, format: ExampleFormat, rows: int | None = None) -> Iterator[list[bytes]]:
    """Yields one file's records in blocks of `rows`, or by default of a few MiB."""
    source = ExampleSource([path], format)
    return source.blocks(rows or source.rows_within(_BLOCK_BYTES, _MOST_BLOCK_ROWS))


def read_blocks(pipeline: Any, source: ExampleSource, rows: int) -> Any:
    """Returns a collection of blocks of at most `rows` records, spread over the workers."""
    files = pipeline | "ListFiles" >> beam.Create(source.files)
    blocks = files | "Read" >> beam.FlatMap(file_blocks, source.format, rows)
    is_local = type(pipeline.runner).__name__.endswith(("FnApiRunner", "DirectRunner"))
    if is_local and pipeline.options.view_as(DirectOptions).direct_num_workers == 1:
        return blocks  # A local shuffle would hold every record in memory, to no gain.
    # A compressed file cannot be split, so without a shuffle one worker would get all of it.
    size = min(_SHUFFLED_ROWS, rows)
    return (
        blocks
        | "Cut" >> beam.FlatMap(lambda b: [b[at : at + size] for at in range(0, len(b), size)])
        | "Spread" >> beam.Reshuffle()
        | "Gather" >> beam.BatchElements(rows // size, rows // size)
        | "Join" >> beam.Map(lambda pieces: list(itertools.chain.from_iterable(pieces)))
    )
