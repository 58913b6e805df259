"""The Bridge's one pass over the examples: counts and statistics for each split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_data_validation as tfdv

from tfx_bridge import storage
from tfx_bridge.bundle import example_checks
from tfx_bridge.bundle.counting import LabelCounter, LabelTally
from tfx_bridge.bundle.record_sizes import RecordSizes
from tfx_bridge.bundle.sources import Sources
from tfx_bridge.compat.schemas import feature_specs
from tfx_bridge.errors import BridgeError, tensorflow_message
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.fan_in import merged
from tfx_bridge.labels import LabelTransform
from tfx_bridge.proto import bundle_pb2

_SUMMARY = "summary"
_BLOCK_ROWS = 2048
# Small files are read together, since each block has a fixed cost in TensorFlow and in TFDV.
_TASK_BYTES = 1 << 20

# A file's path and its `ExampleShard`. Beam cannot pickle every protobuf version's classes.
_Shard = tuple[str, bytes]


@beam.ptransform_fn
def scan_split(
    pipeline: Any,
    shards: Mapping[str, bundle_pb2.ExampleShard],
    reader: "ShardReader",
    statistics_path: str,
    summary_path: str,
) -> Any:
    """Reads each of a split's shards once; writes its statistics and its `SplitSummary`."""
    tasks = _tasks(shards)
    read = (
        pipeline
        | "Shards" >> beam.Create(tasks)
        | "Read" >> beam.ParDo(reader).with_outputs(_SUMMARY, main="batches")
    )
    # Exact top values would hold every distinct string; Transform sketches them too.
    options = tfdv.StatsOptions(experimental_use_sketch_based_topk_uniques=True)
    _ = (
        read.batches
        | "Statistics" >> tfdv.GenerateStatistics(options)
        | "Serialize" >> beam.Map(lambda statistics: statistics.SerializeToString())
        | "WriteStatistics" >> beam.Map(lambda content: storage.write(statistics_path, content))
    )
    return (
        read[_SUMMARY]
        | "MergeSummaries" >> merged(_merge_summaries, len(tasks))
        | "WriteSummary" >> beam.Map(lambda content: storage.write(summary_path, content))
    )


class ShardReader(beam.DoFn):
    """Some shards -> their rows as Arrow batches, and their own `SplitSummary`."""

    def __init__(self, sources: Sources, labels: Sequence[LabelTransform], schema: Any) -> None:
        self._sources, self._labels = sources, labels
        self._specs, self._types = feature_specs(schema), example_checks.stored_types(schema)

    def setup(self) -> None:
        self._counter = LabelCounter(self._labels, self._specs, self._sources.format)

    def process(self, task: list[_Shard]) -> Iterator[Any]:
        shards = {path: bundle_pb2.ExampleShard.FromString(shard) for path, shard in task}
        tallies, sizes = [LabelTally() for _ in self._labels], RecordSizes()
        for records in self._blocks(shards):
            batch = example_checks.decode(self._sources, records, self._types)
            try:
                counted = self._counter.count(records)
            except tf.errors.InvalidArgumentError as error:
                where = task[0][0] + (" or a file after it" if len(task) > 1 else "")
                problem = tensorflow_message(error).removeprefix("assertion failed: ")
                raise BridgeError(f"Cannot read the labels in {where}: {problem}") from error
            tallies = list(map(LabelTally.plus, tallies, counted))
            sizes.add(map(len, records))
            yield batch
        yield beam.pvalue.TaggedOutput(_SUMMARY, _summary(shards.values(), tallies, sizes))

    def _blocks(self, shards: Mapping[str, bundle_pb2.ExampleShard]) -> Iterator[Sequence[bytes]]:
        source = ExampleSource(list(shards), self._sources.format)
        for block in source.record_blocks(_BLOCK_ROWS):
            for path, rows in source.rows_by_file(block.origins).items():
                shards[path].num_examples += rows
            yield block.records
        for path, shard in shards.items():
            shard.compression = source.format.compression(path)


def _tasks(shards: Mapping[str, bundle_pb2.ExampleShard]) -> list[list[_Shard]]:
    tasks: list[list[_Shard]] = []
    held = 0
    for path, shard in shards.items():
        held += shard.size_bytes
        if not tasks or held > _TASK_BYTES:
            tasks.append([])
            held = shard.size_bytes
        tasks[-1].append((path, shard.SerializeToString()))
    return tasks or [[]]


def _merge_summaries(*summaries: bytes) -> bytes:
    shards: list[bundle_pb2.ExampleShard] = []
    tallies: dict[int, LabelTally] = {}
    sizes = RecordSizes()
    for summary in map(bundle_pb2.SplitSummary.FromString, summaries):
        shards += summary.shards
        sizes.merge(summary.record_sizes)
        for index, counts in enumerate(summary.label_counts):
            tallies[index] = tallies.get(index, LabelTally()).plus(LabelTally.from_proto(counts))
    return _summary(shards, tallies.values(), sizes)


def _summary(
    shards: Iterable[bundle_pb2.ExampleShard], tallies: Iterable[LabelTally], sizes: RecordSizes
) -> bytes:
    return bundle_pb2.SplitSummary(
        shards=sorted(shards, key=lambda shard: (shard.span_index, shard.name)),
        label_counts=[tally.to_proto() for tally in tallies],
        record_sizes=sizes.to_protos(),
    ).SerializeToString()
