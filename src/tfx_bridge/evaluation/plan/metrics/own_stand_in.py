"""Presents a `Metric` to TFMA, which gives it its keys and finds its thresholds."""

import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.plan.metrics import catalog
from tfx_bridge.evaluation.score.scored_rows import ScoredRows
from tfx_bridge.evaluation.tally.groups import Groups
from tfx_bridge.evaluation.tally.tally import CellByCell, Sums, Tally, Values
from tfx_bridge.metrics import Level, Metric, Need, Outcomes, Ratio
from tfx_bridge.metrics.metric import part_name


class OwnStandIn(tfma.metrics.Metric):
    """Stands in for `catalog.build(**metric)`, or one `part` of it, in the config that TFMA runs.

    `needs` has the value of its `Need` for each output name, or under "" for all.
    """

    def __init__(
        self, name: str, metric: dict[str, Any], needs: dict[str, int] | None = None, part: str = ""
    ) -> None:
        super().__init__(_computations, name=name, metric=metric, needs=needs or {}, part=part)

    @property
    def compute_confidence_interval(self) -> bool:
        metric = catalog.build(**self.kwargs["metric"])
        return metric.is_number and not metric.is_count


class _MetricTally(Tally):
    def __init__(self, metric: Metric, needs: Need, key: Any, part: str) -> None:
        self.metric, self._needs, self._key, self.part = metric, needs, key, part

    def _outcomes(self, rows: ScoredRows) -> Outcomes:
        outcomes = rows.head(self._key.model_name, self._key.output_name).only(self._needs)
        return outcomes if self._key.example_weighted else outcomes.unweighted()

    def _computed(self, state: Any) -> Values:
        parts = self.metric.parts(state)
        if self.part:
            return {self._key: float(parts.get(self.part, np.nan))}
        value = self.metric.compute(state)
        if self.metric.is_number and not isinstance(value, numbers.Real):
            raise BridgeError(f"{type(self.metric).__name__}.compute must return one number.")
        named = {
            self._key._replace(name=part_name(self._key.name, k)): float(v)
            for k, v in parts.items()
        }
        return named | {self._key: float(value) if self.metric.is_number else value}


class _AnyMetric(_MetricTally, CellByCell):
    def __init__(self, metric: Metric, needs: Need, key: Any, part: str) -> None:
        super().__init__(metric, needs, key, part)
        self.is_resampled = metric.is_number

    def state_maker(self, batch: ScoredRows) -> Callable[[np.ndarray], Any]:
        outcomes, length = self._outcomes(batch), batch.query_rows

        def state_of(rows: np.ndarray) -> Any:
            own = outcomes.take(rows)
            return self.metric.from_batch(own, own.weights(self._key.example_weighted))

        def of_members(members: np.ndarray) -> Any:
            pieces = members[:, None] * length + np.arange(length) if length else [members]
            return functools.reduce(self.metric.merge, map(state_of, pieces), self.metric.empty())

        if length:
            check_rows_count(outcomes)
        return of_members

    def join(self, first: Any, second: Any) -> Any:
        return self.metric.merge(first, second)

    def values(self, state: Any | None) -> Values:
        return self._computed(self.metric.empty() if state is None else state)


class _PlainRatio(_MetricTally, Sums):
    """Its values are found once, however many slices and parts there are."""

    metric: Ratio

    def add_up(self, batch: ScoredRows, groups: Groups) -> list[np.ndarray]:
        return super().add_up(outcomes := self._outcomes(batch), groups.spread(outcomes.counted))

    def terms(self, batch: Outcomes) -> list[np.ndarray]:
        return self.metric.terms(batch, batch.weights(self._key.example_weighted))

    def values(self, *totals: float) -> Values:
        return self._computed(np.array(totals))


def check_rows_count(outcomes: Outcomes) -> None:
    if (outcomes.counted > 1).any():
        raise BridgeError("Metrics with a query_key need one label a row, not a sequence.")
    if not outcomes.counted.all():
        raise BridgeError("Metrics with a query_key need every row's label, but one is left out.")


def own_metrics(computations: Iterable[Any]) -> dict[Any, Metric]:
    """Returns the `Metric` behind each key that has one."""
    tallies = ((each.keys, getattr(each, "combiner", None)) for each in computations)
    return {keys[0]: each.metric for keys, each in tallies if isinstance(each, _MetricTally)}


def parts_asked_for(computations: Iterable[Any]) -> dict[Any, str]:
    tallies = ((each.keys, getattr(each, "combiner", None)) for each in computations)
    return {k[0]: each.part for k, each in tallies if isinstance(each, _MetricTally) and each.part}


def _is_plain_ratio(metric: Metric) -> bool:
    steps = ("empty", "from_batch", "merge")
    is_kept = all(getattr(type(metric), name, None) is getattr(Ratio, name) for name in steps)
    return is_kept and metric.level is not Level.QUERY


def _computations(
    name: str,
    metric: dict[str, Any],
    needs: dict[str, int],
    part: str,
    model_names: list[str],
    output_names: list[str],
    sub_keys: list[Any],
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    def tally(key: Any) -> Tally:
        arguments = metric["arguments"]
        if key.sub_key and "top_k" in arguments:
            arguments = arguments | {"top_k": key.sub_key.top_k}
        built = catalog.build(**metric | {"arguments": arguments})
        own = Need(needs.get(key.output_name, needs.get("", 0)))
        return (_PlainRatio if _is_plain_ratio(built) else _AnyMetric)(built, own, key, part)

    keys = [
        tfma.metrics.MetricKey(name, model, output, sub_key, example_weighted=example_weighted)
        for model in model_names
        for output in output_names
        for sub_key in sub_keys
    ]
    return [tfma.metrics.MetricComputation([key], None, tally(key)) for key in keys]
