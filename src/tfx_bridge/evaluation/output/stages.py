"""`Stages`: the steps from rows to TFMA's files. Beam, or a plain loop, drives them."""

import collections
import contextlib
import copy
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
from tfx_bridge.evaluation.output.parts import Part, commit
from tfx_bridge.evaluation.output.progress import Progress
from tfx_bridge.evaluation.output.read_ahead import read_ahead
from tfx_bridge.evaluation.output.tfma_files import Output
from tfx_bridge.evaluation.output.validation import Validator
from tfx_bridge.evaluation.plan.plan import Plan
from tfx_bridge.evaluation.scoring.scorer import Scorer
from tfx_bridge.evaluation.search.scan import Scan, Scanned
from tfx_bridge.examples.rows import Rows
from tfx_bridge.metrics.by_class import ClassTable

# The rows of one bucket of queries are in memory together. Wide rows come in small blocks.
_MOST_BUCKET_ROWS, _MOST_BUCKET_BLOCKS = 2**18, 64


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
    query_buckets: int
    bucket_rows: int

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
        bucket_rows = min(_MOST_BUCKET_ROWS, _MOST_BUCKET_BLOCKS * plan.block_rows)
        sized = plan.examples.sized_shares() if plan.metrics.query_keys else ()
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
            1 + sum(rows for _, rows in sized) // bucket_rows,
            bucket_rows,
        )

    @property
    def digests(self) -> Callable[[Rows], np.ndarray] | None:
        """What rows are drawn into folds by, if they are."""
        metrics = self.metrics
        is_by_row = metrics.has_intervals and not metrics.interval_key and "" in metrics.streams
        return operator.methodcaller("digests", self.drawn_columns) if is_by_row else None

    def with_bins(self, scanned: Scanned | None) -> "Stages":
        return dataclasses.replace(self, scorer=self.scorer.with_bins(scanned)) if scanned else self

    def add_up_queries(self, bucket: tuple[Any, Iterable[queries.Piece]]) -> Iterable[Any]:
        (query_key, _), pieces = bucket
        states: dict[tuple, State] = {}
        self.metrics.add_to(states, self.metrics.of_queries(query_key, list(pieces)))
        return states.items()

    def bases(self, sliced: tuple[tuple, State]) -> Iterator[Sampled]:
        """Yields a slice's samples if it is the baseline of some cross slice."""
        if self.results.is_subtracted_from(sliced[0]):
            yield sliced[0], self.metrics.samples(copy.deepcopy(sliced[1]))

    def write_slice(
        self, part: Part, sliced: tuple[tuple, State], bases: Iterable[Sampled] = ()
    ) -> None:
        samples = self.metrics.samples(sliced[1])
        for key, values in self.results.of((sliced[0], samples), bases):
            is_told = key == sliced[0] and "" in samples and analysis.ERROR not in values
            rows = samples[""].size if is_told else None
            part.add_slice(*self.output.messages(key, self._with_class_names(values)), rows)

    def write_collected(self, part: Part, collected: Any) -> None:
        part.add_fields(self.collectors.results(collected, ())[0])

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

    def __init__(self, stages: Stages) -> None:
        self.stages, self.draw = stages, RowDraws()
        self.states: dict[tuple, State] = {}
        self.collected: Any = None
        self.progress = Progress(stages.total_rows)
        self._pieces: dict[str, list[queries.Piece]] = collections.defaultdict(list)
        self._waiting_rows = 0
        import_custom_ops(stages.custom_ops)

    def add_up(self, read: Sequence[Block]) -> Iterator[tuple[Any, Any]]:
        """Adds to each slice's state. Yields `waiting_queries` whenever they are many."""
        stages, metrics = self.stages, self.stages.metrics
        for batch in stages.scorer.score(read):
            assert batch.rows is not None
            draws = self.draw(stages.digests(batch.rows)) if stages.digests else None
            metrics.add_to(self.states, metrics.of_rows(batch, draws))
            for key in metrics.query_keys:
                self._pieces[key].append(queries.Piece.of(batch, key))
            self._waiting_rows += batch.num_rows
            # Divided a batch at a time, many buckets would each get a row or two.
            if self._waiting_rows >= stages.bucket_rows:
                yield from self.waiting_queries()
            (state,) = stages.collectors.add(batch, Groups.of([np.arange(batch.num_rows)]))
            is_first = self.collected is None
            self.collected = state if is_first else stages.collectors.merge(self.collected, state)
            self.progress.advance(batch.num_rows)

    def waiting_queries(self) -> Iterator[tuple[Any, Any]]:
        """Hands over, by query_key and bucket, the rows that wait for the rest of their queries."""
        self._waiting_rows = 0
        while self._pieces:
            key, pieces = self._pieces.popitem()
            divided = queries.in_buckets(queries.Piece.joined(pieces), self.stages.query_buckets)
            yield from (((key, bucket), piece) for bucket, piece in divided)


def run_here(stages: Stages, blocks: Iterator[Rows]) -> None:
    """Does in this process what `on_beam.run_on_beam` does."""
    if scan := stages.scan:
        stages = stages.with_bins(scan.result(scan.add_up(scan.examples.shares())))
    bundle, waiting = Bundle(stages), collections.defaultdict(list)
    with contextlib.closing(bundle.progress):
        read = read_ahead(map(stages.scorer.read, blocks))
        early = (keyed for each in read for keyed in bundle.add_up(each))
        for key, piece in itertools.chain(early, bundle.waiting_queries()):
            waiting[key].append(piece)
    for bucket in waiting.items():
        stages.metrics.add_to(bundle.states, stages.add_up_queries(bucket))
    bases = [base for each in bundle.states.items() for base in stages.bases(each)]
    part = Part(stages.output.waiting)
    # A slice's results can be far larger than its state, so they are made one at a time.
    for key in list(bundle.states):
        stages.write_slice(part, (key, bundle.states.pop(key)), bases)
    if bundle.collected is not None:
        stages.write_collected(part, bundle.collected)
    commit(stages.output.waiting, part.close())
