"""Everyday evaluations in a pipeline, with the stock Evaluator and with only the import changed."""

import statistics
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks import evaluator_workloads as workloads
from benchmarks.harness import REPEATS, Measurement, measure, print_table

_ROWS, _FLOATS, _CLASSES, _QUERY_ROWS = 100_000, 12, 7, 11
_MEANS = ("MeanLabel", "MeanPrediction")
_SLICES = [{}, {"feature_keys": ["group"]}]


def _specs(*metrics: str | dict[str, str], **spec: str) -> list[dict[str, Any]]:
    return [{"metrics": [{"class_name": m} if isinstance(m, str) else m for m in metrics], **spec}]


CONFIGS: dict[str, dict[str, Any]] = {
    "binary": {
        "metrics_specs": _specs(
            *("ExampleCount", "BinaryAccuracy", "BinaryCrossentropy", "AUC", "AUCPrecisionRecall"),
            *("Precision", "Recall", *_MEANS, "Calibration"),
            *("ConfusionMatrixPlot", "CalibrationPlot"),
        ),
        "slicing_specs": _SLICES,
    },
    "regression": {
        "metrics_specs": _specs(
            *("ExampleCount", "MeanSquaredError", "MeanAbsoluteError", *_MEANS),
            "SquaredPearsonCorrelation",
        ),
        "slicing_specs": _SLICES,
    },
    "intervals": {
        "metrics_specs": _specs(
            "ExampleCount", "SparseCategoricalAccuracy", "SparseCategoricalCrossentropy"
        ),
        "slicing_specs": _SLICES,
        "options": {
            "compute_confidence_intervals": {"value": True},
            "min_slice_size": {"value": 50},
        },
    },
    "ranking": {
        "metrics_specs": _specs(
            {"class_name": "NDCG", "config": '"gain_key": "label", "top_k_list": [1, 5, 10]'},
            "MinLabelPosition",
            query_key="query",
        ),
    },
}


def make(folder: str, work: str) -> Callable[[], None]:
    """Each float is a feature of its own, as CsvExampleGen stores it."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    last = {"regression": (1, None), "intervals": (_CLASSES, "softmax")}.get(work, (1, "sigmoid"))
    layers = [keras.Input([_FLOATS]), keras.layers.Dense(32, "relu"), keras.layers.Dense(*last)]
    model = keras.Sequential(layers)
    specs = {f"x{index}": tf.io.FixedLenFeature([1], tf.float32) for index in range(_FLOATS)}

    def serve(examples: Any) -> dict[str, Any]:
        features = tf.io.parse_example(examples, specs)
        return {"scores": model(tf.concat([features[name] for name in specs], axis=1))}

    workloads.export(model, folder, serving_default=serve)

    def write() -> None:
        random = np.random.default_rng(0)
        x = random.normal(size=(_ROWS, _FLOATS))
        scores = np.asarray(model(x), float)
        label = (random.random((_ROWS, 1)) < scores) * 1
        if work == "regression":
            label = scores + random.normal(size=(_ROWS, 1))
        elif work == "intervals":
            label = (np.log(scores) + random.gumbel(size=scores.shape)).argmax(1)[:, None]
        columns = {name: x[:, [index]] for index, name in enumerate(specs)}
        columns |= {"label": label, "group": random.integers(5, size=(_ROWS, 1))}
        if work == "ranking":
            columns["query"] = random.permutation(_ROWS)[:, None] // _QUERY_ROWS
        workloads.write_rows(folder, _ROWS, columns)

    return write


def pipeline(folder: str, work: str, kind: str) -> Callable[[], dict[str, float]]:
    """Times a whole run of two importers and the Evaluator, with a new metadata store."""
    import tensorflow_model_analysis as tfma
    from tfx import v1 as tfx

    from tfx_bridge import components
    from tfx_bridge.beam_setup import local_beam_args
    from tfx_bridge.compat.analysis import config_pb2

    types, root = tfx.types.standard_artifacts, tempfile.mkdtemp(dir=folder)
    examples = tfx.dsl.Importer(
        workloads.examples_uri(folder, _ROWS),
        types.Examples,
        properties={"split_names": '["eval"]'},
    ).with_id("Examples")
    model = tfx.dsl.Importer(f"{folder}/model", types.Model).with_id("Model")
    evaluator = (tfx.components if kind == "stock" else components).Evaluator(
        examples=examples.outputs["result"],
        model=model.outputs["result"],
        eval_config=config_pb2.EvalConfig(model_specs=[{"label_key": "label"}], **CONFIGS[work]),
    )
    whole = tfx.dsl.Pipeline(
        pipeline_name="benchmark",
        pipeline_root=root,
        components=[examples, model, evaluator],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{root}/metadata.db"
        ),
        beam_pipeline_args=local_beam_args(),
    )

    def run() -> dict[str, float]:
        tfx.orchestration.LocalDagRunner().run(whole)
        values = {}
        for message in tfma.load_metrics(f"{root}/Evaluator/evaluation/3"):
            where = tfma.slicer.deserialize_slice_key(message.slice_key)
            for entry in message.metric_keys_and_values:
                name = f"{where} {entry.key.name} {entry.key.sub_key.top_k.value}"
                values[name] = entry.value.double_value.value
        return values

    return run


def times_faster(work: str, stock: Sequence[Measurement], ours: Sequence[Measurement]) -> float:
    """Checks that each pair of runs agrees, and returns their median ratio."""
    for theirs, own in zip(stock, ours, strict=True):
        assert theirs.result.keys() == own.result.keys()
        for name, value in theirs.result.items():
            np.testing.assert_allclose(own.result[name], value, 1e-5, err_msg=f"{work} {name}")
    return statistics.median(a.seconds / b.seconds for a, b in zip(stock, ours, strict=True))


def compare(work: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        measure(make, folder=folder, work=work)
        runs = [
            [measure(pipeline, folder=folder, work=work, kind=kind) for kind in ("stock", "ours")]
            for _ in range(REPEATS)
        ]
    sides = list(zip(*runs, strict=True))
    seconds = [statistics.median(run.seconds for run in side) for side in sides]
    memory = [statistics.median(run.peak_gib for run in side) for side in sides]
    return [work, *seconds, times_faster(work, *sides), *memory]


def main() -> None:
    header = ["Work", "Stock, s", "Ours, s", "Times faster", "Stock, GiB", "Ours, GiB"]
    print_table(header, list(map(compare, CONFIGS)))
