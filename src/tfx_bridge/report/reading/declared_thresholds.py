"""The thresholds that an `EvalConfig` declares, found without creating any metric from it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow_model_analysis as tfma
from google.protobuf import json_format

from tfx_bridge.compat.analysis import SlicingDetails, config_pb2, metric_arguments
from tfx_bridge.compat.slices import is_cross_gated_by, is_gated_by
from tfx_bridge.report import text
from tfx_bridge.report.reading.tfma_values import Key, aggregation_of, optional
from tfx_bridge.storage.formats import Json


class Rule(NamedTuple):
    """A value threshold or a change threshold."""

    is_change: bool
    lower: float | None = None
    upper: float | None = None
    absolute: float | None = None
    relative: float | None = None
    higher_is_better: bool | None = None

    @classmethod
    def all_in(cls, threshold: Any) -> Iterator["Rule"]:
        if threshold.HasField("value_threshold"):
            bounds = threshold.value_threshold
            lower, upper = optional(bounds, "lower_bound"), optional(bounds, "upper_bound")
            higher = None if (lower is None) == (upper is None) else upper is None
            yield cls(False, lower=lower, upper=upper, higher_is_better=higher)
        if threshold.HasField("change_threshold"):
            change, directions = threshold.change_threshold, config_pb2.MetricDirection
            higher = {directions.HIGHER_IS_BETTER: True, directions.LOWER_IS_BETTER: False}.get(
                change.direction
            )
            absolute, relative = optional(change, "absolute"), optional(change, "relative")
            yield cls(True, absolute=absolute, relative=relative, higher_is_better=higher)

    def bounds(self, baseline: float | None) -> list[float]:
        """Returns the numbers that the value, or the change, is held against."""
        scaled = (
            None if self.relative is None or baseline is None else self.relative * abs(baseline)
        )
        bounds = (self.lower, self.upper, self.absolute, scaled)
        return [bound for bound in bounds if bound is not None and math.isfinite(bound)]

    def margin(self, value: float, baseline: float | None) -> float:
        """Returns how far inside the rule a value or a change is, which is negative outside it."""
        side = -1 if self.higher_is_better is False else 1
        limits = [(self.lower, 1), (self.upper, -1), (self.absolute, side)]
        if self.relative is not None and baseline:
            limits.append((self.relative * abs(baseline), side))
        finite = [(at, sign) for at, sign in limits if at is not None and math.isfinite(at)]
        margins = (sign * (value - at) for at, sign in finite)
        return -math.inf if math.isnan(value) else min(margins, default=math.inf)

    def __str__(self) -> str:
        if self.is_change:
            limits = (
                [] if self.absolute is None else [f"{self.absolute:+.6g}" if self.absolute else "0"]
            )
            limits += [] if self.relative is None else [f"{100 * self.relative:+.6g}%"]
            side = {True: "at least", False: "at most", None: "within"}[self.higher_is_better]
            return f"a change of {side} {' and '.join(limits)}" if limits else "any change"
        lower, upper = text.bound(self.lower or 0), text.bound(self.upper or 0)
        if self.upper is None:
            return "any number" if self.lower is None else f"at least {lower}"
        return f"at most {upper}" if self.lower is None else f"between {lower} and {upper}"


class Scope:
    """The slices that a threshold is for: a `SlicingSpec`, a `CrossSlicingSpec`, or all."""

    def __init__(self, spec: Any = None) -> None:
        self._is_cross = isinstance(spec, config_pb2.CrossSlicingSpec)
        first = spec.baseline_spec if self._is_cross else spec
        others = list(spec.slicing_specs) if self._is_cross else []
        self._spec = spec
        self.name = text.EVERY_SLICE if first is None else _spec_name(first)
        if self._is_cross:
            self.name += f" minus {' or '.join(map(_spec_name, others)) or 'any other slice'}"

    def covers(self, features: Json, versus: Json | None) -> bool:
        if self._is_cross != (versus is not None):
            return False
        if versus is None:
            return is_gated_by(tuple(features.items()), self._spec)
        return is_cross_gated_by(tuple(features.items()), tuple(versus.items()), self._spec)


@dataclasses.dataclass
class Declared:
    """One rule, on one metric of one `MetricsSpec`."""

    spec: Any
    class_name: str
    arguments: Json
    rule: Rule
    scope: Scope

    @property
    def name(self) -> str:
        """Rouge, and the metrics of one class, take their default name from an argument."""
        given = self.arguments.get("name") or self.arguments.get("rouge_type")
        of_class = [str(self.arguments["class_name"])] if "class_name" in self.arguments else []
        return str(given or "/".join([self.class_name, *of_class]))

    def keys_among(self, keys: Sequence[Key]) -> list[Key]:
        named = [key for key in keys if key.name == self.name]
        if not named and not self.arguments.get("name"):
            named = [key for key in keys if _letters(key.name) == _letters(self.name)]
        fitting = list(filter(self._fits, named))
        # A spec that names no output is for the model as a whole, if that has the metric.
        return [key for key in fitting if not key.output] or fitting

    def _fits(self, key: Key) -> bool:
        spec, weights = self.spec, self.spec.example_weights
        # A lone model loses its name.
        if key.model and spec.model_names and key.model not in spec.model_names:
            return False
        if spec.output_names and key.output not in spec.output_names:
            return False
        if weights.weighted != weights.unweighted and key.weighted == weights.unweighted:
            return False
        places = self.arguments.get("top_k_list") or [self.arguments.get("top_k")]
        places = places if isinstance(places, list) else [places]
        own = [(self.arguments.get("class_id"), None, k, None) for k in places]
        if not self.class_name:
            own.append((None, None, key.top_k, None))  # A threshold by name is for each k.
        return (key.class_id, key.k, key.top_k, key.aggregation) in (_sub_keys(spec) or own)


def recorded_thresholds(entries: Sequence[Json]) -> Iterator[tuple[Key, Rule, Scope]]:
    """Reads the thresholds in details.json, each of which is already tied to its key."""
    for entry in entries:
        key = Key.of(json_format.ParseDict(entry["key"], tfma.metrics.MetricKey("").to_proto()))
        (rule,) = Rule.all_in(json_format.ParseDict(entry["rule"], config_pb2.MetricThreshold()))
        scope = json_format.ParseDict(entry["scope"] or {}, SlicingDetails())
        kind = scope.WhichOneof("slicing_spec_oneof")
        yield key, rule, Scope(getattr(scope, kind) if kind else None)


def declared_thresholds(eval_config: Any) -> Iterator[Declared]:
    for spec in eval_config.metrics_specs:
        for class_name, arguments, plain, per_slice, cross_slice in _holders(spec):
            scoped = [(plain, None)] if plain is not None else []
            scoped += [(each.threshold, s) for each in per_slice for s in each.slicing_specs]
            scoped += [
                (each.threshold, s) for each in cross_slice for s in each.cross_slicing_specs
            ]
            for threshold, slices in scoped:
                for rule in Rule.all_in(threshold):
                    yield Declared(spec, class_name, arguments, rule, Scope(slices))


def _holders(spec: Any) -> Iterator[tuple[str, Json, Any, Any, Any]]:
    for metric in spec.metrics:
        sliced = metric.per_slice_thresholds, metric.cross_slice_thresholds
        yield metric.class_name, _arguments(metric), metric.threshold, *sliced
    for name in sorted(spec.thresholds):
        yield "", {"name": name}, spec.thresholds[name], (), ()
    for name in sorted(spec.per_slice_thresholds):
        yield "", {"name": name}, None, spec.per_slice_thresholds[name].thresholds, ()
    for name in sorted(spec.cross_slice_thresholds):
        yield "", {"name": name}, None, (), spec.cross_slice_thresholds[name].thresholds


def _arguments(metric: Any) -> Json:
    try:
        return metric_arguments(metric)
    except ValueError:
        return {}


def _sub_keys(spec: Any) -> list[tuple[Any, ...]]:
    keys: list[tuple[Any, ...]] = [(c, None, None, None) for c in spec.binarize.class_ids.values]
    keys += [(None, k, None, None) for k in spec.binarize.k_list.values]
    keys += [(None, None, k, None) for k in spec.binarize.top_k_list.values]
    if spec.HasField("aggregate"):
        top_ks = spec.aggregate.top_k_list.values or [None]
        keys += [(None, None, k, aggregation_of(spec.aggregate)) for k in top_ks]
    return keys


def _letters(name: str) -> str:
    """A metric's default name is its class's, but for case and underscores."""
    return name.replace("_", "").lower()


def _spec_name(spec: Any) -> str:
    parts = [f"each {key}" for key in spec.feature_keys]
    parts += [f"{key}={value}" for key, value in sorted(spec.feature_values.items())]
    return ", ".join(parts) or spec.slice_keys_sql or "Overall"
