"""The Evaluator and its peers. Each evaluator gives `{slice: [accuracy, cross-entropy, top-5]}`."""

import json
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.evaluator_workloads import examples_uri

METRICS = ("CategoricalAccuracy", "CategoricalCrossentropy", "TopKCategoricalAccuracy")


def ours(
    folder: str,
    size: int,
    more_metrics: Sequence[str],
    from_logits: bool,
    max_batch_bytes: int | None = None,
) -> Callable[[], Any]:
    from tfx_bridge.executors.evaluator import Executor
    from tfx_bridge.labels import LabelTransform, labels_to_json

    labels = labels_to_json([LabelTransform("label", ignore_id=0, from_logits=from_logits)])
    properties = {"label_transform": labels, "max_batch_bytes": max_batch_bytes}
    return whole_executor(
        Executor, folder, size, _config((*METRICS, *more_metrics), {}), properties
    )


def stock(folder: str, size: int) -> Callable[[], Any]:
    """With sparse labels and a mask, which is its fastest way to the right numbers."""
    from tfx_bsl.coders import batch_util

    from tfx_bridge.compat.evaluator import StockEvaluatorExecutor

    # Stock sizes batches by timing them, and on long sequences can grow one past all memory.
    batch_util._BATCH_SIZE_CAP = 16
    spec = {"label_key": "label", "example_weight_key": "mask"}
    config = _config(tuple(f"Sparse{name}" for name in METRICS), spec)
    return whole_executor(StockEvaluatorExecutor, folder, size, config, {})


def _config(names: tuple[str, ...], model_spec: dict[str, Any]) -> dict[str, Any]:
    metrics = [
        {"class_name": name, "config": json.dumps({"name": f"metric_{index}"})}
        for index, name in enumerate(names)
    ]
    return {
        "model_specs": [model_spec],
        "metrics_specs": [{"metrics": metrics}],
        "slicing_specs": [{}, {"feature_keys": ["group"]}],
    }


def whole_executor(
    executor_class: Any, folder: str, size: int, config: dict[str, Any], properties: dict[str, Any]
) -> Callable[[], dict[str, list[float]]]:
    """Times a whole executor: loading the model, starting Beam and writing every output."""
    import tensorflow_model_analysis as tfma
    from tfx.v1.types import standard_artifacts as types

    from tfx_bridge.beam_setup import local_beam_args

    def artifact(kind: Any, uri: str) -> list[Any]:
        made = kind()
        made.uri = uri
        return [made]

    inputs = {
        "examples": artifact(types.Examples, examples_uri(folder, size)),
        "model": artifact(types.Model, f"{folder}/model"),
    }
    inputs["examples"][0].split_names = '["eval"]'
    uri = tempfile.mkdtemp(dir=folder)
    outputs = {
        "evaluation": artifact(types.ModelEvaluation, uri),
        "blessing": artifact(types.ModelBlessing, f"{uri}/blessing"),
    }

    def run() -> dict[str, list[float]]:
        executor = executor_class(executor_class.Context(beam_pipeline_args=local_beam_args()))
        executor.Do(inputs, outputs, {"eval_config": json.dumps(config), **properties})
        results = {}
        for message in tfma.load_metrics(uri):
            key = tfma.slicer.deserialize_slice_key(message.slice_key)
            entries = sorted(message.metric_keys_and_values, key=lambda entry: entry.key.name)
            values = [entry.value.double_value.value for entry in entries]
            results[tfma.slicer.stringify_slice_key(key)] = values
        return results

    return run


def signature_in(folder: str) -> Callable[[Any], Any]:
    import tensorflow as tf

    model = tf.saved_model.load(f"{folder}/model/Format-Serving")
    return lambda batch: model.signatures["serving_default"](batch)


def batches_of(folder: str, size: int, batch_size: int) -> Any:
    import tensorflow as tf

    path = f"{examples_uri(folder, size)}/Split-eval/examples.gz"
    return tf.data.TFRecordDataset(path, "GZIP").batch(batch_size)
