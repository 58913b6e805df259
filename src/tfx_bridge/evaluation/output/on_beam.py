"""The Beam graph that drives the `Stages`. docs/deploy/beam.md says what bounds each shuffle."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindows

from tfx_bridge.evaluation.aggregate.draws import RowDraws
from tfx_bridge.evaluation.graphs.custom_ops import import_custom_ops
from tfx_bridge.evaluation.output.copies import with_earlier_copies
from tfx_bridge.evaluation.output.extractors import run_extractors
from tfx_bridge.evaluation.output.parts import Part, commit
from tfx_bridge.evaluation.output.stages import Bundle, Stages, run_here
from tfx_bridge.evaluation.plan.plan import Plan
from tfx_bridge.examples.on_beam import Division, Reader, is_alone
from tfx_bridge.fan_in import KEYED, merged, merged_by_key

# A field of details.json until the audit, since extractors may drop or repeat rows.
ROWS_READ = "rows_read"
_BY_SLICE, _BY_QUERY, _COLLECTED = "by_slice", "by_query", "collected"
_MOST_SLICES_HELD = 50_000


def run_on_beam(pipeline: beam.Pipeline, stages: Stages, plan: Plan) -> None:
    sizes = plan.block_rows, plan.block_bytes
    if is_alone(pipeline) and not plan.uses_extractors:
        # One worker would send every slice's state to itself.
        read = functools.partial(plan.examples.blocks, *sizes)
        _ = pipeline | beam.Impulse() | "Evaluate" >> beam.Map(lambda _: run_here(stages, read()))
        return
    division, folder = Division.of(pipeline, plan.examples, *sizes), stages.output.waiting
    tasks, senders, written = _tasks(pipeline, division, stages, plan)
    scanned = [_scanned(pipeline, division, stages)] if stages.scan else []
    add_up = beam.ParDo(_AddUp(stages, division.reader), *scanned)
    added = tasks | "Score" >> add_up.with_outputs(_BY_QUERY, _COLLECTED, main=_BY_SLICE)

    collected = added[_COLLECTED] | "MergeCollected" >> merged(stages.collectors.merge, senders)
    written.append(
        collected | "WriteCollected" >> beam.ParDo(_Write(folder, stages.write_collected))
    )
    states = added[_BY_SLICE]
    if stages.metrics.query_keys:
        by_query = added[_BY_QUERY] | "GroupQueries" >> beam.GroupByKey()
        ranked = by_query | "AddUpQueries" >> _untyped(stages.add_up_queries)
        states = (states, ranked) | "JoinStates" >> beam.Flatten()
        senders += stages.query_buckets * len(stages.metrics.query_keys)
    states |= "MergeBySlice" >> merged_by_key(stages.metrics.merge, senders)
    bases = []
    if plan.config.cross_slicing_specs:
        bases.append(beam.pvalue.AsList(states | "FindCrossed" >> _untyped(stages.bases)))
    written.append(states | "WriteSlices" >> beam.ParDo(_Write(folder, stages.write_slice), *bases))
    _ = (
        written
        | "JoinParts" >> beam.Flatten()
        # Only a bundle that the runner has accepted gets past a shuffle.
        | "AwaitParts" >> beam.Reshuffle()
        | "Commit" >> beam.Map(lambda name: commit(folder, name))
    )


def _tasks(
    pipeline: beam.Pipeline, division: Division, stages: Stages, plan: Plan
) -> tuple[Any, int, list[Any]]:
    """Returns the tasks with their earlier copies, about how many they are, and any parts written.

    TFMA's extractors make a task of each block, together with what they found for it.
    """
    tasks, reader, count, written = (
        division.tasks(pipeline),
        division.reader,
        division.task_count,
        [],
    )
    digests = None if is_alone(pipeline) else stages.digests
    if division.are_few and (plan.uses_extractors or not digests):
        tasks |= "Spread" >> beam.Reshuffle()
    if plan.uses_extractors:
        blocks = tasks | "Blocks" >> beam.FlatMap(lambda task: reader.blocks(task))
        write = _Write(stages.output.waiting, lambda part, rows: part.add_fields({ROWS_READ: rows}))
        rows = blocks | "CountRows" >> beam.Map(len) | "AddRows" >> beam.CombineGlobally(sum)
        written.append(rows | "WriteRowsRead" >> beam.ParDo(write))
        tasks = run_extractors(blocks, plan)
        count = 1 + division.rows // plan.step_rows if digests else count
    if not digests:
        return tasks | "NoCopies" >> beam.Map(lambda task: (task, None)), count, written

    def digests_of(task: Any) -> np.ndarray:
        found = (digests(rows) for rows, _ in _blocks(reader, task))
        return np.concatenate([np.zeros(0, np.uint64), *found])

    return tasks | "Copies" >> with_earlier_copies(digests_of, division.rows), count, written


def _blocks(reader: Reader, task: Any) -> Iterable[tuple[Any, Any]]:
    return [task] if isinstance(task, tuple) else ((rows, None) for rows in reader.blocks(task))


def _scanned(pipeline: beam.Pipeline, division: Division, stages: Stages) -> Any:
    """Returns what the scan finds, as a side input."""
    scan, custom_ops = stages.scan, stages.custom_ops
    assert scan is not None

    def add_up(shares: Any) -> Any:
        import_custom_ops(custom_ops)
        return scan.add_up(shares)

    return beam.pvalue.AsSingleton(
        pipeline
        | "ListScanned" >> beam.Create(division.shares).with_output_types(Any)
        | "Scan" >> beam.Map(add_up)
        | "MergeProfiles" >> merged(lambda *both: scan.merge(both), len(division.shares))
        | "ChooseBins" >> beam.Map(lambda profiles: scan.result(profiles))
    )


class _AddUp(beam.DoFn):
    def __init__(self, stages: Stages, reader: Reader) -> None:
        self._stages, self._reader = stages, reader

    def start_bundle(self) -> None:
        self._bundle = Bundle(self._stages)

    def process(self, pair: Any, scanned: Any = None) -> Iterator[Any]:
        (task, earlier), bundle = pair, self._bundle
        if bundle.stages is self._stages:
            bundle.stages = self._stages.with_bins(scanned)
        if earlier is not None:
            bundle.draw = RowDraws(earlier["digest"], earlier["copies"])
        for block in _blocks(self._reader, task):
            for keyed in bundle.add_up(bundle.stages.scorer.read(*block)):
                yield beam.pvalue.TaggedOutput(_BY_QUERY, keyed)
            if len(bundle.states) > _MOST_SLICES_HELD:
                yield from bundle.states.items()
                bundle.states = {}

    def finish_bundle(self) -> Iterator[Any]:
        bundle, windowed = self._bundle, GlobalWindows.windowed_value
        bundle.progress.close()
        yield from map(windowed, bundle.states.items())
        for keyed in bundle.waiting_queries():
            yield beam.pvalue.TaggedOutput(_BY_QUERY, windowed(keyed))
        if bundle.collected is not None:
            yield beam.pvalue.TaggedOutput(_COLLECTED, windowed(bundle.collected))


class _Write(beam.DoFn):
    """Each bundle writes a `Part`, and yields its name."""

    def __init__(self, folder: str, write: Callable[..., None]) -> None:
        self._folder, self._write = folder, write

    def start_bundle(self) -> None:
        self._part: Part | None = None

    def process(self, element: Any, *side_inputs: Any) -> None:
        self._part = self._part or Part(self._folder)
        self._write(self._part, element, *side_inputs)

    def finish_bundle(self) -> Iterator[Any]:
        if self._part:
            yield GlobalWindows.windowed_value(self._part.close())


def _untyped(function: Callable[..., Iterable[Any]]) -> Any:
    return beam.FlatMap(lambda element: function(element)).with_output_types(KEYED)
