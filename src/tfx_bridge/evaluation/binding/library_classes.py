"""What the metrics of TFMA and Keras read. They do not declare it, so it is listed here.

A user's class has what the library classes that it inherits from have. Its own name says nothing.
"""

import importlib
import inspect
import re
from typing import Any

import numpy as np

from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import metric_arguments
from tfx_bridge.evaluation.aggregate.confusion import CURVES
from tfx_bridge.evaluation.binding import catalog
from tfx_bridge.metrics import Direction, Need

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
_YES_OR_NO = POOL_CLASSES | {
    *("Calibration", "CalibrationPlot"),
    *("CoefficientOfDiscrimination", "RelativeCoefficientOfDiscrimination"),
}
# Pooled over rival classes, these are micro averages that no true negative flatters, or pictures.
_MAY_POOL = {
    *("Precision", "Recall", "F1Score", "TruePositives", "FalsePositives", "FalseNegatives"),
    *("ConfusionMatrixAtThresholds", "ConfusionMatrixPlot", "CalibrationPlot"),
}
SUM_SQUARES = {"R2Score", "SquaredPearsonCorrelation"}
# TFMA's default, and Keras's, which `specs_from_metrics` writes out with every other argument.
_TFMA_THRESHOLDS, _KERAS_THRESHOLDS = 10_000, 200
_HIGHER_IS_BETTER = {
    *(CURVES | READ_THE_ORDER | {IOU, "Accuracy", "BinaryAccuracy", "BalancedAccuracy", "NDCG"}),
    *("Precision", "Recall", "Specificity", "NegativePredictiveValue", "F1Score", "FBetaScore"),
    *("TruePositives", "TrueNegatives", "ThreatScore", "MatthewsCorrelationCoefficient"),
    *("FowlkesMallowsIndex", "Informedness", "Markedness", "PositiveLikelihoodRatio"),
    *("DiagnosticOddsRatio", "R2Score", "SquaredPearsonCorrelation", "PearsonCorrelation"),
    *("CoefficientOfDiscrimination", "RelativeCoefficientOfDiscrimination", "CosineSimilarity"),
    *("true_positive_rate", "true_negative_rate"),
}
_LOWER_IS_BETTER = re.compile(
    r"Loss|Error|[Ee]ntropy|Hinge|Poisson|Divergence|FallOut|MissRate|MinLabelPosition"
    r"|NegativeLikelihood|False(Positives|Negatives|Discovery|Omission)|^false_"
)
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
        found = named if catalog.is_users(config) or (named and not _has_twin(config)) else found
    return found if isinstance(found, type) else object


def _has_twin(config: Any) -> bool:
    """Whether TFMA has a class of this name that gives what the Keras 2 one would, and faster."""
    twin = analysis.registered_metric_class(config.class_name)
    is_keras_3 = config.module.partition(".")[0] == "keras"
    if twin is None or is_keras_3 or config.class_name == "F1Score":
        return False
    return metric_arguments(config).keys() <= inspect.signature(twin).parameters.keys()


def is_exact_curve(config: Any, spec: Any) -> bool:
    """Whether it is one of TFMA's curves, and nobody has chosen its thresholds."""
    arguments = metric_arguments(config)
    is_written_out = {"name"} < arguments.keys() & {"name", "summation_method", "class_id"}
    defaults = (None, _TFMA_THRESHOLDS, *([_KERAS_THRESHOLDS] if is_written_out else []))
    is_unset = arguments.get("num_thresholds") in defaults and not arguments.get("thresholds")
    is_tfmas = not (runs_users_code(config) or keras_version(class_of(config)))
    is_top = spec.binarize.top_k_list.values or spec.aggregate.top_k_list.values
    is_unset = is_unset and not (is_top or arguments.get("top_k"))
    return bool(is_unset and is_tfmas and ancestry(config) & CURVES)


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


def direction_of(config: Any) -> Direction:
    """A user's class may have turned its parent's value round, so it must say: `direction`."""
    if runs_users_code(config):
        declared = getattr(class_of(config), "direction", None)
        return declared if isinstance(declared, Direction) else Direction.NEITHER
    names = ancestry(config) | {str(metric_arguments(config).get("rate"))}
    if any(map(_LOWER_IS_BETTER.search, names)):
        return Direction.LOWER_IS_BETTER
    return Direction.HIGHER_IS_BETTER if names & _HIGHER_IS_BETTER else Direction.NEITHER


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


def asks_yes_or_no(config: Any, spec: Any) -> bool:
    """Whether it takes each score for a question of its own, and is not told which class."""
    arguments = metric_arguments(config)
    is_narrowed = arguments.get("class_id") is not None or arguments.get("top_k")
    is_settled = is_narrowed or arguments.get("multi_label") or is_by_class(spec) or spec.query_key
    return bool(ancestry(config) & _YES_OR_NO) and not (is_settled or runs_users_code(config))


def may_pool(config: Any) -> bool:
    return bool(ancestry(config) & _MAY_POOL)


def is_by_class(spec: Any) -> bool:
    return bool(spec.HasField("binarize") or spec.HasField("aggregate"))


def _package(found: type) -> str:
    return found.__module__.partition(".")[0]
