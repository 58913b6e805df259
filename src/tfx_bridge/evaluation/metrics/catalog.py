"""Which `MetricConfig`s run on the fast path, and as what."""

import dataclasses
import json
import re
from typing import Any

from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.metrics import classes, scalars
from tfx_bridge.evaluation.metrics.base import FastMetric

OWN_METRICS: dict[str, type[FastMetric]] = {
    "ExpectedCalibrationError": scalars.ExpectedCalibrationError,
    "MacroF1": classes.MacroF1,
    "MeanReciprocalRank": scalars.MeanReciprocalRank,
    "PerClassReport": classes.PerClassReport,
    "Perplexity": scalars.Perplexity,
    "SequenceAccuracy": scalars.SequenceAccuracy,
    "SkippedLabels": scalars.SkippedLabels,
    "TokenCount": scalars.TokenCount,
    "TopConfusions": classes.TopConfusions,
}
STOCK_COUNTS: dict[str, type[FastMetric]] = {
    "ExampleCount": scalars.ExampleCount,
    "WeightedExampleCount": scalars.WeightedExampleCount,
}
STOCK_CATEGORICAL: dict[str, type[FastMetric]] = {
    "CategoricalAccuracy": scalars.Accuracy,
    "SparseCategoricalAccuracy": scalars.Accuracy,
    "TopKCategoricalAccuracy": scalars.TopKAccuracy,
    "SparseTopKCategoricalAccuracy": scalars.TopKAccuracy,
    "CategoricalCrossentropy": scalars.CrossEntropy,
    "SparseCategoricalCrossentropy": scalars.CrossEntropy,
    "CategoricalCrossEntropy": scalars.CrossEntropy,
}
FAST_METRICS = {**OWN_METRICS, **STOCK_COUNTS, **STOCK_CATEGORICAL}

_STOCK_PACKAGES = ("", "keras", "tf_keras", "tensorflow", "tensorflow_model_analysis", "tfx_bridge")
# Keras writes these into every config. `from_logits` is settled for the whole head.
_COMMON_ARGUMENTS = ("name", "dtype", "axis", "from_logits", "reduction", "fn")


def is_listed(config: Any, metrics: dict[str, type[FastMetric]]) -> bool:
    """A user's class of the same name, from a module of their own, stays theirs."""
    return config.class_name in metrics and config.module.split(".")[0] in _STOCK_PACKAGES


def arguments(config: Any) -> dict[str, Any]:
    """Parses `MetricConfig.config`, whose braces TFMA lets users leave out."""
    text = config.config.strip()
    try:
        return json.loads(text if text.startswith("{") else f"{{{text}}}")
    except json.JSONDecodeError as error:
        raise BridgeError(
            f"The config of metric {config.class_name} is not JSON ({error}): {config.config}"
        ) from error


def fast_metric(class_name: str, given: dict[str, Any]) -> FastMetric:
    metric_class = FAST_METRICS[class_name]
    own = [field.name for field in dataclasses.fields(metric_class)]
    for name in given:
        if name not in (*own, *_COMMON_ARGUMENTS):
            raise unknown_name(f"An argument of {class_name}", name, "arguments", [*own, "name"])
    if given.get("axis", -1) != -1:
        raise BridgeError(f"{class_name}: classes must be on the last axis, so leave out axis.")
    try:
        return metric_class(**{name: given[name] for name in own if name in given})
    except BridgeError as error:
        raise BridgeError(f"{class_name}: {error}") from error


def stand_in(config: Any, metric_class: type, name: str, /, **arguments: Any) -> None:
    """Points a `MetricConfig` at another class. Its thresholds stay."""
    config.class_name, config.module = metric_class.__name__, metric_class.__module__
    config.config = json.dumps({"name": name, **arguments}, sort_keys=True)


def default_name(class_name: str) -> str:
    if class_name == "CategoricalCrossEntropy":
        return "categorical_crossentropy"
    return re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", class_name).lower()
