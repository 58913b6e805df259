"""A `tfx_bridge.metrics.Metric` as an accumulator, for one head of one model."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, CellByCell, Results, Sums
from tfx_bridge.evaluation.aggregate.groups import Groups
from tfx_bridge.evaluation.scoring.batch import ScoredBatch
from tfx_bridge.metrics import ExampleCount, Level, Metric, Need, Outcomes, Ratio
from tfx_bridge.metrics.metric import part_name
from tfx_bridge.metrics.share import Share


def accumulator_for(metric: Metric, needs: Need, key: Any) -> Accumulator:
    if type(metric) is ExampleCount:
        return _RowCount(metric, needs, key)
    steps = ("empty", "from_batch", "merge")
    is_ratio = all(getattr(type(metric), name, None) is getattr(Ratio, name) for name in steps)
    is_plain = is_ratio and metric.level is not Level.QUERY
    return (_PlainRatio if is_plain else _AnyMetric)(metric, needs, key)


def check_one_label_a_row(outcomes: Outcomes) -> None:
    if (outcomes.counted > 1).any():
        raise BridgeError("Metrics with a query_key need one label a row, not a sequence.")
    if not outcomes.counted.all():
        raise BridgeError("Metrics with a query_key need every row's label, but one is left out.")


def _as_float(number: Any) -> float:
    return number if isinstance(number, Share) else float(number)


class _MetricAdapter:
    def __init__(self, metric: Metric, needs: Need, key: Any) -> None:
        self.metric, self._needs, self._key = metric, needs, key

    def _outcomes(self, batch: ScoredBatch) -> Outcomes:
        outcomes = batch.head(self._key.model_name, self._key.output_name).only(self._needs)
        return outcomes if self._key.example_weighted else outcomes.unweighted()

    def _computed(self, state: Any) -> Results:
        value = self.metric.compute(state)
        if self.metric.is_number and not isinstance(value, numbers.Real):
            raise BridgeError(f"{type(self.metric).__name__}.compute must return one number.")
        parts = {
            self._key._replace(name=part_name(self._key.name, name)): _as_float(number)
            for name, number in self.metric.parts(state).items()
        }
        return parts | {self._key: _as_float(value) if self.metric.is_number else value}


class _AnyMetric(_MetricAdapter, CellByCell):
    def __init__(self, metric: Metric, needs: Need, key: Any) -> None:
        super().__init__(metric, needs, key)
        self.is_resampled = metric.is_number or type(metric).parts is not Metric.parts

    def state_maker(self, batch: ScoredBatch) -> Callable[[np.ndarray], Any]:
        outcomes, length = self._outcomes(batch), batch.query_rows
        self._check_ids(outcomes, is_query=bool(length))
        if length:
            check_one_label_a_row(outcomes)

        def state_of(rows: np.ndarray) -> Any:
            chosen = outcomes.take(rows)
            return self.metric.from_batch(chosen, chosen.weights(self._key.example_weighted))

        def of_members(members: np.ndarray) -> Any:
            pieces = members[:, None] * length + np.arange(length) if length else [members]
            return functools.reduce(self.metric.merge, map(state_of, pieces), self.metric.empty())

        return of_members

    def join(self, first: Any, second: Any) -> Any:
        return self.metric.merge(first, second)

    def values(self, state: Any | None) -> Results:
        return self._computed(self.metric.empty() if state is None else state)

    def _check_ids(self, outcomes: Outcomes, *, is_query: bool) -> None:
        """A state by id would mix up classes whose ids hold for one batch alone."""
        first, kind = outcomes.first_local_id, type(self.metric)
        has_local_ids = first is not None and len(outcomes.class_names) > first
        knows_names = Need.NAMES in self._needs or kind.__module__.startswith("tfx_bridge.")
        reads_ids = self._needs & (Need.ACTUAL | Need.PREDICTED)
        if has_local_ids and reads_ids and (is_query or not knows_names):
            raise BridgeError(
                f"{kind.__name__} reads class ids, and {outcomes.class_names[-1]!r} has none. List "
                "all the classes as class_names=, or add Need.NAMES and keep its state by name."
            )


class _RowCount(_MetricAdapter, Sums):
    """Nearly every config has it, so it is not worked out one slice at a time."""

    def terms(self, batch: ScoredBatch) -> list[np.ndarray]:
        return [self._outcomes(batch).row_weight]

    def values(self, *totals: float) -> Results:
        return {self._key: totals[0]}


class _PlainRatio(_MetricAdapter, Sums):
    """Its terms are found once, however many slices and folds there are."""

    metric: Ratio

    def add(self, batch: ScoredBatch, groups: Groups) -> list[np.ndarray]:
        return super().add(outcomes := self._outcomes(batch), groups.spread(outcomes.counted))

    def terms(self, batch: Outcomes) -> list[np.ndarray]:
        part, whole = self.metric.terms(batch, batch.weights(self._key.example_weighted))
        return [part, whole, (part != 0) & (part != whole)]

    def values(self, *totals: float) -> Results:
        part, whole, neither = totals
        results = self._computed(np.array([part, whole]))
        if not neither and type(self.metric).compute is Ratio.compute:
            # Every position is a hit or a miss, though the metric may not have said so.
            results[self._key] = Share(results[self._key], whole)
        return results
