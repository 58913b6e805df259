"""Runs the Keras metrics that TFMA cannot, or whose variables it would add up unchecked.

Those are Keras 3's, the user's own, and those that make their variables at the first batch.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import (
    config_pb2,
    default_metric_name,
    metric_arguments,
    stock_metric_class,
)
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.plan.metrics import catalog, stock_classes

_WORD_START = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_BUILT_LATE = {"R2Score", "FBetaScore"}
# Labels, scores and weights.
_Batch = tuple[np.ndarray, ...]


class _State(NamedTuple):
    variables: list[np.ndarray]
    example: _Batch  # One position, from which a new metric makes its variables.


# What is in the variables so far, and the positions that are not yet.
_Accumulator = tuple[_State | None, list[_Batch]]


class KerasMetric(tfma.metrics.Metric):
    def __init__(self, name: str, metric: dict[str, Any]) -> None:
        computations = tfma.metrics.merge_per_key_computations(_computations)
        super().__init__(computations, name=name, metric=metric)


def is_run_here(config: Any) -> bool:
    version = stock_classes.keras_version(stock_classes.class_of(config))
    is_special = catalog.is_users(config) or stock_classes.ancestry(config) & _BUILT_LATE
    return version == 3 or bool(version and is_special)


def adapted(config: Any) -> Any:
    """Returns the `MetricConfig` for TFMA to build: `config` itself, unless it is run here."""
    if not is_run_here(config):
        return config
    name, arguments = default_metric_name(config.class_name), metric_arguments(config)
    if stock_classes.keras_version(stock_classes.class_of(config)) == 3:
        name = _WORD_START.sub("_", config.class_name).lower()
    else:
        arguments = {"name": name, **arguments}
    metric = {"module": config.module, "class_name": config.class_name, "arguments": arguments}
    adapter = config_pb2.MetricConfig()
    catalog.stand_in(adapter, KerasMetric, name=arguments.get("name") or name, metric=metric)
    return adapter


def build(module: str, class_name: str, arguments: dict[str, Any]) -> Any:
    config = config_pb2.MetricConfig(module=module, class_name=class_name)
    metric_class: Any = stock_classes.class_of(config)
    if not catalog.is_users(config) and "R2Score" in stock_classes.ancestry(config):
        # It subtracts sums of squares, which in float32 leaves nothing of labels far from 0.
        # Only Keras 2's computes in float64 when asked to.
        metric_class, arguments = stock_metric_class("R2Score"), {**arguments, "dtype": "float64"}
    if stock_classes.keras_version(metric_class) == 3:
        return metric_class(**arguments)
    return metric_class.from_config(dict(arguments))


def unmergeable(class_name: str) -> BridgeError:
    return BridgeError(
        f"{class_name} cannot be computed in batches: the states of two batches do not add up to "
        "the state of both. Keep only sums in its variables, define merge_state(metrics), or "
        "write it as a tfx_bridge.metrics.Metric."
    )


class _MergeVariables(beam.CombineFn):
    def __init__(self, key: Any, metric: dict[str, Any], reading: dict[str, Any]) -> None:
        self._key, self._metric, self._reading = key, metric, reading
        config = config_pb2.MetricConfig(module=metric["module"], class_name=metric["class_name"])
        metric_class: Any = stock_classes.class_of(config)
        self._is_users = catalog.is_users(config)
        is_built_late = stock_classes.ancestry(config) & _BUILT_LATE
        self._as_in_tfma = stock_classes.keras_version(metric_class) == 2 and not is_built_late
        # Keras 2's own merge_state adds the variables, and Keras 3 has none.
        merger = getattr(metric_class, "merge_state", None)
        self._merges_itself = merger is not None and not merger.__module__.startswith("tf_keras.")

    def create_accumulator(self) -> _Accumulator:
        return None, []

    def add_input(self, accumulator: _Accumulator, inputs: Any) -> _Accumulator:
        accumulator[1].extend(
            tfma.metrics.to_label_prediction_example_weight(inputs, **self._reading)
        )
        return accumulator

    def compact(self, accumulator: _Accumulator) -> _Accumulator:
        state, pending = accumulator
        if not pending:
            return accumulator
        batch = tuple(np.stack(each) for each in zip(*pending, strict=True))
        metric = self._updated(batch)
        new = _State(_variables(metric), tuple(each[:1].copy() for each in batch))
        if self._is_users:
            self._check_merges(new, batch, metric)
        return self._merge(state, new) if state else new, []

    def merge_accumulators(self, accumulators: Iterable[_Accumulator]) -> _Accumulator:
        states = [state for state, _ in map(self.compact, accumulators) if state]
        return functools.reduce(self._merge, states) if states else None, []

    def extract_output(self, accumulator: _Accumulator) -> dict[Any, Any]:
        state = self.compact(accumulator)[0]
        results = _results(self._restored(state)) if state else {"": float("nan")}
        return {self._key._replace(name=self._key.name + k): v for k, v in results.items()}

    def _updated(self, batch: _Batch) -> Any:
        metric, (labels, scores, weights) = build(**self._metric), batch
        if self._as_in_tfma:
            # By position, and with a column of weights.
            metric.update_state(labels, scores, weights)
        else:
            metric.update_state(labels, scores, sample_weight=weights[:, 0])
        return metric

    def _restored(self, state: _State) -> Any:
        metric = self._updated(state.example)
        for variable, value in zip(metric.variables, state.variables, strict=True):
            variable.assign(value.astype(np.asarray(variable).dtype))
        return metric

    def _merge(self, first: _State, second: _State) -> _State:
        if not self._merges_itself:
            pairs = zip(first.variables, second.variables, strict=True)
            return first._replace(variables=[np.asarray(a + b) for a, b in pairs])
        metric = self._restored(first)
        metric.merge_state([self._restored(second)])
        return first._replace(variables=_variables(metric))

    def _check_merges(self, state: _State, batch: _Batch, metric: Any) -> None:
        """A batch merged with itself must equal that batch twice, and be all in the variables."""
        twice = self._updated(tuple(np.concatenate([each, each]) for each in batch))
        pairs = [
            *zip(self._merge(state, state).variables, _variables(twice), strict=True),
            *zip(*(_results(m).values() for m in (self._restored(state), metric)), strict=True),
        ]
        # Float32 sums differ with the order of their terms.
        atol = 1e-5 * len(batch[0])
        if not all(a.shape == b.shape and np.allclose(a, b, 1e-2, atol, True) for a, b in pairs):
            raise unmergeable(self._metric["class_name"])


def _variables(metric: Any) -> list[np.ndarray]:
    return [np.asarray(variable).astype(float) for variable in metric.variables]


def _results(metric: Any) -> dict[str, Any]:
    """By what follows the metric's name, which is nothing unless its result is a dict."""
    result = metric.result()
    named = {f"/{k}": v for k, v in result.items()} if isinstance(result, dict) else {"": result}
    return {name: np.asarray(value, float)[()] for name, value in named.items()}


def _computations(
    name: str,
    metric: dict[str, Any],
    model_name: str,
    output_name: str,
    sub_key: Any,
    aggregation_type: Any,
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    reading = {
        "model_name": model_name,
        "output_name": output_name,
        "sub_key": sub_key,
        "aggregation_type": aggregation_type,
        "class_weights": class_weights,
        "example_weighted": example_weighted,
        "flatten": bool(aggregation_type and aggregation_type.micro_average),
    }
    built = build(**metric)
    for field in ("class_id", "top_k") if stock_classes.keras_version(type(built)) == 2 else ():
        # TFMA puts these in the key, and leaves applying them to the metric.
        if (value := getattr(built, field, None)) is not None:
            sub_key, reading["sub_key"] = tfma.metrics.SubKey(**{field: value}), None
            break
    key = tfma.metrics.MetricKey(
        name, model_name, output_name, sub_key, aggregation_type, example_weighted
    )
    return [tfma.metrics.MetricComputation([key], None, _MergeVariables(key, metric, reading))]
