"""Presents a `Metric` to TFMA, which then slices, resamples, diffs and validates it."""

import functools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.plan.metrics import catalog
from tfx_bridge.evaluation.score.scored_rows import EXTRACTS_KEY, ScoredRows
from tfx_bridge.metrics import Metric, Need


class FastPath(tfma.metrics.Metric):
    """Stands in for `catalog.build(**metric)` in the config that TFMA runs."""

    def __init__(self, name: str, metric: dict[str, Any], needs: int = 0) -> None:
        super().__init__(_computations, name=name, metric=metric, needs=needs)

    @property
    def compute_confidence_interval(self) -> bool:
        metric = catalog.build(**self.kwargs["metric"])
        return metric.is_number and not metric.is_count


class TakeScoredRows(tfma.metrics.Preprocessor):
    """Hands a combiner the scored rows. TFMA tells computations apart by this one's name too."""

    def process(self, extracts: dict[str, Any]) -> Iterator[ScoredRows]:
        rows = extracts[EXTRACTS_KEY]
        # TFMA gathers the rows of a query in an array.
        yield rows if isinstance(rows, ScoredRows) else ScoredRows.concatenate(list(np.ravel(rows)))


class MergeStates(beam.CombineFn):
    def __init__(self, metric: Metric, needs: Need, key: Any) -> None:
        self.metric, self._needs, self._key = metric, needs, key

    def create_accumulator(self) -> Any:
        return self.metric.empty()

    def add_input(self, total: Any, rows: ScoredRows) -> Any:
        outcomes = rows.head(self._key.model_name, self._key.output_name).only(self._needs)
        if not self._key.example_weighted:
            outcomes = outcomes.unweighted()
        state = self.metric.from_batch(outcomes, outcomes.weights(self._key.example_weighted))
        return self.metric.merge(total, state)

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return functools.reduce(self.metric.merge, list(totals) or [self.metric.empty()])

    def extract_output(self, total: Any) -> dict[Any, Any]:
        value = self.metric.compute(total)
        if self.metric.is_number and not isinstance(value, numbers.Real):
            raise BridgeError(f"{type(self.metric).__name__}.compute must return one number.")
        return {self._key: float(value) if self.metric.is_number else value}


def fast_metrics(computations: Iterable[Any]) -> dict[Any, Metric]:
    """Returns the metric behind each key that the fast path computes."""
    combiners = ((each.keys, getattr(each, "combiner", None)) for each in computations)
    return {keys[0]: each.metric for keys, each in combiners if isinstance(each, MergeStates)}


def _computations(
    name: str,
    metric: dict[str, Any],
    needs: int,
    model_names: list[str],
    output_names: list[str],
    sub_keys: list[Any],
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    combiner = functools.partial(MergeStates, catalog.build(**metric), Need(needs))
    keys = [
        tfma.metrics.MetricKey(name, model, output, sub_key, example_weighted=example_weighted)
        for model in model_names
        for output in output_names
        for sub_key in sub_keys
    ]
    return [
        tfma.metrics.MetricComputation([key], [TakeScoredRows()], combiner(key)) for key in keys
    ]
