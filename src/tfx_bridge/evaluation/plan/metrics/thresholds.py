"""Makes sure that every threshold meets the metric it is meant for."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import config_pb2, metric_arguments, metric_instance
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.plan.metrics import catalog
from tfx_bridge.evaluation.plan.metrics.own_stand_in import OwnStandIn, own_metrics

NAMED_THRESHOLD_FIELDS = ("thresholds", "per_slice_thresholds", "cross_slice_thresholds")


def named_thresholds_as_specs(
    eval_config: Any, specs: Sequence[Any], as_given: Sequence[Any]
) -> list[Any]:
    """Attaches the thresholds that a `MetricsSpec` gives by name to copies of their metrics.

    TFMA looks such a name up only among the metrics compiled into a Keras 2 model. `as_given`
    are the `specs` before they were rewritten.
    """
    copies = []
    for source, field, name in _named_thresholds(eval_config):
        names = [metric_instance(spec.metrics[0]).name for spec in specs]
        whole = name if name in names else _whole_of(name, specs, names)
        matches = [
            (spec, outputs)
            for spec, given, spec_name in zip(specs, as_given, names, strict=True)
            if spec_name == whole and (outputs := _shared_outputs(source, given)) is not None
        ]
        if not matches:
            raise BridgeError(
                f"There is a threshold on {name!r}, but that metric is not computed with the same "
                "output_names, binarize and aggregate. Set the threshold on its MetricConfig."
            )
        for spec, outputs in matches:
            copy = config_pb2.MetricsSpec()
            copy.CopyFrom(spec)
            copy.ClearField("output_weights")
            copy.output_names[:] = outputs
            if whole != name:
                part = {"name": name, "part": name[len(whole) + 1 :]}
                arguments = metric_arguments(spec.metrics[0]) | part
                copy.metrics[0].Clear()
                catalog.stand_in(copy.metrics[0], OwnStandIn, **arguments)
            attach(copy.metrics[0], field, getattr(source, field)[name])
            copies.append(copy)
    return copies


def _whole_of(part: str, specs: Sequence[Any], names: Sequence[str]) -> str:
    """Returns the name of the metric that `part` can be a part of."""
    for spec, name in zip(specs, names, strict=True):
        if spec.metrics[0].class_name == OwnStandIn.__name__ and part.startswith(name + "/"):
            return name
    raise unknown_name("The metric of a threshold", part, "metrics computed", names)


def attach(metric: Any, field: str, value: Any) -> None:
    """Gives a `MetricConfig` what a `MetricsSpec` holds under its name in `field`."""
    if field == "thresholds":
        metric.threshold.CopyFrom(value)
    else:
        getattr(metric, field).extend(value.thresholds)


def check_thresholds(config: Any, computations: Sequence[Any]) -> None:
    own = own_metrics(computations)
    numbers = {
        key
        for computation in computations
        for key in computation.keys
        if key not in own or own[key].is_number
        if not isinstance(key, tfma.metrics.PlotKey) and not key.name.startswith("_")
    }
    for key in thresholds_by_key(config):
        if key not in numbers and key._replace(is_diff=False) not in numbers:
            raise unknown_name(
                "The metric of a threshold",
                _describe(key),
                "numbers computed",
                map(_describe, numbers),
            )


def thresholds_by_key(config: Any) -> dict[Any, list[tuple[Any, Any]]]:
    """Returns each metric key's thresholds, with the slicing spec that each is limited to."""
    return tfma.metrics.metric_thresholds_from_metrics_specs(config.metrics_specs, config)


def has_cross_slice_thresholds(config: Any) -> bool:
    holders = (each for spec in config.metrics_specs for each in (spec, *spec.metrics))
    return any(each.cross_slice_thresholds for each in holders)


def _named_thresholds(eval_config: Any) -> Iterator[tuple[Any, str, str]]:
    for source in eval_config.metrics_specs:
        for field in NAMED_THRESHOLD_FIELDS:
            for name in sorted(getattr(source, field)):
                yield source, field, name


def _shared_outputs(source: Any, spec: Any) -> list[str] | None:
    if (source.binarize, source.aggregate) != (spec.binarize, spec.aggregate):
        return None
    if not source.output_names:
        return list(spec.output_names)
    return [name for name in spec.output_names if name in source.output_names] or None


def _describe(key: Any) -> str:
    details = [str(part) for part in (key.output_name, key.sub_key, key.aggregation_type) if part]
    return f"{key.name} ({', '.join(details)})" if details else key.name
