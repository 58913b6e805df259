"""The Bridge's one pass over the examples: counts and statistics for each split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_data_validation as tfdv

from tfx_bridge import storage
from tfx_bridge.bundle.counting import LabelCounter, LabelTally
from tfx_bridge.errors import BridgeError, tensorflow_message
from tfx_bridge.examples.example_format import ExampleFormat
from tfx_bridge.examples.on_beam import file_blocks
from tfx_bridge.labels import LabelTransform
from tfx_bridge.proto import bundle_pb2

_SUMMARY = "summary"


@beam.ptransform_fn
def scan_split(
    pipeline: Any,
    shards: Mapping[str, bundle_pb2.ExampleShard],
    reader: "ShardReader",
    statistics_path: str,
    summary_path: str,
) -> Any:
    """Reads each of a split's shards once; writes its statistics and its `SplitSummary`."""
    # Messages travel as bytes: Beam cannot pickle every protobuf version's classes.
    serialized = [(path, shard.SerializeToString()) for path, shard in shards.items()]
    read = (
        pipeline
        | "Shards" >> beam.Create(serialized)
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
        | "MergeSummaries" >> beam.CombineGlobally(_merge_summaries)
        | "WriteSummary" >> beam.Map(lambda content: storage.write(summary_path, content))
    )


class ShardReader(beam.DoFn):
    """(path, ExampleShard) -> the shard's rows as Arrow batches, and its own `SplitSummary`."""

    def __init__(
        self, labels: Sequence[LabelTransform], specs: Mapping[str, Any], format: ExampleFormat
    ) -> None:
        self._labels, self._specs, self._format = labels, specs, format

    def setup(self) -> None:
        self._counter = LabelCounter(self._labels, self._specs, self._format)

    def process(self, element: tuple[str, bytes]) -> Iterator[Any]:
        path, shard = element[0], bundle_pb2.ExampleShard.FromString(element[1])
        tallies = [LabelTally() for _ in self._labels]
        for records in file_blocks(path, self._format):
            try:
                tallies = list(
                    map(LabelTally.plus, tallies, self._counter.count(tf.constant(records)))
                )
            except tf.errors.InvalidArgumentError as error:
                problem = tensorflow_message(error)
                raise BridgeError(f"Cannot read the labels in {path}: {problem}") from error
            shard.num_examples += len(records)
            yield self._format.to_arrow(records)
        counts = [tally.to_proto() for tally in tallies]
        summary = bundle_pb2.SplitSummary(shards=[shard], label_counts=counts)
        yield beam.pvalue.TaggedOutput(_SUMMARY, summary.SerializeToString())


def _merge_summaries(summaries: Iterable[bytes]) -> bytes:
    merged = bundle_pb2.SplitSummary()
    tallies: dict[int, LabelTally] = {}
    for summary in map(bundle_pb2.SplitSummary.FromString, summaries):
        merged.shards.extend(summary.shards)
        for index, c in enumerate(summary.label_counts):
            part = LabelTally.of(c.ids, c.counts, c.num_positions, c.num_unknown, c.is_continuous)
            tallies[index] = tallies.get(index, LabelTally()).plus(part)
    merged.shards.sort(key=lambda shard: (shard.span_index, shard.name))
    merged.label_counts.extend(tally.to_proto() for tally in tallies.values())
    return merged.SerializeToString()
