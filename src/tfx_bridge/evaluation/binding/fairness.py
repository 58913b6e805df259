"""Fairness Indicators, which TFMA no longer has: eight rates at each threshold, under its names."""

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import config_pb2, metric_arguments
from tfx_bridge.compat.combiners import binary_confusion_matrices
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.binding import catalog
from tfx_bridge.metrics import ratio
from tfx_bridge.metrics.share import Share

_CLASS_NAME = "FairnessIndicators"
_DEFAULTS: dict[str, Any] = {
    "name": "fairness_indicators_metrics",
    "thresholds": [tenth / 10 for tenth in range(1, 10)],
}
# The cells of the confusion matrix that each rate counts, and the others in its denominator.
_RATES = {
    "true_positive_rate": ("tp", "fn"),
    "false_negative_rate": ("fn", "tp"),
    "false_positive_rate": ("fp", "tn"),
    "true_negative_rate": ("tn", "fp"),
    "false_discovery_rate": ("fp", "tp"),
    "false_omission_rate": ("fn", "tn"),
    "positive_rate": ("tp fp", "tn fn"),
    "negative_rate": ("tn fn", "tp fp"),
}


class FairnessRate(tfma.metrics.Metric):
    """One rate at one threshold. As a metric of its own, it can be averaged and gated on."""

    def __init__(self, name: str, rate: str, threshold: float, is_default: bool) -> None:
        computations = tfma.metrics.merge_per_key_computations(_computations)
        super().__init__(
            computations, name=name, rate=rate, threshold=threshold, is_default=is_default
        )


def expanded(eval_config: Any, thresholds: Sequence[float] = ()) -> Any:
    """Returns a copy with a `FairnessRate` for each rate. `thresholds` are the component's."""
    config = config_pb2.EvalConfig()
    config.CopyFrom(eval_config)
    for spec in config.metrics_specs:
        metrics = [new for metric in spec.metrics for new in _rates_for(metric)]
        del spec.metrics[:]
        spec.metrics.extend(metrics)
    if thresholds:
        outputs = {name for spec in config.metrics_specs for name in spec.output_names}
        outputs.update(name for spec in config.model_specs for name in spec.label_keys)
        metrics = [metric for spec in config.metrics_specs for metric in spec.metrics]
        listed = {metric_arguments(m)["name"] for m in metrics if m.module == __name__}
        rates = _rates(_DEFAULTS["name"], thresholds)
        new = [each for each in rates if metric_arguments(each)["name"] not in listed]
        config.metrics_specs.add(metrics=new, output_names=sorted(outputs))
    return config


def _rates_for(metric: Any) -> list[Any]:
    if metric.class_name != _CLASS_NAME or catalog.is_users(metric):
        return [config_pb2.MetricConfig.FromString(metric.SerializeToString())]
    arguments = _DEFAULTS | metric_arguments(metric)
    for name in arguments.keys() - _DEFAULTS.keys():
        raise unknown_name(f"An argument of {_CLASS_NAME}", name, "arguments", _DEFAULTS)
    rates = list(_rates(**arguments))
    if metric.HasField("threshold") or metric.per_slice_thresholds or metric.cross_slice_thresholds:
        raise BridgeError(
            f"{_CLASS_NAME} is several numbers. Put the threshold in its MetricsSpec, under the "
            f"name of one, such as {metric_arguments(rates[0])['name']!r}."
        )
    return rates


def _rates(name: str, thresholds: Any) -> Iterator[Any]:
    is_list = isinstance(thresholds, list | tuple) and thresholds
    if not (is_list and all(isinstance(each, numbers.Real) for each in thresholds)):
        raise BridgeError(f"Fairness thresholds must be a list of numbers, not {thresholds!r}.")
    # All have as many decimals as the longest, as in 0.25 and 0.50.
    decimals = max(1, *(len(str(each)) - len("0.") for each in thresholds))
    is_default = thresholds is _DEFAULTS["thresholds"]
    for threshold in dict.fromkeys(map(float, thresholds)):
        for rate in _RATES:
            full_name = "/".join((name, f"{rate}@{threshold:.{decimals}f}"))
            arguments = {"rate": rate, "threshold": threshold, "is_default": is_default}
            yield catalog.config_of(FairnessRate, name=full_name, **arguments)


def _computations(
    name: str,
    rate: str,
    threshold: float,
    is_default: bool,
    eval_config: Any,
    model_name: str,
    output_name: str,
    sub_key: Any,
    aggregation_type: Any,
    class_weights: Any,
    example_weighted: bool,
) -> list[Any]:
    shared = {
        "model_name": model_name,
        "output_name": output_name,
        "sub_key": sub_key,
        "aggregation_type": aggregation_type,
        "example_weighted": example_weighted,
    }
    key = tfma.metrics.MetricKey(name, **shared)
    matrices = binary_confusion_matrices(
        thresholds=[threshold], eval_config=eval_config, class_weights=class_weights, **shared
    )
    matrices_key = matrices[-1].keys[-1]

    def result(values: dict[Any, Any]) -> dict[Any, float]:
        counted, others = (
            sum(getattr(values[matrices_key], cell)[0] for cell in cells.split())
            for cells in _RATES[rate]
        )
        return {key: Share(ratio(counted, counted + others), counted + others)}

    return [*matrices, tfma.metrics.DerivedMetricComputation([key], result)]
