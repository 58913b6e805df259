"""Holds each slice to its thresholds with TFMA's validator, and joins the results."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis
from tfx_bridge.evaluation.plan.metrics.thresholds import thresholds_by_key
from tfx_bridge.evaluation.tally.tally import Values


@dataclasses.dataclass(frozen=True)
class Validator:
    config: Any
    thresholds_on: str = "value"
    rubber_stamp: bool = False

    @functools.cached_property
    def has_thresholds(self) -> bool:
        return bool(self._keys)

    def of_slice(self, key: tuple, metrics: Values) -> Any:
        if not self.has_thresholds:
            return analysis.ValidationResult(validation_ok=True)
        result = analysis.validate_metrics((key, metrics), self._gated)
        if self.thresholds_on == "interval":
            ends = dict(self._intervals(metrics))
            for side in (0, 1):
                at_end = metrics | {name: interval[side] for name, interval in ends.items()}
                more = analysis.validate_metrics((key, at_end), self._gated)
                _add_failures(result, more, metrics, ends)
        return result

    def joined(self, results: Iterable[Any]) -> Any:
        """TFMA takes every cross slice for the overall one, and then reports it as missing."""
        combine, total = analysis.CombineValidations(self._gated, self.rubber_stamp), None
        crosses: collections.Counter[bytes] = collections.Counter()
        for result in results:
            details = result.validation_details.slicing_details
            for own in [each for each in details if each.HasField("cross_slicing_spec")]:
                crosses[_identity(own.cross_slicing_spec)] += 1
                details.remove(own)
            total = combine.add_input(total, result)
        total = combine.extract_output(total)
        for spec in [each for each in total.missing_cross_slices if _identity(each) in crosses]:
            total.validation_details.slicing_details.add(
                cross_slicing_spec=spec, num_matching_slices=crosses[_identity(spec)]
            )
            total.missing_cross_slices.remove(spec)
            faults = (total.metric_validations_per_slice, total.missing_slices)
            total.validation_ok = not (any(faults) or total.missing_cross_slices)
        return total

    def _intervals(self, metrics: Values) -> Iterator[tuple[Any, tuple[float, float]]]:
        """A count is exact. Any other number without an interval gets NaN, which meets nothing."""
        baselines = {spec.name for spec in self.config.model_specs if spec.is_baseline}
        for key in self._keys & metrics.keys():
            if key.model_name in baselines or key in self._counts:
                continue
            if isinstance(metrics[key], analysis.WithInterval):
                _, lower, upper = analysis.mean_and_interval(metrics[key])
                yield key, (float(lower), float(upper))
            else:
                yield key, (math.nan, math.nan)

    @functools.cached_property
    def _keys(self) -> set[Any]:
        return set(thresholds_by_key(self._gated))

    @functools.cached_property
    def _counts(self) -> frozenset[Any]:
        return analysis.keys_without_intervals(self._gated.metrics_specs, self._gated)

    @functools.cached_property
    def _gated(self) -> Any:
        """The config without the other metrics, which TFMA would build again for every slice."""
        config = analysis.config_pb2.EvalConfig()
        config.CopyFrom(self.config)
        for spec in config.metrics_specs:
            for metric in list(spec.metrics):
                by_slice = metric.per_slice_thresholds or metric.cross_slice_thresholds
                if not (metric.HasField("threshold") or by_slice):
                    spec.metrics.remove(metric)
        return config


def _add_failures(
    result: Any, more: Any, metrics: Values, ends: Mapping[Any, tuple[float, float]]
) -> None:
    """Adds what fails at one end of its interval to one slice's result, unless it is there."""
    for failed in more.metric_validations_per_slice:
        if result.validation_ok:
            result.metric_validations_per_slice.append(failed)
            result.metric_validations_per_slice[0].ClearField("failures")
            result.validation_ok = False
        failures = result.metric_validations_per_slice[0].failures
        for failure in failed.failures:
            what = failure.metric_key, failure.metric_threshold
            if what not in [(each.metric_key, each.metric_threshold) for each in failures]:
                key = tfma.metrics.MetricKey.from_proto(failure.metric_key)
                failure.metric_value.double_value.value = float(metrics[key])
                failure.message = _shortfall(*ends[key])
                failures.append(failure)


def _shortfall(lower: float, upper: float) -> str:
    if math.isnan(lower):
        return "The value meets the threshold, but it has no 95% interval."
    return f"The value meets the threshold, but its 95% interval, {lower} to {upper}, does not."


def _identity(spec: Any) -> bytes:
    return bytes(spec.SerializeToString(deterministic=True))
