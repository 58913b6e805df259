"""Lets TFMA, which knows only Keras 2, run a Keras 3 metric whose variables are sums."""

import importlib
import re
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.plan.metrics import catalog

_WORD_START = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# The sums of the metric's variables, and the positions that are not yet in them.
_State = tuple[list[np.ndarray] | None, list[tuple[np.ndarray, ...]]]


class Keras3Metric(tfma.metrics.Metric):
    def __init__(self, name: str, metric: dict[str, Any]) -> None:
        computations = tfma.metrics.merge_per_key_computations(_computations)
        super().__init__(computations, name=name, metric=metric)


def adapted(config: Any) -> Any:
    """Returns a `MetricConfig` that TFMA can build: `config` itself, unless it is Keras 3's."""
    if not config.module:
        return config
    metric_class = getattr(importlib.import_module(config.module), config.class_name)
    bases = (f"{base.__module__}.{base.__name__}" for base in metric_class.__mro__)
    if "keras.src.metrics.metric.Metric" not in bases:
        return config
    arguments = metric_arguments(config)
    name = arguments.get("name") or _WORD_START.sub("_", config.class_name).lower()
    metric = {"module": config.module, "class_name": config.class_name, "arguments": arguments}
    catalog.stand_in(adapter := type(config)(), Keras3Metric, name=name, metric=metric)
    return adapter


class _SumVariables(beam.CombineFn):
    def __init__(self, key: Any, metric: dict[str, Any]) -> None:
        self._key, self._metric = key, metric

    def create_accumulator(self) -> _State:
        return None, []

    def add_input(self, state: _State, inputs: Any) -> _State:
        state[1].extend(
            tfma.metrics.to_label_prediction_example_weight(
                inputs,
                model_name=self._key.model_name,
                output_name=self._key.output_name,
                sub_key=self._key.sub_key,
                example_weighted=self._key.example_weighted,
                flatten=False,
            )
        )
        return state

    def compact(self, state: _State) -> _State:
        sums, pending = state
        if not pending:
            return state
        labels, scores, weights = (np.stack(each) for each in zip(*pending, strict=True))
        metric = catalog.construct(**self._metric)
        metric.update_state(labels, scores, sample_weight=weights[:, 0])
        return _add(sums, [np.asarray(each, float) for each in metric.variables]), []

    def merge_accumulators(self, states: Iterable[_State]) -> _State:
        total = None
        for state in states:
            total = _add(total, self.compact(state)[0])
        return total, []

    def extract_output(self, state: _State) -> dict[Any, Any]:
        sums, metric = self.compact(state)[0], catalog.construct(**self._metric)
        if sums is None:
            return {self._key: float("nan")}
        if len(sums) != len(metric.variables):
            raise BridgeError(f"{type(metric).__name__} must make its variables in __init__.")
        for variable, value in zip(metric.variables, sums, strict=True):
            variable.assign(value)
        return {self._key: np.asarray(metric.result(), float)[()]}


def _add(first: list[np.ndarray] | None, second: list[np.ndarray] | None) -> Any:
    if first and second:
        return [a + b for a, b in zip(first, second, strict=True)]
    return first or second


def _computations(
    name: str,
    metric: dict[str, Any],
    model_name: str,
    output_name: str,
    sub_key: Any,
    aggregation_type: Any,
    example_weighted: bool,
) -> list[Any]:
    if aggregation_type:
        raise BridgeError(f"{name} is a Keras 3 metric, which cannot be micro-averaged.")
    key = tfma.metrics.MetricKey(name, model_name, output_name, sub_key, None, example_weighted)
    return [tfma.metrics.MetricComputation([key], None, _SumVariables(key, metric))]
