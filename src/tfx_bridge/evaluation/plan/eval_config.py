"""Checks the user's `EvalConfig` against the labels, and fills in what it implies."""

from collections.abc import Collection, Sequence
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job
from tfx_bridge.evaluation.plan.metrics import fairness
from tfx_bridge.evaluation.plan.metrics.thresholds import thresholds_by_key
from tfx_bridge.evaluation.score.slicing import slice_features
from tfx_bridge.labels import LabelTransform


def check_label_keys(eval_config: Any, labels: Sequence[LabelTransform]) -> None:
    """Refuses a config that names other labels, or other outputs, than the label transforms."""
    keys = {label.output_name: label.key for label in labels}
    for spec in eval_config.model_specs:
        named = [(None, spec.label_key)] if spec.label_key else list(spec.label_keys.items())
        for output, key in named:
            expected = [keys[output]] if output in keys else list(keys.values())
            if set(expected) != {key}:
                raise BridgeError(
                    f"The EvalConfig has label_key {key!r}, but the label transform has "
                    f"{', '.join(map(repr, expected))}. Leave label_key out."
                )
        for output in (*spec.example_weight_keys, *spec.prediction_keys):
            if None not in keys and output not in keys:
                raise unknown_name("An output in model_specs", output, "outputs", map(str, keys))


def with_defaults(job: Job) -> Any:
    check_label_keys(job.eval_config, job.labels)
    config = fairness.expanded(job.eval_config, job.fairness_thresholds)
    if job.thresholds_on == "interval":
        config.options.compute_confidence_intervals.value = True
    if not config.model_specs:
        config.model_specs.add()
    if len(config.model_specs) == 1:
        # TFMA makes the baseline's spec from the candidate's only if that has no name.
        config.model_specs[0].name = ""
    # As in stock TFX, change thresholds are dropped while there is no baseline.
    config = tfma.utils.update_eval_config_with_defaults(
        config, has_baseline=job.baseline is not None, rubber_stamp=True
    )
    try:
        tfma.utils.verify_eval_config(config, baseline_required=job.baseline is not None)
    except ValueError as error:
        raise BridgeError(f"The EvalConfig is not valid: {error}") from error
    if sum(not spec.is_baseline for spec in config.model_specs) != 1:
        raise BridgeError("model_specs must have one candidate, and at most one baseline.")
    for spec in config.model_specs:
        if len(job.labels) == 1 and spec.example_weight_keys:
            # TFMA would ignore a weight by output in metrics that name no output.
            _use_only_weight(spec, job.labels[0])
    return config


def _use_only_weight(spec: Any, label: LabelTransform) -> None:
    if len(spec.example_weight_keys) > 1:
        raise BridgeError(f"example_weight_keys has several outputs, but {label!r} is for one.")
    (key,) = spec.example_weight_keys.values()
    spec.ClearField("example_weight_keys")
    spec.example_weight_key = key


def add_implied_slices(config: Any) -> None:
    """Adds the slices that a cross-slice or a threshold names and `slicing_specs` lacks."""
    implied = slicing_specs_of(config)
    for spec, _ in (each for specs in thresholds_by_key(config).values() for each in specs):
        if isinstance(spec, config_pb2.SlicingSpec):
            implied.append(spec)
        elif spec is not None and spec not in config.cross_slicing_specs:
            config.cross_slicing_specs.append(spec)
    for spec in (*implied, *slicing_specs_of(config)):
        if spec not in config.slicing_specs:
            config.slicing_specs.append(spec)


def slicing_specs_of(config: Any) -> list[Any]:
    """Returns the slices that TFMA computes: those listed, and both sides of each cross."""
    crosses = config.cross_slicing_specs
    sides = [spec for cross in crosses for spec in (cross.baseline_spec, *cross.slicing_specs)]
    return [*config.slicing_specs, *sides] or [config_pb2.SlicingSpec()]


def check_slices(specs: Sequence[Any], features: Collection[str], hint: str) -> None:
    for spec in specs:
        if both := set(spec.feature_keys) & set(spec.feature_values):
            raise BridgeError(f"A slicing spec has {sorted(both)} as a key and as a value.")
        for name in slice_features(spec):
            if name not in features:
                error = unknown_name("A slice's feature", name, "features", features)
                raise BridgeError(f"{error}{hint}")
