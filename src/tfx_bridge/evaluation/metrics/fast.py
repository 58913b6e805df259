"""Presents a fast metric to TFMA, which then slices, resamples, diffs and validates it."""

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma

from tfx_bridge.evaluation.metrics import catalog
from tfx_bridge.evaluation.metrics.base import FastMetric
from tfx_bridge.evaluation.scored_rows import EXTRACTS_KEY, ScoredRows


class FastPath(tfma.metrics.Metric):
    """Stands in for the metric `class_name` in the config that TFMA runs."""

    def __init__(self, name: str, class_name: str, arguments: dict[str, Any]) -> None:
        super().__init__(_computations, name=name, class_name=class_name, arguments=arguments)

    @property
    def compute_confidence_interval(self) -> bool:
        metric_class = catalog.FAST_METRICS[self.kwargs["class_name"]]
        return metric_class.is_number and not metric_class.is_count


class TakeScoredRows(tfma.metrics.Preprocessor):
    """Hands a combiner the scored rows. TFMA tells computations apart by this one's name too."""

    def process(self, extracts: dict[str, Any]) -> Iterator[ScoredRows]:
        yield extracts[EXTRACTS_KEY]


class _AddStates(beam.CombineFn):
    def __init__(self, metric: FastMetric, key: Any) -> None:
        self._metric = metric
        self._key = key

    def create_accumulator(self) -> None:
        return None

    def add_input(self, total: Any, rows: ScoredRows) -> Any:
        outcomes = rows.head(self._key.model_name, self._key.output_name)
        state = self._metric.state(outcomes, outcomes.weights(self._key.example_weighted))
        return state if total is None else total + state

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        states = [total for total in totals if total is not None]
        return functools.reduce(operator.add, states) if states else None

    def extract_output(self, total: Any) -> dict[Any, Any]:
        # A bootstrap sample of a small slice can be empty.
        return {self._key: float("nan") if total is None else self._metric.compute(total)}


def _computations(
    name: str,
    class_name: str,
    arguments: dict[str, Any],
    model_names: list[str],
    output_names: list[str],
    sub_keys: list[Any],
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    metric = catalog.fast_metric(class_name, arguments)
    keys = [
        tfma.metrics.MetricKey(name, model, output, sub_key, example_weighted=example_weighted)
        for model in model_names
        for output in output_names
        for sub_key in sub_keys
    ]
    return [
        tfma.metrics.MetricComputation([key], [TakeScoredRows()], _AddStates(metric, key))
        for key in keys
    ]
