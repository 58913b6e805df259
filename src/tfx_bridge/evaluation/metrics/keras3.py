"""Lets TFMA, which knows only Keras 2, run a Keras 3 metric whose variables are sums."""

import importlib
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.metrics import catalog

# The sums of the metric's variables, and the positions that are not yet in them.
_State = tuple[list[np.ndarray] | None, list[tuple[np.ndarray, ...]]]


class Keras3Metric(tfma.metrics.Metric):
    def __init__(self, name: str, module: str, class_name: str, arguments: dict[str, Any]) -> None:
        super().__init__(
            tfma.metrics.merge_per_key_computations(_computations),
            name=name,
            module=module,
            class_name=class_name,
            arguments=arguments,
        )


def adapted(config: Any) -> Any:
    """Returns a `MetricConfig` that TFMA can build: `config` itself, unless it is Keras 3's."""
    if not config.module:
        return config
    metric_class = getattr(importlib.import_module(config.module), config.class_name)
    bases = (f"{base.__module__}.{base.__name__}" for base in metric_class.__mro__)
    if "keras.src.metrics.metric.Metric" not in bases:
        return config
    arguments = catalog.arguments(config)
    name = arguments.get("name") or catalog.default_name(config.class_name)
    adapter = type(config)()
    catalog.stand_in(
        adapter,
        Keras3Metric,
        name,
        module=config.module,
        class_name=config.class_name,
        arguments=arguments,
    )
    return adapter


class _SumVariables(beam.CombineFn):
    def __init__(self, key: Any, class_path: tuple[str, str], arguments: dict[str, Any]) -> None:
        self._key = key
        self._class_path = class_path
        self._arguments = arguments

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
        metric = self._new_metric()
        metric.update_state(labels, scores, sample_weight=weights[:, 0])
        return _add(sums, [np.asarray(each, float) for each in metric.variables]), []

    def merge_accumulators(self, states: Iterable[_State]) -> _State:
        total = None
        for state in states:
            total = _add(total, self.compact(state)[0])
        return total, []

    def extract_output(self, state: _State) -> dict[Any, Any]:
        sums, metric = self.compact(state)[0], self._new_metric()
        if sums is None:
            return {self._key: float("nan")}
        if len(sums) != len(metric.variables):
            raise BridgeError(f"{self._class_path[1]} must make its variables in __init__.")
        for variable, value in zip(metric.variables, sums, strict=True):
            variable.assign(value)
        return {self._key: np.asarray(metric.result(), float)[()]}

    def _new_metric(self) -> Any:
        module, class_name = self._class_path
        return getattr(importlib.import_module(module), class_name)(**self._arguments)


def _add(first: list[np.ndarray] | None, second: list[np.ndarray] | None) -> Any:
    return (
        [a + b for a, b in zip(first, second, strict=True)] if first and second else first or second
    )


def _computations(
    name: str,
    module: str,
    class_name: str,
    arguments: dict[str, Any],
    model_name: str,
    output_name: str,
    sub_key: Any,
    aggregation_type: Any,
    example_weighted: bool,
) -> list[Any]:
    if aggregation_type:
        raise BridgeError(f"{class_name} is a Keras 3 metric, which cannot be micro-averaged.")
    key = tfma.metrics.MetricKey(name, model_name, output_name, sub_key, None, example_weighted)
    combiner = _SumVariables(key, (module, class_name), arguments)
    return [tfma.metrics.MetricComputation([key], None, combiner)]
