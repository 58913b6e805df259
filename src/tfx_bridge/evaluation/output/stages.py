"""`Stages`: the steps from rows to TFMA's files. Beam, or a plain loop, drives them."""

import collections
import contextlib
import dataclasses
import itertools
import json
import operator
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.aggregate import queries
from tfx_bridge.evaluation.aggregate.accumulator import Results, Together
from tfx_bridge.evaluation.aggregate.draws import RowDraws
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.aggregate.metric_set import MetricSet, State
from tfx_bridge.evaluation.aggregate.slice_results import Sampled, SliceResults
from tfx_bridge.evaluation.blocks.block import Block
from tfx_bridge.evaluation.collectors import COLLECTORS
from tfx_bridge.evaluation.graphs.custom_ops import import_custom_ops
from tfx_bridge.evaluation.output.progress import Progress
from tfx_bridge.evaluation.output.read_ahead import read_ahead
from tfx_bridge.evaluation.output.tfma_files import FIELDS, Output, Record
from tfx_bridge.evaluation.output.validation import Validator
from tfx_bridge.evaluation.plan.plan import Plan
from tfx_bridge.evaluation.scoring.scorer import Scorer
from tfx_bridge.evaluation.search.scan import Scan, Scanned
from tfx_bridge.examples.rows import Rows
from tfx_bridge.metrics.by_class import ClassTable

BY_SLICE, BY_QUERY, COLLECTED = "by_slice", "by_query", "collected"
# The rows of one bucket of queries are in memory together.
BUCKETS_ALONE, BUCKETS_ON_WORKERS = 4, 512


@dataclasses.dataclass(frozen=True)
class Stages:
    """All that a worker needs of a plan."""

    scan: Scan | None
    scorer: Scorer
    metrics: MetricSet
    collectors: Together
    results: SliceResults
    output: Output
    custom_ops: str
    drawn_columns: Collection[str] | None
    total_rows: int | None  # A table says how many it has.

    @staticmethod
    def of(plan: Plan) -> "Stages":
        job, models = plan.job, plan.scorer.models
        exact = {key for each in plan.bindings if each.is_exact for key in each.keys}
        candidate = plan.opened[0].shared
        validator = Validator(
            plan.thresholds,
            baseline=next((model.name for model in models if model.is_baseline), None),
            exact_keys=exact,
            value_slices=[spec for spec in plan.config.slicing_specs if spec.feature_values],
            why_nan={key: each.why_nan for each in plan.bindings for key in each.keys},
            on_intervals=job.options.thresholds_on == "interval",
            gates_drift=job.options.max_drift is not None,
            rubber_stamp=bool(candidate and candidate.rubber_stamp),
        )
        wanted = (each for each in COLLECTORS if each.is_wanted(job))
        return Stages(
            plan.scan,
            plan.scorer,
            plan.metrics,
            Together({each.__name__: each(models, job) for each in wanted}),
            SliceResults(plan.config, plan.metrics, exact, plan.has_plain_rows),
            Output(job.output_uri, validator),
            job.options.custom_ops,
            plan.needed_columns,
            plan.examples.count_rows(sys.maxsize) if plan.examples.table else None,
        )

    @property
    def digests(self) -> Callable[[Rows], np.ndarray] | None:
        """What rows are drawn into folds by, if they are. Equal ones must come in one bundle."""
        metrics = self.metrics
        is_by_row = metrics.has_intervals and not metrics.interval_key and "" in metrics.streams
        return operator.methodcaller("digests", self.drawn_columns) if is_by_row else None

    def with_bins(self, scanned: Scanned | None) -> "Stages":
        return dataclasses.replace(self, scorer=self.scorer.with_bins(scanned)) if scanned else self

    def add_up_queries(self, bucket: tuple[Any, Iterable[queries.Piece]]) -> Iterator[Any]:
        (query_key, _), pieces = bucket
        return self.metrics.of_queries(query_key, list(pieces))

    def records(self, sliced: Sampled, bases: Iterable[Sampled] = ()) -> Iterator[Record]:
        for key, values in self.results.of(sliced, bases):
            is_told = key == sliced[0] and "" in sliced[1] and analysis.ERROR not in values
            rows = sliced[1][""].size if is_told else None
            yield self.output.record(key, self._with_class_names(values), rows)

    def write(self, records: Iterable[Record]) -> None:
        """Takes the records of all slices, and what each bundle collected."""

        def with_fields() -> Iterator[Record]:
            total = None
            for name, content in records:
                if name != COLLECTED:
                    yield name, content
                else:
                    total = content if total is None else self.collectors.merge(total, content)
            if total is not None:
                yield FIELDS, self.collectors.results(total, ())[0]

        self.output.write(with_fields())

    def _with_class_names(self, values: Results) -> Results:
        named = {key: value for key, value in values.items() if value is not None}
        for key, table in values.items():
            if isinstance(table, ClassTable):
                heads = next(m.heads for m in self.scorer.models if m.name == key.model_name)
                head = next(h for h in heads if h.name in ("", key.output_name))
                named[key] = json.dumps(table.named(head.label.class_names))
        return named


class Bundle:
    """One worker's pass over some blocks. `collected` is None until it has scored a row."""

    def __init__(self, stages: Stages, buckets: int) -> None:
        self.stages, self._buckets, self._draw = stages, buckets, RowDraws()
        self.states: dict[tuple, State] = {}
        self.collected: Any = None
        self.progress = Progress(stages.total_rows)
        import_custom_ops(stages.custom_ops)

    def add_up(self, read: Sequence[Block]) -> Iterator[tuple[Any, Any]]:
        """Adds to each slice's state. Yields the rows that wait for the rest of their queries."""
        stages, metrics = self.stages, self.stages.metrics
        for batch in stages.scorer.score(read):
            assert batch.rows is not None
            draws = self._draw(stages.digests(batch.rows)) if stages.digests else None
            self.merge(metrics.of_rows(batch, draws))
            for key in metrics.query_keys:
                for bucket, piece in queries.in_buckets(batch, key, self._buckets):
                    yield (key, bucket), piece
            (state,) = stages.collectors.add(batch, Groups.of([np.arange(batch.num_rows)]))
            is_first = self.collected is None
            self.collected = state if is_first else stages.collectors.merge(self.collected, state)
            self.progress.advance(batch.num_rows)

    def merge(self, keyed: Iterable[tuple[tuple, State]]) -> None:
        for key, state in keyed:
            self.states[key] = self.stages.metrics.merge(self.states.get(key, {}), state)


def run_here(stages: Stages, blocks: Iterator[Rows]) -> None:
    """Does in this process what `on_beam.run_on_beam` does."""
    if scan := stages.scan:
        stages = stages.with_bins(scan.result(scan.add_up(scan.examples.shares())))
    bundle, waiting = Bundle(stages, BUCKETS_ALONE), collections.defaultdict(list)
    with contextlib.closing(bundle.progress):
        for read in read_ahead(map(stages.scorer.read, blocks)):
            for key, piece in bundle.add_up(read):
                waiting[key].append(piece)
    for bucket in waiting.items():
        bundle.merge(stages.add_up_queries(bucket))
    sampled = [(key, stages.metrics.samples(state)) for key, state in bundle.states.items()]
    bases = list(filter(stages.results.is_subtracted_from, sampled))
    records = (record for each in sampled for record in stages.records(each, bases))
    stages.write(itertools.chain(records, [(COLLECTED, bundle.collected)]))
