"""Everyday evaluations in a pipeline, with the stock Evaluator and with only the import changed."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks import evaluator_workloads as workloads
from benchmarks.harness import Measurement, measure, print_table

_FLOATS, _CLASSES, _QUERY_ROWS = 12, 7, 11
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


def make(folder: str, work: str, sizes: list[int]) -> Callable[[], None]:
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
        for size in sizes:
            random = np.random.default_rng(0)
            x = random.normal(size=(size, _FLOATS))
            scores = np.asarray(model(x), float)
            label = (random.random((size, 1)) < scores) * 1
            if work == "regression":
                label = scores + random.normal(size=(size, 1))
            elif work == "intervals":
                label = (np.log(scores) + random.gumbel(size=scores.shape)).argmax(1)[:, None]
            columns = {name: x[:, [index]] for index, name in enumerate(specs)}
            columns |= {"label": label, "group": random.integers(5, size=(size, 1))}
            if work == "ranking":
                columns["query"] = random.permutation(size)[:, None] // _QUERY_ROWS
            workloads.write_rows(folder, size, columns)

    return write


def pipeline(
    folder: str, work: str, size: int, kind: str, **more: Any
) -> Callable[[], dict[str, float]]:
    """Times a whole run of two importers and the Evaluator, with a new metadata store.

    `kind` is "stock", "ours", or "label" for ours with a label transform.
    """
    import tensorflow_model_analysis as tfma
    from tfx import v1 as tfx

    from tfx_bridge import LabelTransform, components
    from tfx_bridge.beam_setup import local_beam_args
    from tfx_bridge.compat.analysis import config_pb2

    types, root = tfx.types.standard_artifacts, tempfile.mkdtemp(dir=folder)
    examples = tfx.dsl.Importer(
        workloads.examples_uri(folder, size), types.Examples, properties={"split_names": '["eval"]'}
    ).with_id("Examples")
    model = tfx.dsl.Importer(f"{folder}/model", types.Model).with_id("Model")
    label = LabelTransform("label", encoding="one_hot" if work == "intervals" else "identity")
    evaluator = (tfx.components if kind == "stock" else components).Evaluator(
        examples=examples.outputs["result"],
        model=model.outputs["result"],
        eval_config=config_pb2.EvalConfig(model_specs=[{"label_key": "label"}], **CONFIGS[work]),
        **({"label_transform": label} if kind == "label" else {}),
        **more,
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


def compare(work: str, size: int, repeats: int, stock_rows: int) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        measure(make, folder=folder, work=work, sizes=sorted({size, 10 * size, stock_rows}))

        def run(rows: int, kind: str) -> Measurement:
            return measure(pipeline, folder=folder, work=work, size=rows, kind=kind)

        cases = [(size, "stock"), (size, "ours"), (size, "label"), (10 * size, "ours")]
        runs = [[run(*case) for case in cases] for _ in range(repeats)]
        other = run(stock_rows, "stock")
    stock, small, labelled, large = zip(*runs, strict=True)
    ratios = [times_faster(work, stock, ours) for ours in (small, labelled)]
    stock_s, small_s, large_s = (
        statistics.median(r.seconds for r in each) for each in (stock, small, large)
    )
    small_gib, large_gib = (statistics.median(r.peak_gib for r in each) for each in (small, large))
    stock_row = 1e6 * (other.seconds - stock_s) / (stock_rows - size)
    our_row = 1e6 * (large_s - small_s) / (9 * size)
    added = (stock_row, our_row, stock_row / our_row)
    return [work, stock_s, small_s, *ratios, large_s, *added, small_gib, large_gib]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(CONFIGS))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stock-rows", type=int, help="stock's second size; 10 x --rows if unset")
    options = parser.parse_args()
    sizes = (options.rows, options.repeats, options.stock_rows or 10 * options.rows)
    rows = [compare(work, *sizes) for work in CONFIGS if options.only in (None, work)]
    header = ["Work", "Stock, s", "Ours, s", "Times faster", "With a label transform"]
    header += ["Ours on 10 x the rows, s"]
    added = ["Stock's added row, µs", "Ours, µs", "Times cheaper", "GiB", "GiB on 10 x the rows"]
    print_table([*header, *added], rows)
    print("The values agree within 1e-5, in every slice.")


if __name__ == "__main__":
    main()
