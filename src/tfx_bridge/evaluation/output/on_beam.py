"""The Beam graph that drives the `Stages`."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from tfx_bridge.evaluation.aggregate.metric_set import MetricSet, State
from tfx_bridge.evaluation.graphs.custom_ops import import_custom_ops
from tfx_bridge.evaluation.output.extractors import run_extractors
from tfx_bridge.evaluation.output.stages import (
    BUCKETS_ALONE,
    BUCKETS_ON_WORKERS,
    BY_QUERY,
    BY_SLICE,
    COLLECTED,
    Bundle,
    Stages,
    run_here,
)
from tfx_bridge.evaluation.output.tfma_files import FIELDS
from tfx_bridge.evaluation.plan.plan import Plan
from tfx_bridge.examples.on_beam import is_alone, read_blocks

# A field of details.json until the audit, since extractors may drop or repeat rows.
ROWS_READ = "rows_read"
_MOST_SLICES_HELD = 50_000
# Without this, Beam infers coders from the annotations and fails on the slices' keys.
_KEYED = beam.typehints.Tuple[Any, Any]


def run_on_beam(pipeline: beam.Pipeline, stages: Stages, plan: Plan) -> None:
    sizes, more_records = (plan.block_rows, plan.block_bytes), []
    if is_alone(pipeline) and not plan.uses_extractors:
        # One worker would send every slice's state to itself.
        read = functools.partial(plan.examples.blocks, *sizes)
        _ = pipeline | beam.Impulse() | "Evaluate" >> beam.Map(lambda _: run_here(stages, read()))
        return
    blocks = read_blocks(pipeline, plan.examples, *sizes, by_digest=stages.digests)
    if plan.uses_extractors:
        counts = blocks | "CountRows" >> beam.Map(len)
        count = counts | "AddRows" >> beam.CombineGlobally(sum)
        more_records.append(count | "RowsRead" >> _untyped(lambda n: [(FIELDS, {ROWS_READ: n})]))
        blocks = run_extractors(blocks, plan)

    scanned = [_scanned(pipeline, stages)] if stages.scan else []
    buckets = BUCKETS_ALONE if is_alone(pipeline) else BUCKETS_ON_WORKERS
    add_up = beam.ParDo(_AddUp(stages, buckets), *scanned)
    added = blocks | "Score" >> add_up.with_outputs(BY_QUERY, COLLECTED, main=BY_SLICE)
    states = added[BY_SLICE]
    if stages.metrics.query_keys:
        by_query = added[BY_QUERY] | "GroupQueries" >> beam.GroupByKey()
        ranked = by_query | "AddUpQueries" >> _untyped(stages.add_up_queries)
        states = (states, ranked) | "JoinStates" >> beam.Flatten()
    merge = beam.CombinePerKey(_MergeStates(stages.metrics))
    sampled = states | "MergeBySlice" >> merge.with_output_types(_KEYED)
    bases = []
    if plan.config.cross_slicing_specs:
        chosen = sampled | "FindCrossed" >> beam.Filter(stages.results.is_subtracted_from)
        bases.append(beam.pvalue.AsList(chosen))
    records = sampled | "Finish" >> _untyped(stages.records, *bases)
    collected = added[COLLECTED] | "TagCollected" >> _untyped(lambda each: [(COLLECTED, each)])
    _ = (
        (records, collected, *more_records)
        | "JoinRecords" >> beam.Flatten()
        | "OneKey" >> beam.Map(lambda record: (0, record)).with_output_types(_KEYED)
        | "Gather" >> beam.GroupByKey()
        | "Write" >> beam.MapTuple(lambda _, gathered: stages.write(gathered))
    )


def _scanned(pipeline: beam.Pipeline, stages: Stages) -> Any:
    """Returns what the scan finds, as a side input."""
    scan, custom_ops = stages.scan, stages.custom_ops
    assert scan is not None

    def add_up(share: Any) -> Any:
        import_custom_ops(custom_ops)
        return scan.add_up([share])

    return beam.pvalue.AsSingleton(
        pipeline
        | "ListScanned" >> beam.Create(list(scan.examples.shares()))
        | "Scan" >> beam.Map(add_up)
        | "MergeProfiles" >> beam.CombineGlobally(lambda parts: scan.merge(parts))
        | "ChooseBins" >> beam.Map(lambda profiles: scan.result(profiles))
    )


class _AddUp(beam.DoFn):
    def __init__(self, stages: Stages, buckets: int) -> None:
        self._stages, self._buckets = stages, buckets

    def start_bundle(self) -> None:
        self._bundle = Bundle(self._stages, self._buckets)

    def process(self, block: Any, scanned: Any = None) -> Iterator[Any]:
        """TFMA's extractors give what they found along with the rows."""
        self._bundle.stages = self._stages.with_bins(scanned)
        rows, extracted = block if isinstance(block, tuple) else (block, None)
        for keyed in self._bundle.add_up(self._stages.scorer.read(rows, extracted)):
            yield beam.pvalue.TaggedOutput(BY_QUERY, keyed)
        if len(self._bundle.states) > _MOST_SLICES_HELD:
            yield from self._bundle.states.items()
            self._bundle.states = {}

    def finish_bundle(self) -> Iterator[Any]:
        self._bundle.progress.close()
        yield from map(GlobalWindows.windowed_value, self._bundle.states.items())
        if (collected := self._bundle.collected) is not None:
            yield beam.pvalue.TaggedOutput(COLLECTED, GlobalWindows.windowed_value(collected))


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


def _untyped(function: Callable[..., Iterable[Any]], *side_inputs: Any) -> Any:
    step = beam.FlatMap(lambda element, *more: function(element, *more), *side_inputs)
    return step.with_output_types(_KEYED)
