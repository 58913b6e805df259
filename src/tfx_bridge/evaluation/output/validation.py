"""Holds each slice to its thresholds, and gives the outcome as TFMA's `ValidationResult`."""

import collections
import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import json_format

from tfx_bridge.compat import analysis
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.compat.slices import is_cross_gated_by, is_gated_by, is_slice_of
from tfx_bridge.evaluation.aggregate.accumulator import Results
from tfx_bridge.evaluation.binding.thresholds import Threshold
from tfx_bridge.storage.formats import DRIFT_KEY_PREFIX, Json


@dataclasses.dataclass(frozen=True)
class Validator:
    """With no `baseline`, change thresholds are skipped. `exact_keys` need no interval.

    Attributes:
        value_slices: The specs that name a value. A threshold for every slice expects each.
        why_nan: What makes each metric NaN, where that is known.
    """

    thresholds: Sequence[Threshold]
    baseline: str | None
    exact_keys: Collection[Any]
    on_intervals: bool = False
    gates_drift: bool = False
    rubber_stamp: bool = False
    value_slices: Sequence[Any] = ()
    why_nan: Mapping[Any, str] = dataclasses.field(default_factory=dict)

    @property
    def active(self) -> list[Threshold]:
        return [
            each for each in self.thresholds if self.baseline is not None or not each.key.is_diff
        ]

    @property
    def has_verdict(self) -> bool:
        return bool(self.active) or self.gates_drift

    @property
    def _expected(self) -> list[Any]:
        """The value slices that are gated, though no threshold names them."""
        scopes = [each.scope for each in self.active]
        return [spec for spec in self.value_slices if None in scopes and spec not in scopes]

    def of_slice(self, key: tuple, values: Results) -> Any:
        """Its `slicing_details` are the scopes that some threshold was checked for."""
        result = analysis.ValidationResult()
        outcome, details = (
            result.metric_validations_per_slice.add(),
            result.validation_details.slicing_details,
        )
        for threshold in (each for each in self.active if _applies(each.scope, key)):
            if threshold.key in values and (scope := _details(threshold.scope)) not in details:
                details.append(scope)
            failure = self._failure(threshold, values)
            if failure is not None and failure not in outcome.failures:
                outcome.failures.append(failure)
        found = (_details(spec) for spec in self._expected if _is_plain(key, spec))
        details.extend([each for each in found if each not in details])
        if not outcome.failures:
            result.ClearField("metric_validations_per_slice")
        elif analysis.is_cross_slice(key):
            outcome.cross_slice_key.CopyFrom(analysis.cross_slice_message(key))
        else:
            outcome.slice_key.CopyFrom(analysis.slice_message(key))
        return result

    def joined(self, results: Iterable[Any], drift: Sequence[Json] = ()) -> Any:
        """A threshold whose scope has no slice is not met. `drift` is that of details.json."""
        total = analysis.ValidationResult(rubber_stamp=self.rubber_stamp)
        matching: collections.Counter[bytes] = collections.Counter()
        for result in results:
            total.metric_validations_per_slice.extend(result.metric_validations_per_slice)
            matching.update(map(_identity, result.validation_details.slicing_details))
        for identity, scope in {
            _identity(d): d for d in (_details(t.scope) for t in self.active)
        }.items():
            if matching[identity]:
                scope.num_matching_slices = matching[identity]
                total.validation_details.slicing_details.append(scope)
            elif scope.HasField("cross_slicing_spec"):
                total.missing_cross_slices.append(scope.cross_slicing_spec)
            else:
                total.missing_slices.append(scope.slicing_spec)
        if failures := list(_past_max_drift(drift)):
            total.metric_validations_per_slice.add(slice_key={}, failures=failures)
        if self.gates_drift and not total.validation_details.slicing_details:
            total.validation_details.slicing_details.add(slicing_spec={}, num_matching_slices=1)
        absent = (spec for spec in self._expected if not matching[_identity(_details(spec))])
        total.missing_slices.extend(absent)
        faults = (
            total.metric_validations_per_slice,
            total.missing_slices,
            total.missing_cross_slices,
        )
        total.missing_thresholds = not (self.has_verdict or self.rubber_stamp)
        total.validation_ok = not (any(faults) or total.missing_thresholds)
        return total

    def fields(self) -> Json:
        """For details.json: a `ValidationResult` lists neither what passed nor what was skipped."""
        thresholds = [
            {
                "key": json_format.MessageToDict(each.key.to_proto()),
                "rule": json_format.MessageToDict(each.rule),
                "scope": None
                if each.scope is None
                else json_format.MessageToDict(_details(each.scope)),
            }
            for each in self.thresholds
        ]
        return {
            "thresholds": thresholds,
            "thresholds_on": "interval" if self.on_intervals else "value",
        }

    def _failure(self, threshold: Threshold, values: Results) -> Any | None:
        key, rule = threshold.key, threshold.rule
        failure = analysis.ValidationFailure(metric_key=key.to_proto(), metric_threshold=rule)
        if key not in values:
            failure.message = "Metric not found."
            return failure
        try:
            value = float(values[key])
            old = float(values.get(key.make_baseline_key(self.baseline or ""), math.nan))
        except (TypeError, ValueError):
            failure.message = "The metric is not one number."
            return failure
        failure.metric_value.double_value.value = value
        if math.isnan(value):
            failure.message = self.why_nan.get(key._replace(is_diff=False), "")
        if not _meets(rule, value, old):
            return failure
        if not self.on_intervals or key in self.exact_keys:
            return None
        if not getattr(values[key], "bounds", None):
            failure.message = "The value meets the threshold, but it has no 95% interval."
            return failure
        lower, upper = values[key].bounds
        failure.message = (
            f"The value meets the threshold, but its 95% interval, {lower} to {upper}, does not."
        )
        return None if _meets(rule, lower, old) and _meets(rule, upper, old) else failure


def _past_max_drift(models: Sequence[Json]) -> Iterator[Any]:
    for model, each in ((m["model"], feature) for m in models for feature in m["features"]):
        if each["drifted"] and each["limit"] is not None and each["distance"] > each["limit"]:
            yield analysis.ValidationFailure(
                metric_key={"name": DRIFT_KEY_PREFIX + each["feature"], "model_name": model},
                metric_threshold={"value_threshold": {"upper_bound": {"value": each["limit"]}}},
                metric_value={"double_value": {"value": each["distance"]}},
                message="The feature has drifted past max_drift.",
            )


def _meets(rule: Any, value: float, baseline: float) -> bool:
    """`value` is the change, for a change threshold. NaN meets nothing."""
    if rule.HasField("value_threshold"):
        bounds = rule.value_threshold
        lower = bounds.lower_bound.value if bounds.HasField("lower_bound") else -math.inf
        upper = bounds.upper_bound.value if bounds.HasField("upper_bound") else math.inf
        return lower <= value <= upper
    change = rule.change_threshold
    side = 1 if change.direction == config_pb2.MetricDirection.HIGHER_IS_BETTER else -1
    # By the baseline's magnitude, or a fall from a negative value would be a rise.
    share = value / abs(baseline) if baseline else value and value * math.inf
    changes = {"absolute": value, "relative": share}
    return all(
        side * each >= side * getattr(change, name).value
        for name, each in changes.items()
        if change.HasField(name)
    )


def _applies(scope: Any, key: tuple) -> bool:
    is_for_crosses = isinstance(scope, config_pb2.CrossSlicingSpec)
    if is_for_crosses != analysis.is_cross_slice(key):
        return False
    return is_cross_gated_by(key[0], key[1], scope) if is_for_crosses else is_gated_by(key, scope)


def _is_plain(key: tuple, spec: Any) -> bool:
    return not analysis.is_cross_slice(key) and is_slice_of(key, spec)


def _details(scope: Any) -> Any:
    """As in TFMA, a threshold for every slice is counted under the overall one."""
    if isinstance(scope, config_pb2.CrossSlicingSpec):
        return analysis.SlicingDetails(cross_slicing_spec=scope)
    return analysis.SlicingDetails(
        slicing_spec=config_pb2.SlicingSpec() if scope is None else scope
    )


def _identity(message: Any) -> bytes:
    return bytes(message.SerializeToString(deterministic=True))
