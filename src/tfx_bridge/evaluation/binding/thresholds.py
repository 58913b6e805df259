"""Finds the keys that each threshold of a config is for. One that meets no metric is refused."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.binding.binding import Binding
from tfx_bridge.evaluation.binding.own_metrics import OwnBinding
from tfx_bridge.metrics.metric import is_part_of

# A `MetricThreshold`, and the `SlicingSpec` or `CrossSlicingSpec` that it is limited to, if any.
Scoped = tuple[Any, Any]


@dataclasses.dataclass(frozen=True)
class Threshold:
    """`rule` is a `MetricThreshold` of one kind. The `key` of a change threshold `is_diff`."""

    key: Any
    rule: Any
    scope: Any = None


def thresholds_in(
    metrics_specs: Sequence[Any], bindings: Sequence[Binding], baseline: str | None
) -> list[Threshold]:
    """Includes the change thresholds that a job with no baseline skips."""
    keyed = [
        (key, scoped)
        for binding in bindings
        for scoped in _on_metric(binding.spec.metrics[0])
        for key in _keys_of_metric(binding, bindings)
    ]
    keyed += [
        (key, scoped)
        for spec in metrics_specs
        for name, scoped in _by_name(spec)
        for key in _keys_named(name, spec, bindings)
    ]
    found: list[Threshold] = []
    for key, (rule, scope) in keyed:
        for each in _split(key, rule, scope) if key.model_name != baseline else ():
            found += [] if each in found else [each]
    if baseline is not None:
        _check_directions(found, bindings)
    return found


def scopes_in(metrics_specs: Sequence[Any]) -> Iterator[Any]:
    """Yields the slices and cross slices that thresholds are limited to."""
    for spec in metrics_specs:
        scoped = [each for metric in spec.metrics for each in _on_metric(metric)]
        scoped += [each for _, each in _by_name(spec)]
        yield from (scope for rule, scope in scoped if scope is not None and rule.ByteSize())


def _check_directions(thresholds: Sequence[Threshold], bindings: Sequence[Binding]) -> None:
    """A limit on how much better a model may get is no gate, unless there is also the opposite."""
    directions = collections.defaultdict(set)
    for each in thresholds:
        if each.key.is_diff and not isinstance(each.scope, config_pb2.CrossSlicingSpec):
            name = config_pb2.MetricDirection.Name(each.rule.change_threshold.direction)
            directions[each.key._replace(is_diff=False)].add(name)
    for key, names in directions.items():
        owners = (b for b in bindings if key in b.keys or _is_own_part(key.name, b))
        if (right := next(owners).direction_of(key)) and right.name not in names:
            raise BridgeError(
                f"The change threshold on {key.name!r} says {min(names)}, so a worse model would "
                f"pass it. Set its direction to {right.name}, or add a second one that has it."
            )


def _is_own_part(name: str, binding: Binding) -> bool:
    return isinstance(binding, OwnBinding) and is_part_of(name, binding.name)


def _on_metric(metric: Any) -> Iterator[Scoped]:
    if metric.HasField("threshold"):
        yield metric.threshold, None
    yield from _scoped([*metric.per_slice_thresholds, *metric.cross_slice_thresholds])


def _by_name(spec: Any) -> Iterator[tuple[str, Scoped]]:
    yield from ((name, (spec.thresholds[name], None)) for name in sorted(spec.thresholds))
    for named in (spec.per_slice_thresholds, spec.cross_slice_thresholds):
        for name in sorted(named):
            yield from ((name, each) for each in _scoped(named[name].thresholds))


def _scoped(thresholds: Sequence[Any]) -> Iterator[Scoped]:
    for each in thresholds:
        is_cross = isinstance(each, config_pb2.CrossSliceMetricThreshold)
        scopes = each.cross_slicing_specs if is_cross else each.slicing_specs
        if not scopes:
            raise BridgeError("A per-slice or cross-slice threshold names no slice. Give it one.")
        yield from ((each.threshold, scope) for scope in scopes)


def _split(key: Any, rule: Any, scope: Any) -> Iterator[Threshold]:
    if rule.HasField("value_threshold"):
        yield Threshold(key, type(rule)(value_threshold=rule.value_threshold), scope)
    if rule.HasField("change_threshold"):
        change = type(rule)(change_threshold=rule.change_threshold)
        if not change.change_threshold.direction:
            raise BridgeError(
                f"The change threshold on {key.name!r} has no direction. Set it to "
                "HIGHER_IS_BETTER or LOWER_IS_BETTER."
            )
        if not change.change_threshold.HasField("relative"):
            change.change_threshold.absolute.SetInParent()  # With no amount, it is 0.
        yield Threshold(key.make_diff_key(), change, scope)


def _keys_of_metric(binding: Binding, bindings: Sequence[Binding]) -> list[Any]:
    keys = [key for key in binding.number_keys if key.name == binding.name]
    if binding.keys and not keys:
        raise _unknown(binding.name or binding.spec.metrics[0].class_name, bindings)
    return keys


def _keys_named(name: str, spec: Any, bindings: Sequence[Binding]) -> list[Any]:
    """A name may also be that of a part of a `Metric`, such as "entity_f1/recall"."""
    named = [(each, key) for each in bindings for key in each.number_keys if key.name == name]
    named = named or [
        (each, each.keys[0]._replace(name=name)) for each in bindings if _is_own_part(name, each)
    ]
    if not named:
        raise _unknown(name, bindings)
    keys = [
        key
        for each, key in named
        if (each.spec.binarize, each.spec.aggregate) == (spec.binarize, spec.aggregate)
        if key.model_name in spec.model_names
        if key.output_name in (spec.output_names or [key.output_name])
    ]
    if not keys:
        raise BridgeError(
            f"There is a threshold on {name!r}, but that metric is not computed with the same "
            "model_names, output_names, binarize and aggregate. Set it on the MetricConfig."
        )
    # A spec that names no output is for the model as a whole, if that has the metric.
    return [key for key in keys if not key.output_name] or keys


def _unknown(name: str, bindings: Sequence[Binding]) -> BridgeError:
    known = (key.name for each in bindings for key in each.number_keys)
    return unknown_name("The metric of a threshold", name, "numbers computed", known)
