"""What TFMA's combiners and Keras's metrics keep private, and what they hand to derived metrics."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorflow_model_analysis.contrib.aggregates import binary_confusion_matrices as _counts
from tensorflow_model_analysis.metrics import (
    binary_confusion_matrices as _binary,
    calibration_histogram as _histogram,
    metric_types,
    metric_util,
    multi_class_confusion_matrix_metrics as _multi_class,
    multi_label_confusion_matrix_plot as _multi_label,
    score_distribution_plot as _scores,
)

Bucket, BUCKETS = _histogram.Bucket, _histogram.DEFAULT_NUM_BUCKETS
Matrix, ThresholdEntry = _counts.Matrix, _counts._ThresholdEntry
Matrices, binary_confusion_matrices = _binary.Matrices, _binary.binary_confusion_matrices
ClassPair, NO_CLASS = _multi_class.MatrixEntryKey, _multi_class.NO_PREDICTED_CLASS_ID
LabelCounts = _multi_label._ConfusionMatrix
CLASS_SHARES = "_ClassWeightsFromLabelsCombiner"

_COMMON = ("aggregation_type", "class_weights", "example_weighted")
# By combiner, the private attributes that are read beside the common ones.
_SETTINGS = {
    "_BinaryConfusionMatrixCombiner": ("enable_fractional_labels", "example_id_key"),
    "_BinaryCrossEntropyCombiner": ("from_logits", "label_smoothing"),
    "_BooleanFlipCountsCombiner": ("baseline_model_name", "threshold"),
    "_CalibrationHistogramCombiner": (
        *("left", "range", "num_buckets", "fractional_labels", "prediction_based_bucketing"),
    ),
    "_CategoricalCrossEntropyCombiner": ("from_logits", "label_smoothing"),
    CLASS_SHARES: ("class_ids",),
    "_MinLabelPositionCombiner": ("label_key",),
    "_MultiClassConfusionMatrixCombiner": ("thresholds",),
    "_MultiLabelConfusionMatrixPlotCombiner": ("thresholds",),
    "_NDCGCombiner": ("gain_key",),
    "_SymmetricPredictionDifferenceCombiner": ("baseline_model_name",),
}


def kind_of(computation: Any) -> str | None:
    """Returns the class name of one of TFMA's own combiners, if it reads the standard inputs."""
    combiner = computation.combiner
    readers = (
        metric_util.to_label_prediction_example_weight,
        _scores._extract_prediction_and_weight,
    )
    is_tfmas = type(combiner).__module__.startswith("tensorflow_model_analysis.")
    is_standard = only_filter(computation.preprocessors) and _reader(combiner) in (None, *readers)
    return type(combiner).__name__ if is_tfmas and is_standard else None


def settings_of(combiner: Any) -> types.SimpleNamespace:
    """Returns a combiner's arguments. One that TFMA has renamed is an AttributeError."""
    found = {name: getattr(combiner, f"_{name}", None) for name in _COMMON}
    found |= {n: getattr(combiner, f"_{n}") for n in _SETTINGS.get(type(combiner).__name__, ())}
    if matrices := getattr(combiner, "_binary_confusion_matrices", None):
        found["thresholds"] = matrices._thresholds
    reads_no_label = _reader(combiner) is _scores._extract_prediction_and_weight
    return types.SimpleNamespace(**found, reads_no_label=reads_no_label)


def _reader(combiner: Any) -> Any:
    return getattr(combiner, "_extract_label_prediction_and_weight", None)


def only_filter(preprocessors: Sequence[Any]) -> bool:
    """If so, TFMA runs none of them, and gives the combiner its standard inputs."""
    kinds = [type(each) for each in preprocessors]
    return kinds in ([], [metric_types.StandardMetricInputsPreprocessor])


def gives_matrices(computation: Any) -> bool:
    """Whether it is the derived computation that gives confusion matrices."""
    name = getattr(getattr(computation, "result", None), "__qualname__", "")
    return name == f"{binary_confusion_matrices.__name__}.<locals>.result"


class HistogramToMatrices(NamedTuple):
    thresholds: Sequence[float]
    histogram_key: Any
    matrices_key: Any


def histogram_to_matrices(derived: Any) -> HistogramToMatrices | None:
    """Recognizes the derived computation that turns a histogram into confusion matrices."""
    if not gives_matrices(derived):
        return None
    closure = inspect.getclosurevars(derived.result).nonlocals
    names = ("thresholds", "input_metric_key", "matrices_key")
    return (
        HistogramToMatrices(*map(closure.__getitem__, names)) if closure["use_histogram"] else None
    )


def mean_of_totals(derived: Any) -> tuple[Any, str] | None:
    """Recognizes the mean label or prediction. Returns the key of its totals, and its own total."""
    totals = {
        "_mean_label.<locals>.result": "total_weighted_labels",
        "_mean_prediction.<locals>.result": "total_weighted_predictions",
    }
    if not (total := totals.get(getattr(derived.result, "__qualname__", ""))):
        return None
    return inspect.getclosurevars(derived.result).nonlocals[
        "weighted_labels_predictions_key"
    ], total


def function_of_mean(metric: Any) -> functools.partial:
    """Returns the function of each example that a Keras 2 `MeanMetricWrapper` averages."""
    return functools.partial(metric._fn, **metric._fn_kwargs)


def keras_mask(values: Any) -> Any:
    """Returns the mask by which a loss with `ignore_class` marks what counts, or None."""
    return getattr(values, "_keras_mask", None)
