"""Refuses a TFMA or Keras metric that would take too long or too much memory."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator
from tfx_bridge.evaluation.aggregate.combiners.one_by_one import OneByOne
from tfx_bridge.evaluation.aggregate.examples import Examples
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.aggregate.library_metrics import LibraryMetrics
from tfx_bridge.evaluation.aggregate.metric_set import MetricSet
from tfx_bridge.evaluation.binding import library_classes
from tfx_bridge.evaluation.binding.binding import Binding
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.evaluation.scoring.heads import Head
from tfx_bridge.evaluation.scoring.scorer import Scorer
from tfx_bridge.examples.rows import Rows

# Work is counted in function calls and not timed, so that the outcome is the same on any machine.
_SECONDS_A_CALL = 2e-7
# Below this a row costs about what any row costs in stock TFMA, so large data is not refused.
_ORDINARY_ROW_SECONDS = 0.05
_FEW_SCORES = 1000
_FEW_CALLS = 20_000
_COUNTED_ROWS, _COUNTED_EXAMPLES = 4, 32
_ALL_PAIRS = "MultiLabelConfusionMatrixPlot"
_ALTERNATIVES = (
    "MacroF1, PerClassReport, TopConfusions and TopKCategoricalAccuracy take no such time; "
    "binarize.class_ids narrows a metric to a few classes"
)


def check_declared_matrices(config: Any, max_bytes: int) -> None:
    """Keras's IoU metrics allocate a full confusion matrix as soon as they are built."""
    for metric in (metric for spec in config.metrics_specs for metric in spec.metrics):
        classes = metric_arguments(metric).get("num_classes")
        if isinstance(classes, int) and library_classes.IOU in library_classes.ancestry(metric):
            _check_square(metric, classes, max_bytes)


def check_matrices(heads: Sequence[Head], bindings: Sequence[Binding], max_bytes: int) -> None:
    for head, binding in ((head, each) for head in heads for each in bindings):
        metric = binding.spec.metrics[0]
        if head.name in binding.needs and _ALL_PAIRS in library_classes.ancestry(metric):
            _check_square(metric, head.width or 0, max_bytes)


def check_time(metrics: MetricSet, scorer: Scorer, rows: Rows, job: Job) -> None:
    """Counts the work of each one-by-one combiner on the first rows, and scales it to the data."""
    slow = [
        (library.view, each)
        for library in (
            metrics.streams[""].accumulator.named.values() if "" in metrics.streams else ()
        )
        if isinstance(library, LibraryMetrics)
        for each in library.combiners.values()
        if isinstance(each.inner, OneByOne)
    ]
    if not slow:
        return
    batch = next(scorer.score(scorer.read(rows[:_COUNTED_ROWS])))
    for view, combiner in slow:
        outcomes = batch.head(view.model, view.output)
        if outcomes.columns[view.column].size < _FEW_SCORES * batch.num_rows:
            continue
        for counts, examples in view.of(batch):
            assert counts is not None
            calls = _calls_an_example(combiner, examples, counts.sum()) * counts.sum()
            seconds = calls / np.count_nonzero(counts) * _slices_a_row(batch) * _SECONDS_A_CALL
            _check_affordable(combiner.class_name, outcomes.scores.shape[1], seconds, job)
            break


def _check_affordable(class_name: str, classes: int, row_seconds: float, job: Job) -> None:
    limit = job.options.max_fallback_seconds
    if row_seconds > _ORDINARY_ROW_SECONDS:
        affordable = int(limit / row_seconds)
        if job.examples.count_rows(affordable + 1) > affordable:
            raise BridgeError(
                f"{class_name} needs dense labels, and at {classes} classes it takes about "
                f"{row_seconds:.2g} s a row: more than max_fallback_seconds={limit} for these "
                f"examples. {_ALTERNATIVES}; or raise that limit."
            )


def _check_square(metric: Any, classes: int, max_bytes: int) -> None:
    if 4 * classes**2 > max_bytes:
        raise BridgeError(
            f"{metric.class_name} keeps a {classes} x {classes} matrix for each slice, which is "
            f"more than max_batch_bytes={max_bytes}. {_ALTERNATIVES}."
        )


def _slices_a_row(batch: ScoredBatch) -> float:
    return sum(map(len, batch.slices.values())) / batch.num_rows


def _calls_an_example(combiner: Accumulator, examples: Examples, size: int) -> float:
    """The first example warms up. A combiner that works in batches is given a batch."""
    _calls(combiner, examples, 1)
    if (calls := _calls(combiner, examples, 1)) > _FEW_CALLS:
        return calls
    return _calls(combiner, examples, count := min(size, _COUNTED_EXAMPLES)) / count


def _calls(combiner: Accumulator, examples: Examples, first: int) -> int:
    calls, groups, profiler = 0, Groups.of([np.arange(first)]), sys.getprofile()

    def count(frame: Any, event: str, argument: Any) -> None:
        nonlocal calls
        calls += event in ("call", "c_call")

    sys.setprofile(count)
    try:
        combiner.add(examples, groups)
    finally:
        # cProfile's hook is an object that only it can install.
        sys.setprofile(profiler if callable(profiler) else None)
    return calls
