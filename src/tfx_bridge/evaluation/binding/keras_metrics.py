"""Presents a metric or loss of Keras 2 or 3 to TFMA, which then gives it keys and averages it."""

import functools
import re
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import (
    config_pb2,
    default_metric_name,
    metric_arguments,
    stock_metric_class,
    tf_keras,
)
from tfx_bridge.compat.combiners import function_of_mean
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator
from tfx_bridge.evaluation.aggregate.combiners.keras import KerasMean, KerasState, reset
from tfx_bridge.evaluation.aggregate.pairing import Pairing
from tfx_bridge.evaluation.binding import catalog, library_classes

_WORD_START = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# These make their variables at the first batch.
_BUILT_LATE = {"R2Score", "FBetaScore"}


class KerasAdapter(tfma.metrics.Metric):
    """`metric` holds a `MetricConfig`'s fields. TFMA leaves a micro average out of the key."""

    def __init__(self, name: str, metric: dict[str, str], marks_micro: bool) -> None:
        computations = tfma.metrics.merge_per_key_computations(_computations)
        super().__init__(computations, name=name, metric=metric, marks_micro=marks_micro)


def is_keras(config: Any) -> bool:
    return library_classes.keras_version(library_classes.class_of(config)) is not None


def name_of(config: Any) -> str:
    is_keras_3 = library_classes.keras_version(library_classes.class_of(config)) == 3
    default = _WORD_START.sub("_", config.class_name).lower()
    default = default if is_keras_3 else default_metric_name(config.class_name)
    return str(metric_arguments(config).get("name") or default)


def adapted(config: Any, *, shares_name: bool) -> Any:
    """Returns the adapter's `MetricConfig`. With `shares_name`, another metric has its name."""
    fields = {name: getattr(config, name) for name in ("module", "class_name", "config")}
    marks_micro = shares_name or not _is_as_in_tfma(config)
    return catalog.config_of(
        KerasAdapter, name=name_of(config), metric=fields, marks_micro=marks_micro
    )


def build(config: Any) -> Any:
    metric_class: Any = library_classes.class_of(config)
    arguments = metric_arguments(config)
    if "R2Score" in library_classes.ancestry(config) and not catalog.is_users(config):
        # It subtracts sums of squares, which in float32 leaves nothing of labels far from 0.
        # Only Keras 2's computes in float64 when asked to.
        metric_class, arguments = stock_metric_class("R2Score"), {**arguments, "dtype": "float64"}
    is_metric = "Metric" in library_classes.ancestry(config) and not catalog.is_users(config)
    if library_classes.keras_version(metric_class) == 3:
        if is_metric and config.class_name.endswith("Error"):
            arguments["dtype"] = "float64"  # It would round its inputs to its own type.
        return metric_class(**arguments)
    return metric_class.from_config({"name": name_of(config), **arguments})


def _is_as_in_tfma(config: Any) -> bool:
    version = library_classes.keras_version(library_classes.class_of(config))
    return version == 2 and not library_classes.ancestry(config) & _BUILT_LATE


def _accumulator(key: Any, config: Any, pairing: Pairing, built: Any) -> Accumulator:
    classes, is_users = library_classes.ancestry(config), library_classes.runs_users_code(config)
    if "Loss" in classes:
        # Its own reduction would depend on the batches.
        return KerasMean(key, built.call, pairing, is_sum=built.reduction == "sum")
    if not is_users and tf_keras.metrics.MeanMetricWrapper in type(built).__bases__:
        is_share = type(built).__name__.endswith("Accuracy")
        return KerasMean(key, function_of_mean(built), pairing, built.dtype, is_share=is_share)
    if type(built) is tf_keras.metrics.RootMeanSquaredError:
        return KerasMean(key, lambda y, p: (p - y) ** 2, pairing, built.dtype, is_root=True)
    # Keras 2's own merge_state adds the variables, and Keras 3 has none.
    merger = getattr(type(built), "merge_state", None)
    is_reused = not (is_users or classes & _BUILT_LATE) and built.variables
    return KerasState(
        key,
        functools.partial(reset, built) if is_reused else functools.partial(build, config),
        pairing,
        as_in_tfma=_is_as_in_tfma(config),
        merges_itself=merger is not None and not merger.__module__.startswith("tf_keras."),
        is_checked=is_users,
    )


def _computations(
    name: str,
    metric: dict[str, str],
    marks_micro: bool,
    model_name: str,
    output_name: str,
    sub_key: Any,
    aggregation_type: Any,
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    config, applied = config_pb2.MetricConfig(**metric), sub_key
    built = build(config)
    for field in ("class_id", "top_k") if library_classes.keras_version(type(built)) == 2 else ():
        # TFMA puts these in the key, and leaves applying them to the metric.
        if (value := getattr(built, field, None)) is not None:
            sub_key, applied = tfma.metrics.SubKey(**{field: value}), None
            break
    marked = aggregation_type if marks_micro else None
    key = tfma.metrics.MetricKey(name, model_name, output_name, sub_key, marked, example_weighted)
    pairing = Pairing(applied, aggregation_type, class_weights, example_weighted)
    return [tfma.metrics.MetricComputation([key], None, _accumulator(key, config, pairing, built))]
