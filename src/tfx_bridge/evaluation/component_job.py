"""Makes the `Job` of an Evaluator component from its artifacts and execution properties."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf import json_format

from tfx_bridge import storage
from tfx_bridge.bundle import Bundle
from tfx_bridge.compat import evaluator as compat
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.compat.components import Artifacts, load_user_function, single
from tfx_bridge.compat.examples import get_payload_format_string
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.job import Job, ModelFiles, Unsupported
from tfx_bridge.evaluation.models.onnx_file import onnx_file_in
from tfx_bridge.evaluation.options import Options
from tfx_bridge.evaluation.plan import example_files
from tfx_bridge.examples.source import FORMATS, ExampleSource
from tfx_bridge.labels import labels_from_json
from tfx_bridge.storage import layout

_STOCK_HOOKS = ("custom_eval_shared_model", "custom_extractors")


def job_of(inputs: Artifacts, output_uri: str, properties: dict) -> Job:
    model, baseline, graph, schema, bundle_artifact = (
        single(inputs, name)
        for name in ("model", "baseline_model", "transform_graph", "schema", "bundle")
    )
    bundle = Bundle.load(bundle_artifact.uri) if bundle_artifact else None
    labels = labels_from_json(properties.get("label_transform"))
    labels = labels or (bundle.label_transforms if bundle else ())
    if not properties.get("eval_config"):
        raise Unsupported("There is no eval_config.")

    splits = splits_of(properties)
    examples, skipped = inputs.get("examples"), list[str]()
    if examples:
        sources = {split: _split_source(examples, split, skipped) for split in splits}
    elif bundle and "examples" not in inputs:
        sources = {
            split: ExampleSource(bundle.files(split), FORMATS[bundle.payload_format])
            for split in splits
        }
    else:
        raise BridgeError("The Evaluator's examples input is empty.")
    hooks = {name: _hook(properties, name) for name in _STOCK_HOOKS}
    load = None if any(hooks.values()) else _hook(properties, "load_model")
    are_generated = [each.has_custom_property("input_fingerprint") for each in examples or ()]
    return Job(
        eval_config=eval_config_of(properties),
        labels=labels,
        splits=sources,
        output_uri=output_uri,
        model=_model_files(model, load) if model else None,
        baseline=_model_files(baseline, load) if baseline else None,
        transform_graph_uri=bundle.transform_graph_uri if bundle else graph and graph.uri,
        from_example_gen=bool(are_generated) and all(are_generated),
        bundle=bundle,
        fairness_thresholds=fairness_thresholds(properties),
        options=Options.from_properties(properties),
        notes=example_files.note_on_skipped(skipped),
        schema=compat.read_schema(schema) if schema else None,
        custom_eval_shared_model=hooks["custom_eval_shared_model"],
        custom_extractors=hooks["custom_extractors"],
    )


def described_by(inputs: Mapping[str, Any], properties: Mapping[str, Any]) -> list[str]:
    """Returns the arguments that describe the label, which the stock executor does not have."""
    given = {**inputs, **properties}
    return [name for name in ("bundle", "label_transform", "transform_graph") if given.get(name)]


def eval_config_of(properties: dict) -> Any:
    text = properties["eval_config"]
    return json_format.Parse(text, config_pb2.EvalConfig(), ignore_unknown_fields=True)


def splits_of(properties: dict) -> list[str]:
    return list(dict.fromkeys(json.loads(properties.get("example_splits") or "null") or ["eval"]))


def fairness_thresholds(properties: dict) -> list[float]:
    return json.loads(properties.get("fairness_indicator_thresholds") or "null") or []


def _model_files(model: Any, load: Callable[[str], Any] | None) -> ModelFiles:
    """An importer's artifact may be a model's own folder or file."""
    path = compat.serving_path(model)
    is_bare = not storage.exists(path) and (load or onnx_file_in(model.uri))
    files = ModelFiles.with_record(model.uri if is_bare else path)
    # A module may have imported Keras's function of that name.
    if load is None or load.__module__.partition(".")[0] in ("keras", "tf_keras", "tensorflow"):
        return files
    return dataclasses.replace(files, load=functools.partial(load, files.path))


def _split_source(examples: list[Any], split: str, skipped: list[str]) -> ExampleSource:
    files, formats = [], sorted(set(map(get_payload_format_string, examples)))
    if len(formats) > 1 or formats[0] not in FORMATS:
        raise Unsupported(
            f"{', '.join(each.uri for each in examples)} holds {' and '.join(formats)}, and the "
            f"examples must be all {' or all '.join(FORMATS)}."
        )
    for artifact in examples:
        if problem := storage.reach_problem(artifact.uri):
            raise Unsupported(problem)
        if not storage.is_folder(artifact.uri):
            raise BridgeError(f"The examples at {artifact.uri} are gone. Run their producer again.")
        folders = storage.names_in(artifact.uri)
        splits = [name.removeprefix(layout.SPLIT_PREFIX) for name in folders]
        if split not in splits:
            raise unknown_name("The split", split, f"splits of {artifact.uri}", splits)
        found = example_files.files_under(storage.join(artifact.uri, folders[splits.index(split)]))
        files += found[0]
        skipped += found[1]
    return ExampleSource.of(files)


def _hook(properties: dict, name: str) -> Callable[..., Any] | None:
    if not (properties.get("module_path") or properties.get("module_file")):
        return None
    try:
        return load_user_function(properties, name)
    except AttributeError as error:
        # Stock TFX also swallows the errors of a module that fails to import.
        if error.name != name:
            raise
        return None
