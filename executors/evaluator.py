"""The Evaluator's executor."""

import json
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from google.protobuf import json_format

from tfx_bridge import report
from tfx_bridge.bundle import Bundle, layout
from tfx_bridge.compat import evaluator as compat
from tfx_bridge.compat.analysis import config_pb2
from tfx_bridge.compat.components import load_user_function
from tfx_bridge.errors import BridgeError, unknown_name
from tfx_bridge.evaluation.inputs.records import list_files
from tfx_bridge.evaluation.job import Job, ModelFiles
from tfx_bridge.evaluation.pipeline import clear_output, evaluate
from tfx_bridge.executors.beam import BeamExecutor
from tfx_bridge.labels import labels_from_json

Artifacts = dict[str, list[Any]]
_NAMES = compat.blessing_names
_HOOKS = ("custom_eval_shared_model", "custom_extractors")
_LIMITS = ("max_batch_bytes", "max_fallback_seconds")


class Executor(BeamExecutor, compat.StockEvaluatorExecutor):
    """Evaluates against a label transform if there is one, and else as the stock executor."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict) -> None:
        evaluation_uri = output_dict["evaluation"][0].uri
        try:
            if input_dict.get("bundle") or exec_properties.get("label_transform"):
                verdict = self._evaluate(input_dict, evaluation_uri, exec_properties)
                if verdict is not None:
                    _bless(output_dict["blessing"][0], verdict, input_dict, exec_properties)
            else:
                clear_output(evaluation_uri)
                super().Do(input_dict, output_dict, exec_properties)
            report.write_report(evaluation_uri)
        except BaseException:
            for blessing in output_dict.get("blessing", ()):
                _withdraw(blessing)
            raise

    def _evaluate(self, inputs: Artifacts, output_uri: str, properties: dict) -> bool | None:
        wheels = compat.user_packages(properties)
        self._beam_pipeline_args += [f"--extra_package={wheel}" for wheel in wheels]
        with compat.installed_packages(wheels):
            return evaluate(_job(inputs, output_uri, properties), self._make_beam_pipeline)


def _job(inputs: Artifacts, output_uri: str, properties: dict) -> Job:
    model, baseline, graph, schema, bundle_artifact = (
        _single(inputs, name)
        for name in ("model", "baseline_model", "transform_graph", "schema", "bundle")
    )
    bundle = Bundle.load(bundle_artifact.uri) if bundle_artifact else None
    labels = labels_from_json(properties.get("label_transform"))
    labels = labels or (bundle.label_transforms if bundle else ())
    if not labels:
        raise BridgeError(
            "The bundle has no label. Give the Bridge or the Evaluator label_transform=."
        )
    if not properties.get("eval_config"):
        raise BridgeError("With a bundle or a label transform, the Evaluator needs eval_config.")

    splits = list(dict.fromkeys(json.loads(properties.get("example_splits") or "null") or ["eval"]))
    examples = inputs.get("examples")
    if examples:
        files = {split: _split_files(examples, split) for split in splits}
    elif bundle and "examples" not in inputs:
        files = {split: bundle.files(split) for split in splits}
    else:
        raise BridgeError("The Evaluator's examples input is empty.")
    are_bundles = bundle and {each.uri for each in examples or ()} <= set(bundle.examples_uris)
    options: dict[str, Any] = {name: _hook(properties, name) for name in _HOOKS}
    options.update({name: int(properties[name]) for name in _LIMITS if properties.get(name)})
    return Job(
        eval_config=json_format.Parse(
            properties["eval_config"], config_pb2.EvalConfig(), ignore_unknown_fields=True
        ),
        labels=labels,
        files=files,
        output_uri=output_uri,
        model=ModelFiles.with_record(compat.serving_path(model)) if model else None,
        baseline=ModelFiles.with_record(compat.serving_path(baseline)) if baseline else None,
        transform_graph_uri=bundle.transform_graph_uri if bundle else graph and graph.uri,
        are_transformed=True if are_bundles else None,
        schema=compat.read_schema(schema) if schema else None,
        **options,
    )


def _single(inputs: Artifacts, name: str) -> Any:
    artifacts = inputs.get(name) or [None]
    if len(artifacts) > 1:
        raise BridgeError(f"The Evaluator takes one {name}, but it was given {len(artifacts)}.")
    return artifacts[0]


def _split_files(examples: list[Any], split: str) -> list[str]:
    files = []
    for artifact in examples:
        if not compat.holds_tf_examples(artifact):
            raise BridgeError(
                f"A label transform needs tf.train.Examples; {artifact.uri} has none."
            )
        if not tf.io.gfile.isdir(artifact.uri):
            raise BridgeError(f"The examples at {artifact.uri} are gone. Run their producer again.")
        folders = [name.rstrip("/") for name in tf.io.gfile.listdir(artifact.uri)]
        splits = [name.removeprefix(layout.SPLIT_PREFIX) for name in folders]
        if split not in splits:
            raise unknown_name("The split", split, f"splits of {artifact.uri}", splits)
        files += list_files(f"{artifact.uri}/{folders[splits.index(split)]}")
    return files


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


def _bless(blessing: Any, verdict: bool, inputs: Artifacts, properties: dict) -> None:
    """Records the verdict as the stock Evaluator does, for Pusher and the resolvers."""
    for model in inputs.get("model") or ():
        blessing.set_string_custom_property(
            _NAMES.ARTIFACT_PROPERTY_CURRENT_MODEL_URI_KEY, model.uri
        )
        blessing.set_int_custom_property(_NAMES.ARTIFACT_PROPERTY_CURRENT_MODEL_ID_KEY, model.id)
    for model in inputs.get("baseline_model") or ():
        blessing.set_string_custom_property(
            _NAMES.ARTIFACT_PROPERTY_BASELINE_MODEL_URI_KEY, model.uri
        )
        blessing.set_int_custom_property(_NAMES.ARTIFACT_PROPERTY_BASELINE_MODEL_ID_KEY, model.id)
    if "current_component_id" in properties:
        blessing.set_string_custom_property("component_id", properties["current_component_id"])
    _withdraw(blessing)
    tf.io.gfile.makedirs(blessing.uri)
    name = _NAMES.BLESSED_FILE_NAME if verdict else _NAMES.NOT_BLESSED_FILE_NAME
    with tf.io.gfile.GFile(f"{blessing.uri}/{name}", "w") as file:
        file.write("")
    blessing.set_int_custom_property(_NAMES.ARTIFACT_PROPERTY_BLESSED_KEY, int(verdict))


def _withdraw(blessing: Any) -> None:
    for name in (_NAMES.BLESSED_FILE_NAME, _NAMES.NOT_BLESSED_FILE_NAME):
        if tf.io.gfile.exists(f"{blessing.uri}/{name}"):
            tf.io.gfile.remove(f"{blessing.uri}/{name}")
    blessing.mlmd_artifact.custom_properties.pop(_NAMES.ARTIFACT_PROPERTY_BLESSED_KEY, None)
