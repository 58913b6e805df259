"""The Evaluator and its peers. Each evaluator gives `{slice: [accuracy, cross-entropy, top-5]}`."""

import json
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.evaluator_workloads import DEPTH, LENGTH, examples_uri

METRICS = ("CategoricalAccuracy", "CategoricalCrossentropy", "TopKCategoricalAccuracy")


def forward_pass(folder: str, size: int, batch_size: int) -> Callable[[], None]:
    """The floor: reading the records and running the model, which is already loaded and warm."""
    serve, batches = signature_in(folder), batches_of(folder, size, batch_size)
    serve(next(iter(batches)))

    def run() -> None:
        for batch in batches:
            serve(batch)

    return run


def keras_metrics(folder: str, size: int) -> Callable[[], dict[str, list[float]]]:
    """A hand-written loop over one-hot labels, with no slices."""
    import keras
    import tensorflow as tf

    serve, batches = signature_in(folder), batches_of(folder, size, 16)
    metrics = [getattr(keras.metrics, name)() for name in METRICS]

    @tf.function
    def step(batch: Any) -> None:
        spec = {"label": tf.io.FixedLenFeature([LENGTH], tf.int64)}
        ids = tf.reshape(tf.io.parse_example(batch, spec)["label"], [-1])
        scores = tf.reshape(serve(batch)["scores"], [-1, DEPTH])
        for metric in metrics:
            metric.update_state(tf.one_hot(ids, DEPTH), scores, tf.cast(ids != 0, tf.float32))

    def run() -> dict[str, list[float]]:
        for batch in batches:
            step(batch)
        return {"Overall": [float(metric.result()) for metric in metrics]}

    return run


def ours(
    folder: str,
    size: int,
    slice_key: str = "group",
    more_metrics: Sequence[str] = (),
    max_batch_bytes: int | None = None,
    worst_examples: int = 0,
    **label: Any,
) -> Callable[[], Any]:
    from tfx_bridge.executors.evaluator import Executor
    from tfx_bridge.labels import LabelTransform, labels_to_json

    labels = labels_to_json([LabelTransform("label", **label)])
    options = {"max_batch_bytes": max_batch_bytes, "worst_examples": worst_examples}
    properties = {"label_transform": labels, **options}
    config = _config((*METRICS, *more_metrics), slice_key, {})
    return whole_executor(Executor, folder, size, config, properties)


def stock(
    folder: str,
    size: int,
    sparse: bool,
    most_rows: int | None = None,
    from_logits: bool = False,
    **model_spec: Any,
) -> Callable[[], Any]:
    from tfx_bsl.coders import batch_util

    from tfx_bridge.compat.evaluator import StockEvaluatorExecutor

    # Stock sizes batches by timing them, and on long sequences can grow one past all memory.
    if most_rows:
        batch_util._BATCH_SIZE_CAP = most_rows
    names = tuple(f"Sparse{name}" for name in METRICS) if sparse else METRICS
    config = _config(names, "group", model_spec)
    if from_logits:
        loss = config["metrics_specs"][0]["metrics"][1]
        loss["config"] = json.dumps(json.loads(loss["config"]) | {"from_logits": True})
    return whole_executor(StockEvaluatorExecutor, folder, size, config, {})


def _config(names: tuple[str, ...], slice_key: str, model_spec: dict[str, Any]) -> dict[str, Any]:
    metrics = [
        {"class_name": name, "config": json.dumps({"name": f"metric_{index}"})}
        for index, name in enumerate(names)
    ]
    return {
        "model_specs": [model_spec],
        "metrics_specs": [{"metrics": metrics}],
        "slicing_specs": [{}, {"feature_keys": [slice_key]}],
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
