"""Divides the reading of an `ExampleSource` among Beam's workers."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions

from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.rows import Rows
from tfx_bridge.examples.source import ExampleSource, Share

_MOST_BLOCK_ROWS = 2048
_WORKER_OPTIONS = ("direct_num_workers", "parallelism", "num_workers", "max_num_workers")
_WORKERS_IF_UNKNOWN = 64
# With several tasks each, workers end at about the same time.
_TASKS_A_WORKER = 8
_FEWEST_TASK_ROWS, _MOST_TASK_ROWS = 16, 2**20

# What one worker takes at a time: some shares to read, or a block that has been read.
Task = list[Share] | Rows


def file_blocks(path: str, format: ExampleFormat) -> Iterator[list[bytes]]:
    blocks = ExampleSource([path], format).record_blocks(_MOST_BLOCK_ROWS)
    return (list(each.records) for each in blocks)


def is_alone(pipeline: Any) -> bool:
    """Whether one worker, in this process or beside it, does everything."""
    is_local = type(pipeline.runner).__name__.endswith(("FnApiRunner", "DirectRunner"))
    return is_local and pipeline.options.view_as(DirectOptions).direct_num_workers == 1


@dataclasses.dataclass(frozen=True)
class Reader:
    """Its blocks are within the limits of a `BlockCutter`. `source` need not list its files."""

    source: ExampleSource
    block_rows: int
    max_bytes: int

    def blocks(self, task: Task) -> Iterator[Rows]:
        if isinstance(task, Rows):
            return iter([task])
        return self.source.blocks_of(task, self.block_rows, self.max_bytes)


@dataclasses.dataclass(frozen=True)
class Division:
    """`rows` is an estimate. With `are_few`, the files cannot keep all the workers busy."""

    reader: Reader
    shares: list[list[Share]]
    rows: int
    are_few: bool

    @staticmethod
    def of(pipeline: Any, source: ExampleSource, block_rows: int, max_bytes: int) -> "Division":
        sized, workers = source.sized_shares(), _workers(pipeline)
        rows = sum(size for _, size in sized)
        task_rows = max(rows // (_TASKS_A_WORKER * workers), _FEWEST_TASK_ROWS)
        shares, held = list[list[Share]](), 0
        for share, size in sized:
            # Small files are read together, since each block has a fixed cost.
            if not shares or (held := held + size) > min(task_rows, _MOST_TASK_ROWS):
                shares.append([])
                held = size
            shares[-1].append(share)
        # A compressed file has one reader. A table is divided by its row groups.
        is_uneven = any(size * workers > 2 * rows for _, size in sized)
        are_few = not source.table and (len(sized) < workers or is_uneven)
        block_rows = min(block_rows, task_rows) if are_few else block_rows
        reader = Reader(dataclasses.replace(source, files=()), block_rows, max_bytes)
        return Division(reader, shares, rows, are_few)

    @property
    def task_count(self) -> int:
        return 1 + self.rows // self.reader.block_rows if self.are_few else len(self.shares)

    def tasks(self, pipeline: Any) -> Any:
        """With `are_few` they are blocks, which are shared out only by the next shuffle."""
        shares = pipeline | "ListShares" >> beam.Create(self.shares).with_output_types(Any)
        reader = self.reader
        return (
            shares | "Read" >> beam.FlatMap(lambda s: reader.blocks(s)) if self.are_few else shares
        )


def _workers(pipeline: Any) -> int:
    if is_alone(pipeline):
        return 1
    options = pipeline.options.get_all_options(drop_default=True)
    named = [int(options.get(name) or 0) for name in _WORKER_OPTIONS]
    return max(named) if max(named) > 0 else _WORKERS_IF_UNKNOWN
