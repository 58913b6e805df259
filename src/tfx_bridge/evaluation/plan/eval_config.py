"""Checks the user's `EvalConfig`, and fills in what it implies."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.binding import fairness
from tfx_bridge.evaluation.binding.thresholds import scopes_in
from tfx_bridge.evaluation.job import Job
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


def as_run(job: Job) -> Any:
    """Returns the config with its defaults, its fairness rates and the slices that it implies.

    Unlike stock's, it keeps its change thresholds when there is no baseline, to list them.
    """
    if job.labels:
        check_label_keys(job.eval_config, job.labels)
    config = _with_models(fairness.expanded(job.eval_config, job.fairness_thresholds), job)
    if job.labels and not job.finds_task and not has_metrics(config):
        raise BridgeError("The EvalConfig has no metric. Add one to metrics_specs.")
    config = tfma.utils.update_eval_config_with_defaults(
        config, has_baseline=_has_baseline(job) or None, rubber_stamp=True
    )
    if job.options.thresholds_on == "interval" or job.options.interval_key:
        config.options.compute_confidence_intervals.value = True
    _check_models(config, job)
    _add_implied_slices(config, job.options.buckets)
    return config


def has_metrics(config: Any) -> bool:
    return any(spec.metrics for spec in config.metrics_specs)


def as_stored(job: Job) -> Any:
    """Returns the config for eval_config.json. With no label transform, that is stock's."""
    if job.labels:
        return job.eval_config
    return tfma.utils.update_eval_config_with_defaults(
        _with_models(job.eval_config, job), has_baseline=_has_baseline(job), rubber_stamp=True
    )


def interval_key(config: Any, job: Job) -> str:
    """The rows of one query are related too, so by default they are resampled together."""
    queries = {spec.query_key for spec in config.metrics_specs} - {""}
    has_one = len(queries) == 1 and config.options.compute_confidence_intervals.value
    return job.options.interval_key or (queries.pop() if has_one else "")


def outputs_in(config: Any) -> set[str]:
    """Returns the outputs that the metrics name."""
    return {name for spec in config.metrics_specs for name in spec.output_names} - {""}


def use_only_weight(spec: Any) -> None:
    """For a model of one output. TFMA would ignore its weight in metrics that name no output."""
    if len(spec.example_weight_keys) > 1:
        raise BridgeError("example_weight_keys has several outputs, but there is one label.")
    for key in list(spec.example_weight_keys.values()):
        spec.ClearField("example_weight_keys")
        spec.example_weight_key = key


def _has_baseline(job: Job) -> bool:
    """With no model, the baseline's predictions may be a feature too."""
    specs = job.eval_config.model_specs
    is_stored = any(s.is_baseline and (s.prediction_key or s.prediction_keys) for s in specs)
    return job.baseline is not None or (is_stored and (job.has_stored_baseline or not job.model))


def _with_models(given: Any, job: Job) -> Any:
    config = copy.deepcopy(given)
    if not _has_baseline(job):
        for spec in [spec for spec in config.model_specs if spec.is_baseline]:
            config.model_specs.remove(spec)
    elif len(config.model_specs) < 2:
        # TFMA makes the baseline's spec from the candidate's only if that has no name.
        only = config.model_specs[0] if config.model_specs else config.model_specs.add()
        for spec in config.metrics_specs if only.name else ():
            spec.ClearField("model_names")
        only.name = ""
    return config


def _check_models(config: Any, job: Job) -> None:
    try:
        tfma.utils.verify_eval_config(config, baseline_required=_has_baseline(job))
    except ValueError as error:
        raise BridgeError(f"The EvalConfig is not valid: {error}") from error
    if sum(not spec.is_baseline for spec in config.model_specs) != 1:
        raise BridgeError("model_specs must have one candidate, and at most one baseline.")
    known = [spec.name for spec in config.model_specs]
    for name in (n for spec in config.metrics_specs for n in spec.model_names if n not in known):
        raise unknown_name("A model in metrics_specs", name, "model_specs", known)


def _add_implied_slices(config: Any, buckets: Collection[str]) -> None:
    """Adds what a cross slice, a threshold or `buckets` names and `slicing_specs` lacks."""
    if not (config.slicing_specs or config.cross_slicing_specs):
        config.slicing_specs.add()
    implied = []
    for scope in scopes_in(config.metrics_specs):
        if isinstance(scope, config_pb2.SlicingSpec):
            implied.append(scope)
        elif scope not in config.cross_slicing_specs:
            config.cross_slicing_specs.append(scope)
    for cross in config.cross_slicing_specs:
        implied += [cross.baseline_spec, *cross.slicing_specs]
    keys = {key for spec in (*config.slicing_specs, *implied) for key in spec.feature_keys}
    implied += [config_pb2.SlicingSpec(feature_keys=[n]) for n in sorted(set(buckets) - keys)]
    for spec in implied:
        if spec not in config.slicing_specs:
            config.slicing_specs.append(spec)
    if any(spec.slice_keys_sql for spec in config.slicing_specs):
        raise BridgeError(
            "A slice is given in SQL, which TFX no longer runs. Use feature_keys and "
            'feature_values. To slice by range, pass buckets=, or give a value such as "[20,40)".'
        )
