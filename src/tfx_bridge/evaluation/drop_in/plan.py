"""Sets a job up as the stock executor would, and refuses what only that executor can do."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_model_analysis as tfma

from tfx_bridge.compat import analysis, evaluator as tfx_parts, extraction as compat
from tfx_bridge.compat.components import Artifacts, single
from tfx_bridge.compat.examples import get_payload_format_string
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation import component_job
from tfx_bridge.evaluation.drop_in.columns import ColumnReader
from tfx_bridge.evaluation.drop_in.scorer import StockScorer
from tfx_bridge.evaluation.job import DEFAULT_MAX_BATCH_BYTES
from tfx_bridge.evaluation.plan.eval_config import slicing_specs_of
from tfx_bridge.evaluation.plan.metrics import fairness, stock_classes
from tfx_bridge.evaluation.score.inputs.graph_facts import Footprint, read_graph
from tfx_bridge.evaluation.score.slicing import Slicer
from tfx_bridge.evaluation.tally.leaves import tally_for
from tfx_bridge.evaluation.tally.metric_set import MetricSet
from tfx_bridge.examples.source import FORMATS, ExampleSource

_BY_SLICE = {tfma.METRICS_KEY, tfma.PLOTS_KEY, tfma.ATTRIBUTIONS_KEY}
_MODEL_TYPES = (tfma.TF_GENERIC, tfma.TF_KERAS)
# The arguments by which TFMA's ranking metrics name a feature.
_FEATURE_ARGUMENTS = ("gain_key", "label_key")


@dataclasses.dataclass(frozen=True)
class StockPlan:
    stored_config: Any  # With TFMA's defaults, as stock stores it.
    examples: ExampleSource
    scorer: StockScorer
    metrics: MetricSet
    thresholds_on: str
    worst_examples: int
    notes: Sequence[str]
    loaded: Sequence[Any]  # TFMA shares a loaded model only while something holds it.


def make_plan(inputs: Artifacts, properties: dict) -> StockPlan:
    if not properties.get("eval_config"):
        raise BridgeError("There is no eval_config. Pass one, in place of feature_slicing_spec.")
    if tfx_parts.hook(properties, "custom_extractors"):
        raise BridgeError(
            "The module has custom_extractors, which take one example at a time. Without them, or "
            "with label_transform=, the metrics are computed in batches."
        )
    examples = _examples(inputs["examples"], component_job.splits_of(properties))
    given = component_job.eval_config_of(properties)
    has_baseline = bool(inputs.get("baseline_model"))
    stored = _with_defaults(given, has_baseline)
    models = _shared_models(inputs, properties, stored)
    thresholds = component_job.fairness_thresholds(properties)
    config = _with_defaults(fairness.expanded(given, thresholds), has_baseline)
    stored, config = (compat.with_defaults_for(each, models) for each in (stored, config))
    _check_options(config, models)
    if (thresholds_on := component_job.thresholds_on(properties)) == "interval":
        config.options.compute_confidence_intervals.value = True

    slicer, named = Slicer(slicing_specs_of(config)), _named_features(config)
    loaded = [each.model_loader.load() for each in models]
    with_specs = list(zip(loaded, config.model_specs, strict=False))
    calls = [call for model, spec in with_specs for call in _calls_of(model, spec)]
    fed = {name for names, _ in calls for name in names}
    schema = tfx_parts.read_schema(single(inputs, "schema")) if inputs.get("schema") else None
    scorer = StockScorer(
        config,
        models,
        ColumnReader(examples.format, schema, named | fed | slicer.features),
        slicer,
        named | slicer.features,
        fed,
        [footprint for _, footprint in calls],
        int(properties.get("max_batch_bytes") or DEFAULT_MAX_BATCH_BYTES),
    )
    metrics = MetricSet(config, functools.partial(compat.computations, models))
    notes = [note for model, spec in with_specs for note in _notes_on_label(model, spec)]
    if has_baseline and not any(spec.is_baseline for spec in config.model_specs):
        notes.append(
            "The baseline was not evaluated, as in stock, since the only ModelSpec has a name. "
            "Leave the name out, or add a ModelSpec with is_baseline."
        )
    worst = component_job.worst_examples(properties)
    return StockPlan(stored, examples, scorer, metrics, thresholds_on, worst, notes, loaded)


def check_metrics(config: Any) -> None:
    for spec in config.metrics_specs:
        for metric in spec.metrics:
            alone = type(spec)()
            alone.CopyFrom(spec)
            del alone.metrics[:]
            alone.metrics.append(metric)
            leaves = analysis.separated(analysis.metric_computations([alone], config))[0]
            if not all(map(tally_for, leaves)):
                raise BridgeError(
                    f"{metric.class_name} is computed one example at a time. Leave it out, or "
                    "write it as a tfx_bridge.metrics.Metric and pass label_transform=."
                )
            is_weighted = any(key.example_weighted for leaf in leaves for key in leaf.keys)
            if "Loss" in stock_classes.ancestry(metric):
                reduction = analysis.metric_arguments(metric).get("reduction", "auto")
                if is_weighted or reduction == "sum":
                    raise BridgeError(
                        f"The Keras loss {metric.class_name} depends on how rows are batched, when "
                        "it is weighted or summed. Use the metric of that name."
                    )


def _with_defaults(config: Any, has_baseline: bool) -> Any:
    config = tfma.utils.update_eval_config_with_defaults(
        config, has_baseline=has_baseline, rubber_stamp=True
    )
    tfma.utils.verify_eval_config(config)
    if len(config.model_specs) > 2:
        raise BridgeError("model_specs must have one candidate, and at most one baseline.")
    return config


def _examples(artifacts: Sequence[Any], splits: Sequence[str]) -> ExampleSource:
    formats = set(map(get_payload_format_string, artifacts))
    # Stock has its own ways with a SequenceExample's feature lists.
    if formats not in ({"FORMAT_TF_EXAMPLE"}, {"FORMAT_PARQUET"}):
        raise BridgeError(
            f"The examples are {' and '.join(sorted(formats))}. With no label_transform=, only "
            "FORMAT_TF_EXAMPLE or FORMAT_PARQUET is read in batches."
        )
    files = [path for split in splits for path in tfx_parts.files_of_split(artifacts, split)]
    return ExampleSource(files, FORMATS[formats.pop()])


def _shared_models(inputs: Artifacts, properties: dict, config: Any) -> list[Any]:
    if "model" not in inputs:
        if not all(spec.prediction_key for spec in config.model_specs):
            raise BridgeError("With no model, ModelSpec.prediction_key must name the scores.")
        return []
    load = tfx_parts.hook(properties, "custom_eval_shared_model") or tfma.default_eval_shared_model
    models = [
        load(
            eval_saved_model_path=tfx_parts.serving_path(
                single(inputs, "baseline_model" if spec.is_baseline else "model")
            ),
            model_name=spec.name,
            eval_config=config,
            add_metrics_callbacks=None,
        )
        for spec in config.model_specs
    ]
    # Only estimators read this field, and a proto's map in it cannot be pickled.
    return [each._replace(example_weight_key=None) for each in compat.named_models(models)]


def _check_options(config: Any, models: Sequence[Any]) -> None:
    for model in models:
        if model.model_type not in _MODEL_TYPES:
            raise BridgeError(
                f"The model's type is {model.model_type!r}. Export it as a SavedModel, and leave "
                "model_type unset."
            )
    if any(spec.slice_keys_sql for spec in config.slicing_specs):
        raise BridgeError("A slice is given in SQL. Use feature_keys and feature_values.")
    if any(spec.HasField("padding_options") for spec in config.model_specs):
        raise BridgeError("padding_options pads to the longest row of a batch. Leave it out.")
    if _BY_SLICE.issubset(config.options.disabled_outputs.values):
        raise BridgeError("disabled_outputs leaves nothing to compute. Leave it out.")


def _named_features(config: Any) -> set[str]:
    names = set()
    for spec in config.model_specs:
        for field in ("label_key", "example_weight_key", "prediction_key"):
            names.update([getattr(spec, field), *getattr(spec, f"{field}s").values()])
    for spec in (spec for spec in config.metrics_specs if spec.query_key):
        arguments = map(analysis.metric_arguments, spec.metrics)
        names.update([spec.query_key, *(a.get(k) for a in arguments for k in _FEATURE_ARGUMENTS)])
    return set(filter(None, names))


def _calls_of(model: Any, spec: Any) -> Iterator[tuple[list[str], Footprint]]:
    """Yields, for each function of a model that is run, the features it may take and its size."""
    signatures = getattr(model, "signatures", {})
    defaults = [name for name in compat.DEFAULT_PREPROCESSING if name in signatures]
    for name in (spec.signature_name, *(spec.preprocessing_function_names or defaults)):
        name, *names = name.split("@")
        specs = compat.input_specs(model, name, required=False) or {}
        if not all(isinstance(each, tf.TensorSpec) for each in specs.values()):
            raise BridgeError(
                "The model takes sparse or ragged tensors. Set signature_name to a signature that "
                "takes serialized examples."
            )
        names += [each for given in specs for each in (given, given.removesuffix("_input"))]
        function = signatures.get(name or compat.default_signature_name(model))
        yield names, read_graph(function).footprint if function else Footprint(is_estimate=True)


def _notes_on_label(model: Any, spec: Any) -> Iterator[str]:
    signatures = getattr(model, "signatures", {})
    used = {spec.signature_name or compat.default_signature_name(model)}
    used.update(spec.preprocessing_function_names or compat.DEFAULT_PREPROCESSING)
    makers = [
        name for name, each in signatures.items() if spec.label_key in each.structured_outputs
    ]
    # A serving signature may name its prediction after the label.
    if makers and used.isdisjoint(makers) and compat.default_signature_name(model) not in makers:
        yield (
            f"Signature {makers[0]!r} makes the label {spec.label_key!r}, but the stored one was "
            "read, as in stock. If the model learned the transformed label, add that signature to "
            "preprocessing_function_names."
        )
