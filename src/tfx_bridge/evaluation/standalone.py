"""Evaluates a SavedModel on TFRecord files, with no pipeline and no metadata store."""

import os
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from tfx_bridge import report, storage
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.deploy.beam_args import complete_beam_args
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import DEFAULT_MAX_BATCH_BYTES, Job, ModelFiles
from tfx_bridge.evaluation.tfma.run import evaluate
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.labels import LabelTransform, as_label_transforms
from tfx_bridge.storage import layout

_DEFAULT_METRICS = {
    "one_hot": ("CategoricalAccuracy", "CategoricalCrossentropy", "Perplexity", "MacroF1"),
    "multi_hot": ("BinaryCrossentropy", "MacroF1"),
    "identity": ("MeanAbsoluteError", "MeanSquaredError"),
}


def evaluate_saved_model(
    model: str,
    examples: str | Sequence[str],
    label_transform: LabelTransform | Sequence[LabelTransform],
    output: str,
    *,
    eval_config: Any = None,
    transform_graph: str | None = None,
    baseline_model: str | None = None,
    max_batch_bytes: int = DEFAULT_MAX_BATCH_BYTES,
    beam_args: Sequence[str] = (),
) -> bool | None:
    """Writes what the Evaluator writes into `output`, and returns whether the thresholds hold.

    Args:
        model, baseline_model: A SavedModel, or a Model artifact's folder.
        examples: TFRecord files, folders of them, or patterns. Raw ones need `transform_graph`,
            unless the model has a record of it.
        eval_config: By default `default_eval_config(label_transform)`.

    Returns:
        None if `eval_config` has no threshold.
    """
    labels = as_label_transforms(label_transform)
    output = os.fspath(output)
    job = Job(
        eval_config=eval_config or default_eval_config(labels),
        labels=labels,
        splits={"examples": ExampleSource(_find_files(examples))},
        output_uri=output,
        model=_model_files(model),
        baseline=_model_files(baseline_model) if baseline_model else None,
        transform_graph_uri=os.fspath(transform_graph) if transform_graph else None,
        max_batch_bytes=max_batch_bytes,
    )
    options = PipelineOptions(complete_beam_args(beam_args))
    verdict = evaluate(job, lambda: beam.Pipeline(options=options))
    report.write_report(output)
    return verdict


def default_eval_config(
    label_transform: LabelTransform | Sequence[LabelTransform], slices: Sequence[Sequence[str]] = ()
) -> Any:
    """Returns the usual metrics for each label, overall and for each list of slice features."""
    config = config_pb2.EvalConfig()
    config.metrics_specs.add().metrics.add(class_name="ExampleCount")
    labels = as_label_transforms(label_transform)
    for label in labels:
        spec = config.metrics_specs.add(output_names=[label.output_name] if len(labels) > 1 else [])
        for class_name in _DEFAULT_METRICS[label.encoding]:
            spec.metrics.add(class_name=class_name)
    for feature_keys in ((), *slices):
        config.slicing_specs.add(feature_keys=feature_keys)
    return config


def _model_files(path: str) -> ModelFiles:
    return ModelFiles.with_record(layout.saved_model_in(os.fspath(path)))


def _find_files(examples: str | Sequence[str]) -> list[str]:
    files = []
    for given in [examples] if isinstance(examples, (str, os.PathLike)) else examples:
        path = os.fspath(given)
        split = layout.split_folder(path, "eval")
        # A path that exists is never a pattern, even with brackets in it.
        if storage.is_folder(path):
            found = storage.files_in(split if storage.is_folder(split) else path)
        else:
            found = [path] if storage.exists(path) else storage.glob(path)
        if not found:
            raise BridgeError(f"There is no file of examples at {path}.")
        files += found
    return list(dict.fromkeys(files))
