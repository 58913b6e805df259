"""Mends what TFMA derives from confusion matrices: its curves, its averages and its shares."""

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import combiners as compat
from tfx_bridge.evaluation.aggregate.accumulator import Accumulator, Results
from tfx_bridge.evaluation.aggregate.combiners.histograms import AtOneThreshold
from tfx_bridge.evaluation.aggregate.combiners.score_curve import ScoreCurve
from tfx_bridge.evaluation.aggregate.pairing import Pairing
from tfx_bridge.metrics.share import Share

# These try every threshold, and so read only the order of the scores.
CURVES = {
    *("AUC", "SensitivityAtSpecificity", "SpecificityAtSensitivity", "PrecisionAtRecall"),
    *("RecallAtPrecision", "RecallAtFalsePositiveRate"),
}
# The cells of the matrix that each rate is a share of.
_DENOMINATORS = {
    **dict.fromkeys(("Recall", "MissRate"), "tp fn"),
    **dict.fromkeys(("Specificity", "FallOut"), "tn fp"),
    **dict.fromkeys(("Precision", "FalseDiscoveryRate"), "tp fp"),
    **dict.fromkeys(("NegativePredictiveValue", "FalseOmissionRate"), "tn fn"),
    **dict.fromkeys(("BinaryAccuracy", "Prevalence", "PredictedPositiveRate"), "tp fp tn fn"),
    "ThreatScore": "tp fp fn",
}
# The lowest values of the other metrics that end at 1. The rarer class limits what they can show.
_LOWEST = {
    **dict.fromkeys((*CURVES, "BalancedAccuracy", "F1Score", "FowlkesMallowsIndex"), 0),
    **dict.fromkeys(("MatthewsCorrelationCoefficient", "Informedness", "Markedness"), -1),
}
_Derived = tfma.metrics.DerivedMetricComputation


def mended(computations: Sequence[Any], classes: Collection[str], *, is_exact: bool) -> list[Any]:
    """Takes one metric's, and its classes. With `is_exact`, a curve tries every score."""
    found = list(computations)
    for index, each in enumerate(computations):
        if compat.gives_matrices(each):
            matrices, metric = each.keys[-1], computations[index + 1]
            if type(metric) is _Derived:
                result = functools.partial(_from_matrices, metric.result, matrices, set(classes))
                found[index + 1] = _Derived(metric.keys, result)
            if better := _in_place_of_histogram(each, computations[index - 1], is_exact=is_exact):
                found[index - 1] = None
                found[index] = tfma.metrics.MetricComputation([matrices], None, better)
    return list(_with_absent_classes(filter(None, found)))


def renamed(computation: Any, keys: Mapping[Any, Any]) -> Any:
    if not keys.keys() & set(computation.keys):
        return computation

    def result(values: Results) -> Results:
        return {keys.get(key, key): value for key, value in computation.result(values).items()}

    return _Derived([keys.get(key, key) for key in computation.keys], result)


def _in_place_of_histogram(derived: Any, histogram: Any, *, is_exact: bool) -> Accumulator | None:
    if (found := compat.histogram_to_matrices(derived)) is None or not compat.kind_of(histogram):
        return None
    pairing = Pairing.of(histogram.combiner, histogram.keys[0])
    if len(found.thresholds) == 1:
        return AtOneThreshold(found.matrices_key, pairing, found.thresholds[0])
    return ScoreCurve(found.matrices_key, pairing) if is_exact else None


def _from_matrices(result: Any, key: Any, classes: set[str], values: Results) -> Results:
    matrices = values[key]
    cells = {name: float(getattr(matrices, name)[0]) for name in ("tp", "tn", "fp", "fn")}
    rarer = min(cells["tp"] + cells["fn"], cells["tn"] + cells["fp"])
    with np.errstate(all="ignore"):
        found = dict(result(values))
    for own, value in found.items():
        if rarer <= 0 and CURVES & classes:
            found[own] = value * math.nan
        elif isinstance(value, float):
            for name in classes & _LOWEST.keys():
                # A sum over many thresholds may miss 1 by its last digit.
                found[own] = Share(round(value, 14), rarer, lowest=_LOWEST[name], is_count=False)
            for name in classes & _DENOMINATORS.keys():
                found[own] = Share(value, sum(map(cells.__getitem__, _DENOMINATORS[name].split())))
    return found


def _with_absent_classes(computations: Iterator[Any]) -> Iterator[Any]:
    """In a weighted macro average, a class with no label weighs nothing, even if it is NaN."""
    for each in computations:
        yield each
        if type(getattr(each, "combiner", None)).__name__ == compat.CLASS_SHARES:
            average = next(computations)
            result = functools.partial(_weighted_average, average.result, each.keys[0])
            yield _Derived(average.keys, result)


def _weighted_average(result: Any, shares_key: Any, values: Results) -> Results:
    shares = values[shares_key]
    absent = (key for key in values if key.sub_key and shares.get(key.sub_key.class_id) == 0)
    return dict(result(values | dict.fromkeys(absent, 0.0)))
