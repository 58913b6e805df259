"""The Bridge's one pass over the examples: counts and statistics for each split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_data_validation as tfdv

from tfx_bridge.bundle import layout, storage
from tfx_bridge.bundle.counting import LabelCounter, LabelTally
from tfx_bridge.compat.decoding import ExamplesToRecordBatchDecoder
from tfx_bridge.errors import BridgeError, tensorflow_message
from tfx_bridge.labels import LabelTransform
from tfx_bridge.proto import bundle_pb2

_BATCH_BYTES = 8 << 20
_MOST_ROWS_IN_BATCH = 2048
_SUMMARY = "summary"


def read_batches(path: str) -> Iterator[tf.Tensor]:
    """Yields a TFRecord file's records, in batches sized from the first of them."""
    records = tf.data.TFRecordDataset(path, layout.compression(path))
    try:
        row_bytes = 1 + max(map(len, records.take(16).as_numpy_iterator()), default=0)
        yield from records.batch(max(1, min(_MOST_ROWS_IN_BATCH, _BATCH_BYTES // row_bytes)))
    except tf.errors.DataLossError as error:
        raise BridgeError(
            f"{path} is damaged, or is not a TFRecord file. Run Transform again with the cache off."
        ) from error


class ScanSplit(beam.PTransform):
    """Reads each of a split's shards once; writes its statistics and its `SplitSummary`."""

    def __init__(
        self,
        shards: Mapping[str, bundle_pb2.ExampleShard],
        labels: Sequence[LabelTransform],
        specs: Mapping[str, Any],
        statistics_path: str,
        summary_path: str,
    ) -> None:
        super().__init__()
        # Messages travel as bytes: Beam cannot pickle every protobuf version's classes.
        self._shards = [(path, shard.SerializeToString()) for path, shard in shards.items()]
        self._read = _ReadShard(labels, specs)
        self._statistics_path = statistics_path
        self._summary_path = summary_path

    def expand(self, pipeline: Any) -> Any:
        read = (
            pipeline
            | "Shards" >> beam.Create(self._shards)
            | "Read" >> beam.ParDo(self._read).with_outputs(_SUMMARY, main="batches")
        )
        # Exact top values would hold every distinct string; Transform sketches them too.
        options = tfdv.StatsOptions(experimental_use_sketch_based_topk_uniques=True)
        _ = (
            read.batches
            | "Statistics" >> tfdv.GenerateStatistics(options)
            | "WriteStatistics" >> beam.Map(_write_message, self._statistics_path)
        )
        return (
            read[_SUMMARY]
            | "MergeSummaries" >> beam.CombineGlobally(_merge_summaries)
            | "WriteSummary" >> beam.Map(_write_bytes, self._summary_path)
        )


class _ReadShard(beam.DoFn):
    """(path, ExampleShard) -> the shard's rows as Arrow batches, and its own `SplitSummary`."""

    def __init__(self, labels: Sequence[LabelTransform], specs: Mapping[str, Any]) -> None:
        self._labels = labels
        self._specs = specs

    def setup(self) -> None:
        self._counter = LabelCounter(self._labels, self._specs)
        # TFXIO would take the records one at a time, only to batch them again.
        self._decoder = ExamplesToRecordBatchDecoder()

    def process(self, element: tuple[str, bytes]) -> Iterator[Any]:
        path, shard = element[0], bundle_pb2.ExampleShard.FromString(element[1])
        tallies = [LabelTally() for _ in self._labels]
        for records in read_batches(path):
            try:
                self._counter.count(records, tallies)
            except tf.errors.InvalidArgumentError as error:
                problem = tensorflow_message(error)
                raise BridgeError(f"Cannot read the labels in {path}: {problem}") from error
            shard.num_examples += len(records)
            yield self._decoder.DecodeBatch(records.numpy().tolist())
        counts = [tally.to_proto() for tally in tallies]
        summary = bundle_pb2.SplitSummary(shards=[shard], label_counts=counts)
        yield beam.pvalue.TaggedOutput(_SUMMARY, summary.SerializeToString())


def _merge_summaries(summaries: Iterable[bytes]) -> bytes:
    merged = bundle_pb2.SplitSummary()
    tallies: dict[int, LabelTally] = {}
    for summary in map(bundle_pb2.SplitSummary.FromString, summaries):
        merged.shards.extend(summary.shards)
        for index, counts in enumerate(summary.label_counts):
            tallies.setdefault(index, LabelTally()).merge(counts)
    merged.shards.sort(key=lambda shard: (shard.span_index, shard.name))
    merged.label_counts.extend(tally.to_proto() for tally in tallies.values())
    return merged.SerializeToString()


def _write_message(message: Any, path: str) -> None:
    storage.write(path, message.SerializeToString())


def _write_bytes(content: bytes, path: str) -> None:
    storage.write(path, content)
