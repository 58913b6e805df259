"""What the metrics of TFMA and Keras read. They do not declare it, so it is listed here.

A user's class has what the library classes that it inherits from have. Its own name says nothing.
"""

import importlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfx_bridge.compat.analysis import metric_arguments, stock_metric_class
from tfx_bridge.evaluation.plan.metrics import catalog
from tfx_bridge.metrics import Need

_LIBRARIES = ("keras", "tf_keras", "tensorflow_model_analysis", "tfx_bridge")
TAKE_IDS = {
    "SparseCategoricalAccuracy",
    "SparseTopKCategoricalAccuracy",
    "SparseCategoricalCrossentropy",
}
READ_THE_ORDER = {
    *("CategoricalAccuracy", "SparseCategoricalAccuracy", "OneHotIoU", "OneHotMeanIoU"),
    *("TopKCategoricalAccuracy", "SparseTopKCategoricalAccuracy"),
}
READ_A_DISTRIBUTION = {
    *("CategoricalCrossentropy", "CategoricalCrossEntropy", "SparseCategoricalCrossentropy"),
    *("CategoricalFocalCrossentropy", "CategoricalHinge"),
}
# These take each score for a yes-or-no question of its own.
POOL_CLASSES = {
    *("ConfusionMatrixMetricBase", "ConfusionMatrixAtThresholds", "ConfusionMatrixPlot"),
    *("AUC", "Precision", "Recall", "BinaryAccuracy", "FairnessRate"),
    *("SensitivitySpecificityBase", "_ConfusionMatrixConditionCount"),
}
READ_PROBABILITIES = POOL_CLASSES | {
    *("BinaryCrossentropy", "BinaryCrossEntropy", "BinaryFocalCrossentropy", "BinaryIoU"),
    *("MultiClassConfusionMatrixAtThresholds", "MultiClassConfusionMatrixPlot"),
    *("MultiLabelConfusionMatrixPlot", "ConfusionMatrixFeatureSamplerBase"),
    *("CoefficientOfDiscrimination", "RelativeCoefficientOfDiscrimination"),
}
IOU = "_IoUBase"


def class_of(config: Any) -> type:
    """Returns `object` for a class that cannot be found, which building the metric then reports."""
    found: Any = None
    if config.module:
        try:
            found = getattr(importlib.import_module(config.module), config.class_name, None)
        except ImportError:
            return object
    is_keras_3 = isinstance(found, type) and keras_version(found) == 3
    if not (catalog.is_users(config) or is_keras_3):
        found = stock_metric_class(config.class_name) or found
    return found if isinstance(found, type) else object


def keras_version(metric_class: type) -> int | None:
    """Returns None for what is no Keras metric."""
    packages = {_package(base) for base in metric_class.__mro__ if base.__name__ == "Metric"}
    return 3 if "keras" in packages else 2 if "tf_keras" in packages else None


def ancestry(config: Any) -> set[str]:
    """The library classes that the metric is, or inherits from."""
    return {base.__name__ for base in class_of(config).__mro__ if _package(base) in _LIBRARIES}


def runs_users_code(config: Any) -> bool:
    return catalog.is_users(config) or class_of(config).__name__ == "MeanMetricWrapper"


def reads_scores(config: Any) -> bool:
    return bool(ancestry(config) & (READ_THE_ORDER | READ_A_DISTRIBUTION | READ_PROBABILITIES))


def needs_of(config: Any, encoding: str) -> Need:
    classes, arguments = ancestry(config), metric_arguments(config)
    logits = Need.LOGITS if arguments.get("from_logits") else Need.NOTHING
    is_top_k = classes & POOL_CLASSES and arguments.get("top_k") and not arguments.get("thresholds")
    if classes & READ_THE_ORDER or (encoding == "one_hot" and (is_top_k or IOU in classes)):
        return Need.SCORES | Need.EXCLUSIVE
    if classes & READ_A_DISTRIBUTION:
        return Need.DISTRIBUTION | logits
    if classes & READ_PROBABILITIES or encoding == "one_hot":
        return Need.PROBABILITIES | logits
    return Need.SCORES | logits


def by_head(config: Any) -> Iterator[tuple[tuple[str, str], Any, Any]]:
    """Yields each model name and output name with each metric that reads it, and its spec."""
    for spec in config.metrics_specs:
        heads = list(itertools.product(spec.model_names, spec.output_names or [""]))
        for metric in (each for each in spec.metrics if "ExampleCount" not in ancestry(each)):
            yield from ((head, metric, spec) for head in heads)


def pools_classes(config: Any, spec: Any) -> bool:
    arguments = metric_arguments(config)
    is_narrowed = any(arguments.get(name) is not None for name in ("class_id", "top_k"))
    return bool(ancestry(config) & POOL_CLASSES) and not (is_narrowed or is_by_class(spec))


def pooling_note(class_name: str, label: str) -> str:
    return (
        f"{class_name} pools all classes of {label}, as Keras does. For one class against the "
        "rest, give its MetricsSpec binarize, as in binarize { class_ids { values: [1] } }."
    )


def cuts_logits(config: Any) -> bool:
    """Whether its thresholds are at most 0, and so meant for logits."""
    arguments = metric_arguments(config)
    cuts = arguments.get("thresholds", arguments.get("threshold"))
    return isinstance(cuts, int | float | list) and bool(np.max(cuts, initial=-1) <= 0)


def is_by_class(spec: Any) -> bool:
    return bool(spec.HasField("binarize") or spec.HasField("aggregate"))


def _package(found: type) -> str:
    return found.__module__.partition(".")[0]
