"""What the metrics of TFMA and Keras read. They do not declare it, so it is listed here.

A user's class has what the library classes that it inherits from have. Its own name says nothing.
"""

import importlib
from typing import Any

import numpy as np

from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.evaluation.binding import catalog
from tfx_bridge.metrics import Need

_LIBRARIES = ("keras", "tf_keras", "tensorflow_model_analysis", "tfx_bridge")
_ROOTS = {"Metric", "Loss"}
# A class that inherits only from these could read anything.
_GENERIC = _ROOTS | {"Mean", "Sum", "Reduce", "MeanMetricWrapper", "LossFunctionWrapper"}
TAKE_IDS = {
    "SparseCategoricalAccuracy",
    "SparseTopKCategoricalAccuracy",
    "SparseCategoricalCrossentropy",
}
READ_THE_ORDER = {
    *("CategoricalAccuracy", "SparseCategoricalAccuracy", "OneHotIoU", "OneHotMeanIoU"),
    *("TopKCategoricalAccuracy", "SparseTopKCategoricalAccuracy"),
}
_CROSS_ENTROPIES = {
    *("CategoricalCrossentropy", "CategoricalCrossEntropy", "SparseCategoricalCrossentropy"),
    "CategoricalFocalCrossentropy",
}
READ_A_DISTRIBUTION = {*_CROSS_ENTROPIES, "CategoricalHinge"}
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
_FLIPS = {"_FlipRateBase", "BooleanFlipRates"}
# These serve a regression too. Of a classifier, they mean its probabilities.
PREFER_PROBABILITIES = _FLIPS | {"Calibration", "CalibrationPlot", "ScoreDistributionPlot"}
READ_NO_LABEL = _FLIPS | {
    *("ExampleCount", "MeanPrediction", "ScoreDistributionPlot", "QueryStatistics"),
    "SymmetricPredictionDifference",
}
IOU = "_IoUBase"
# The arguments by which TFMA's ranking metrics name a feature to read in place of the label.
FEATURE_ARGUMENTS = ("gain_key", "label_key")


def class_of(config: Any) -> type:
    """Returns `object` for a class that cannot be found, which building the metric then reports."""
    found: Any = analysis.stock_metric_class(config.class_name)
    if config.module:
        try:
            named = getattr(importlib.import_module(config.module), config.class_name, None)
        except ImportError:
            return object
        is_keras_3 = isinstance(named, type) and keras_version(named) == 3
        is_tfmas = analysis.registered_metric_class(config.class_name)
        found = (
            named if catalog.is_users(config) or is_keras_3 or (named and not is_tfmas) else found
        )
    return found if isinstance(found, type) else object


def keras_version(metric_class: type) -> int | None:
    """Returns None for what is no Keras metric or loss."""
    packages = {_package(base) for base in metric_class.__mro__ if base.__name__ in _ROOTS}
    return 3 if "keras" in packages else 2 if "tf_keras" in packages else None


def ancestry(config: Any) -> set[str]:
    """The libraries' metrics and losses that the metric is, or inherits from."""
    bases = (base for base in class_of(config).__mro__ if _package(base) in _LIBRARIES)
    return {b.__name__ for b in bases if any(each.__name__ in _ROOTS for each in b.__mro__)}


def runs_users_code(config: Any) -> bool:
    found = class_of(config)
    return _package(found) not in _LIBRARIES or found.__name__ == "MeanMetricWrapper"


def is_known(config: Any) -> bool:
    """Whether it reads as a library's class does: single positions, with labels of a known form."""
    return not runs_users_code(config) or bool(ancestry(config) - _GENERIC)


def reads_scores(config: Any) -> bool:
    return bool(ancestry(config) & (READ_THE_ORDER | READ_A_DISTRIBUTION | READ_PROBABILITIES))


def reads_label(config: Any, spec: Any) -> bool:
    """A user's TFMA metric is not counted, since it may well read none."""
    if runs_users_code(config):
        return bool(keras_version(class_of(config)))
    has_feature = spec.query_key and any(map(metric_arguments(config).get, FEATURE_ARGUMENTS))
    return not (has_feature or ancestry(config) & READ_NO_LABEL)


def needs_of(config: Any, encoding: str) -> Need:
    """For a label that a `LabelTransform` describes."""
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


def inferred_needs_of(config: Any, encoding: str) -> Need:
    """With no `LabelTransform`, only a metric that is left to assume probabilities gets them."""
    classes, arguments, needs = (
        ancestry(config),
        metric_arguments(config),
        needs_of(config, encoding),
    )
    cuts = (arguments.get(name) for name in ("threshold", "thresholds", "left", "right"))
    is_left = all(each is None for each in cuts) or arguments.get("is_default")
    if Need.LOGITS in needs:
        return needs
    if is_left and classes & (READ_PROBABILITIES | _CROSS_ENTROPIES) and Need.UNIT_RANGE in needs:
        return needs
    if is_left and classes & PREFER_PROBABILITIES:
        return Need.SCORES
    return as_it_is(needs)


def as_it_is(needs: Need) -> Need:
    return Need.SCORES | Need.ORDER | (needs & Need.EXCLUSIVE)


def cuts_logits(config: Any) -> bool:
    """Whether its thresholds are at most 0, and so meant for logits."""
    arguments = metric_arguments(config)
    cuts = arguments.get("thresholds", arguments.get("threshold"))
    is_negative = isinstance(cuts, int | float | list) and np.max(cuts, initial=-1) <= 0
    return bool(is_negative and ancestry(config) & POOL_CLASSES)


def pools_classes(config: Any, spec: Any) -> bool:
    arguments = metric_arguments(config)
    is_narrowed = any(arguments.get(name) is not None for name in ("class_id", "top_k"))
    return bool(ancestry(config) & POOL_CLASSES) and not (is_narrowed or is_by_class(spec))


def is_by_class(spec: Any) -> bool:
    return bool(spec.HasField("binarize") or spec.HasField("aggregate"))


def _package(found: type) -> str:
    return found.__module__.partition(".")[0]
