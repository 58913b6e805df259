"""Evaluates a SavedModel on files of examples, with no pipeline and no metadata store."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.errors import BridgeError
from tfx_bridge.evaluation.job import Job, ModelFiles
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.plan import example_files
from tfx_bridge.evaluation.run import evaluate, pipeline_of
from tfx_bridge.examples.source import ExampleSource
from tfx_bridge.labels import LabelTransform, as_label_transforms
from tfx_bridge.report.evaluation import announce
from tfx_bridge.storage import layout

_DEFAULT_METRICS = {
    "one_hot": ("CategoricalAccuracy", "CategoricalCrossentropy", "Perplexity", "MacroF1"),
    "multi_hot": ("BinaryCrossentropy", "MacroF1"),
    "identity": ("MeanAbsoluteError", "MeanSquaredError"),
    "ids": ("CategoricalAccuracy", "SequenceAccuracy"),
    "ranked_ids": ("CategoricalAccuracy", "TopKCategoricalAccuracy", "MeanReciprocalRank", "NDCG"),
}


def evaluate_saved_model(
    model: str,
    examples: str | Sequence[str],
    label_transform: LabelTransform | Sequence[LabelTransform] | None,
    output: str,
    *,
    eval_config: Any = None,
    transform_graph: str | None = None,
    baseline_model: str | None = None,
    max_batch_bytes: int | None = None,
    beam_args: Sequence[str] = (),
    schema: Any = None,
    bundle: Any = None,
    are_transformed: bool | None = None,
    input_features: Mapping[str, str] | None = None,
    cut_last_layer: bool = True,
    thresholds_on: str = "value",
    interval_key: str | None = None,
    worst_examples: int = 0,
) -> bool | None:
    """Writes what the Evaluator writes into `output`, and returns whether the thresholds hold.

    Args:
        model, baseline_model: A SavedModel, or a Model artifact's folder.
        examples: TFRecord or Parquet files, folders of them, or patterns. Raw ones need
            `transform_graph`, unless the model has a record of it.
        label_transform: With None, it is inferred from `eval_config` and the model.
        beam_args: With none, it runs in this process, without Beam.
        eval_config: By default `default_eval_config(label_transform)`.
        schema: A `Schema`, its text file or its artifact's folder. A transform graph has its own.
        bundle: A `Bundle` or its folder. It gives the transform graph, and counts to check.
        are_transformed: Whether the examples are Transform's output, where nothing else shows it.

    The other arguments are the Evaluator's, as `Options` describes them.

    Returns:
        None if `eval_config` has no threshold.
    """
    arguments, output = dict(locals()), os.fspath(output)
    with layout.new_evaluation(output):
        options = Options.of(arguments)
        labels = as_label_transforms(label_transform)
        if not (labels or eval_config):
            raise BridgeError("Give a label_transform, or an eval_config that has a label_key.")
        if bundle is not None and not isinstance(bundle, Bundle):
            bundle = Bundle.load(bundle)
        graph = transform_graph or (bundle and bundle.transform_graph_uri)
        files, notes = _find_files(examples)
        job = Job(
            eval_config=eval_config or default_eval_config(labels),
            labels=labels,
            splits={"examples": ExampleSource.of(files)},
            output_uri=output,
            model=_model_files(model),
            baseline=_model_files(baseline_model) if baseline_model else None,
            transform_graph_uri=os.fspath(graph) if graph else None,
            are_transformed=are_transformed,
            bundle=bundle,
            schema=None if schema is None else _schema(schema),
            options=options,
            notes=notes,
        )
        verdict = evaluate(job, functools.partial(pipeline_of, beam_args) if beam_args else None)
        announce(output)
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
        for class_name in (
            _DEFAULT_METRICS.get(label.prediction) or _DEFAULT_METRICS[label.encoding]
        ):
            spec.metrics.add(class_name=class_name)
    for feature_keys in ((), *slices):
        config.slicing_specs.add(feature_keys=feature_keys)
    return config


def _model_files(path: str) -> ModelFiles:
    return ModelFiles.with_record(layout.saved_model_in(os.fspath(path)))


def _schema(given: Any) -> Any:
    if isinstance(given, schema_pb2.Schema):
        return given
    path = layout.schema_file(storage.location(given))
    return parse_schema(storage.read(path).decode("utf-8-sig", "replace"), path)


def parse_schema(text: str, path: str) -> Any:
    try:
        schema = text_format.Parse(text, schema_pb2.Schema())
    except text_format.ParseError as error:
        problem = str(error).partition("\n")[0][:200]
        raise BridgeError(
            f"{path} is not a Schema in protobuf's text form, as SchemaGen writes it: {problem}"
        ) from None
    if not schema.feature:
        raise BridgeError(f"The schema in {path} has no feature. Pass another, or none.")
    return schema


def _find_files(examples: str | Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the files, and notes on what is passed over."""
    files, folders, other_splits = [], [], []
    for given in [examples] if isinstance(examples, (str, os.PathLike)) else examples:
        # A path that exists is never a pattern, even with brackets in it.
        pattern, found = os.fspath(given), []
        for path in [pattern] if storage.exists(pattern) else storage.glob(pattern):
            if storage.is_folder(split := layout.split_folder(path, "eval")):
                others = [each for each in layout.splits_in(path) if each != "eval"]
                other_splits += [layout.split_folder(path, each) for each in others]
                path = split
            if is_folder := storage.is_folder(path):
                folders.append(path)
            found += storage.files_in(path) if is_folder else [path]
        if not found:
            raise BridgeError(f"There is no file of examples at {pattern}.")
        files += found
    if not files:
        raise BridgeError("examples is empty. Give files, folders of them, or patterns.")
    given_folders = set(map(storage.location, folders))
    unread = [each for each in other_splits if storage.location(each) not in given_folders]
    notes = example_files.passed_over(unread, "an artifact stands for its eval split")
    return files, notes + example_files.notes_on_folders(folders)
