"""The Beam stages from blocks of records to TFMA's files."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from tfx_bridge.evaluation.review import Findings, Review
from tfx_bridge.evaluation.score.scored_rows import Scored
from tfx_bridge.evaluation.tally import queries
from tfx_bridge.evaluation.tally.draws import RowDraws
from tfx_bridge.evaluation.tally.metric_set import MetricSet, State
from tfx_bridge.evaluation.tally.results import Results, Sampled
from tfx_bridge.evaluation.tally.tally import Values
from tfx_bridge.evaluation.tfma.output import FIELDS, Output, Record
from tfx_bridge.examples.on_beam import is_alone

_LOG = logging.getLogger("tfx_bridge.evaluation")
_BY_SLICE, _BY_QUERY, _SUMMARY, _FOUND = "by_slice", "by_query", "summary", "found"
# The rows of one bucket of queries are in memory together.
_BUCKETS_ALONE, _BUCKETS_ON_WORKERS = 4, 512
# Without this, Beam infers coders from the annotations and fails on the slices' keys.
_KEYED = beam.typehints.Tuple[Any, Any]

# Records, their origins unless those are lost, and whatever else the scorer takes.
Block = tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Work:
    """All that the workers do. `summary` combines the batches into the fields of details.json."""

    score: Callable[..., Iterable[Scored]]
    metrics: MetricSet
    summary: beam.CombineFn
    review: Review
    output: Output
    named: Callable[[Values], Values] = dict

    @property
    def draws_rows(self) -> bool:
        """If so, all copies of a record must come in one bundle."""
        return self.metrics.has_intervals and "" in self.metrics.query_keys

    def add_up(
        self, block: Block, draw: RowDraws, findings: Findings, buckets: int
    ) -> Iterator[tuple[str, Any]]:
        """Yields each slice's state, the rows that wait for their queries, and the summary."""
        records, origins, *more = block
        draws = draw(records) if self.draws_rows else None
        look_at = self.review.of_block(findings, records, origins)
        for batch, slices, places in self.score(records, *more):
            for keyed in self.metrics.of_rows(
                batch, slices, None if draws is None else draws[places]
            ):
                yield _BY_SLICE, keyed
            for key in filter(None, self.metrics.query_keys):
                for bucket, piece in queries.in_buckets(batch, slices, key, buckets):
                    yield _BY_QUERY, ((key, bucket), piece)
            yield _SUMMARY, self.summary.add_input(self.summary.create_accumulator(), batch)
            look_at(batch, places)

    def add_up_queries(self, bucket: tuple[Any, Iterable[queries.Piece]]) -> Iterator[Any]:
        (query_key, _), pieces = bucket
        return self.metrics.of_queries(query_key, list(pieces))

    def records(self, sliced: Sampled, bases: Iterable[Sampled] = ()) -> Iterator[Record]:
        for key, values in self.results.of(sliced, bases):
            yield from self.output.records(key, self.named(values))

    @functools.cached_property
    def results(self) -> Results:
        return Results(self.metrics)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


class _AddUp(beam.DoFn):
    def __init__(self, work: Work, buckets: int) -> None:
        self._work, self._buckets, self._rows_done = work, buckets, 0

    def start_bundle(self) -> None:
        self._draw, self._findings = RowDraws(), Findings()

    def process(self, block: Any) -> Iterator[Any]:
        for tag, element in self._work.add_up(block, self._draw, self._findings, self._buckets):
            yield element if tag == _BY_SLICE else beam.pvalue.TaggedOutput(tag, element)
        self._rows_done += len(block[0])
        _LOG.info("Scored %d rows", self._rows_done)

    def finish_bundle(self) -> Iterator[Any]:
        yield beam.pvalue.TaggedOutput(_FOUND, GlobalWindows.windowed_value(self._findings))


class _MergeStates(beam.CombineFn):
    def __init__(self, metrics: MetricSet) -> None:
        self._metrics = metrics

    def create_accumulator(self) -> State:
        return {}

    def add_input(self, total: State, state: State) -> State:
        return self._metrics.merge(total, state)

    def merge_accumulators(self, states: Iterable[State]) -> State:
        return functools.reduce(self._metrics.merge, states, {})

    def extract_output(self, state: State) -> Any:
        return self._metrics.samples(state)


class _MergeSummaries(beam.CombineFn):
    def __init__(self, summary: beam.CombineFn) -> None:
        self._summary = summary

    def create_accumulator(self) -> Any:
        return self._summary.create_accumulator()

    def add_input(self, total: Any, more: Any) -> Any:
        return self.merge_accumulators([total, more])

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return self._summary.merge_accumulators(totals)

    def extract_output(self, total: Any) -> Any:
        return FIELDS, self._summary.extract_output(total)


def evaluate_blocks(blocks: Any, work: Work, more_records: Sequence[Any] = ()) -> None:
    buckets = _BUCKETS_ALONE if is_alone(blocks.pipeline) else _BUCKETS_ON_WORKERS
    add_up = beam.ParDo(_AddUp(work, buckets))
    added = blocks | "Score" >> add_up.with_outputs(_BY_QUERY, _SUMMARY, _FOUND, main=_BY_SLICE)
    states = added[_BY_SLICE]
    if any(work.metrics.query_keys):
        by_query = added[_BY_QUERY] | "GroupQueries" >> beam.GroupByKey()
        ranked = by_query | "AddUpQueries" >> _untyped(work.add_up_queries)
        states = (states, ranked) | "JoinStates" >> beam.Flatten()
    merge = beam.CombinePerKey(_MergeStates(work.metrics))
    sampled = states | "MergeBySlice" >> merge.with_output_types(_KEYED)
    bases = []
    if work.metrics.config.cross_slicing_specs:
        chosen = sampled | "FindCrossed" >> beam.Filter(Results(work.metrics).is_subtracted_from)
        bases.append(beam.pvalue.AsList(chosen))
    records = sampled | "Finish" >> _untyped(work.records, *bases)
    summarize = beam.CombineGlobally(_MergeSummaries(work.summary)).without_defaults()
    summary = added[_SUMMARY] | "Summarize" >> summarize.with_output_types(_KEYED)
    output, review = work.output, work.review
    found = added[_FOUND] | "TagFindings" >> _untyped(lambda each: [(_FOUND, each)])
    _ = (
        (records, summary, found, *more_records)
        | "JoinRecords" >> beam.Flatten()
        | "OneKey" >> beam.Map(lambda record: (0, record)).with_output_types(_KEYED)
        | "Gather" >> beam.GroupByKey()
        | "Write" >> beam.MapTuple(lambda _, gathered: output.write(_merged(gathered, review)))
    )


def _merged(records: Iterable[Record], review: Review) -> Iterator[Record]:
    """Replaces each bundle's findings with the fields that they make together."""
    findings = Findings()
    for name, content in records:
        if name == _FOUND:
            findings.merge(content)
        else:
            yield name, content
    yield FIELDS, review.fields(findings)


def _untyped(function: Callable[..., Iterable[Any]], *side_inputs: Any) -> Any:
    step = beam.FlatMap(lambda element, *more: function(element, *more), *side_inputs)
    return step.with_output_types(_KEYED)
